"""The HTTP API: who may call, and the routes of devices and of the operator."""
