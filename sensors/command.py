"""Any command that prints watts, such as one that reads a USB meter or a smart plug."""

import re
import shlex
import sys

from .sources import Gauge
from .system import run

_WATTS = re.compile(r"\s*(\d{1,6}(?:[.,]\d*)?|\.\d+)\s*(m?W)?\s*")


class Command(Gauge):
    """Its first line is a number, alone or followed by W or mW. No shell is involved."""

    source, scope, interval_s = "command", "external meter", 0.25

    def __init__(self, command: str) -> None:
        self._command = command

    def watts(self) -> float | None:
        try:
            words = split_command(self._command, windows=sys.platform == "win32")
        except ValueError:
            return None
        found = _WATTS.fullmatch(run(words, first_line=True) or "") if words else None
        return float(found[1].replace(",", ".")) / (1e3 if found[2] == "mW" else 1) if found else None


def split_command(command: str, windows: bool) -> list[str]:
    """On Windows only double quotes group words, and a backslash is part of a path."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if windows:
        words.quotes, words.escape = '"', ""
    return list(words)
