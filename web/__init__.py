"""What the coordinator and a device both serve with: a WSGI server, request helpers and a style."""
