"""The coordinator: rounds, their store, the HTTP API and the dashboard."""
