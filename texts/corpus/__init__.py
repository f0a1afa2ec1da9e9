"""Building a public corpus from saved web pages."""
