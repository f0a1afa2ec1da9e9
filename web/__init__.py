"""What the coordinator and the owner's page both serve with: a WSGI server, request helpers and a style."""
