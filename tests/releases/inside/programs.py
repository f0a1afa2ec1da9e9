"""A program's text, run as a user would run it."""

import io
from contextlib import redirect_stdout


def run_program(text):
    """Returns what it printed."""
    with redirect_stdout(io.StringIO()) as printed:
        exec(text, {"__name__": "__main__"})
    return printed.getvalue()
