"""What the coordinator and a device both serve with: an HTTP server, request helpers and a style."""
