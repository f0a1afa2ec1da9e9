"""The error for input that cannot be read."""


class InputError(ValueError):
    """Its message names the file, the row where there is one, the cause and the remedy."""
