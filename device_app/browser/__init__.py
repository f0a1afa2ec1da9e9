"""A device in a web page. It is all JavaScript, which the coordinator serves at /join/."""
