"""A device in a web page: the JavaScript in `static/`, which the coordinator serves at /join/."""
