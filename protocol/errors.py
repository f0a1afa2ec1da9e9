"""The error that Edgewit raises for anything a person can put right."""


class EdgewitError(Exception):
    """Its message names the cause and the remedy, and is fit to show without a traceback."""
