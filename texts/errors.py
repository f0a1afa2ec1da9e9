"""The error for input that cannot be read, and the warning for input that was read with a doubt."""


class InputError(ValueError):
    """Its message names the file, the row where there is one, the cause and the remedy."""


class InputWarning(UserWarning):
    """Its message names the file, and what was guessed, shortened or left out."""
