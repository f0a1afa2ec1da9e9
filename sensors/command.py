"""Any command that prints watts, such as one that reads a USB meter or a smart plug."""

import os
import re
import shlex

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
            words = shlex.split(self._command, posix=os.name != "nt")
        except ValueError:
            return None
        found = _WATTS.fullmatch(run(words, first_line=True) or "") if words else None
        return float(found[1].replace(",", ".")) / (1e3 if found[2] == "mW" else 1) if found else None
