"""Reading the system's files and commands. Whatever is absent, garbled or hung reads as None."""

import atexit
import math
import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

TIMEOUT_S = 3.0
_MAX_OUTPUT_BYTES = 64 * 1024


def sys_folder() -> Path:
    """`EDGEWIT_SYS` names another place for /sys, such as the host's as a container sees it."""
    return Path(os.environ.get("EDGEWIT_SYS") or "/sys")


def matching(pattern: str) -> list[Path]:
    try:
        return sorted(sys_folder().glob(pattern))
    except OSError:
        return []


def read_text(path: Path) -> str | None:
    try:
        return path.read_bytes().decode(errors="replace").strip()
    except OSError:
        return None


def read_number(path: Path) -> float | None:
    return as_number(read_text(path))


def as_number(value: object) -> float | None:
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def as_celsius(reading: float | None, steps_a_degree: int = 1) -> float | None:
    """Sensors that are not wired up give absurd values."""
    if reading is None or not -40 < reading / steps_a_degree < 125:
        return None
    return reading / steps_a_degree


def run(command: Sequence[str], *, first_line: bool = False) -> str | None:
    """A command's output. With `first_line`, it is ended as soon as it has printed one."""
    nothing = subprocess.DEVNULL
    try:
        process = subprocess.Popen(
            command, stdin=nothing, stdout=subprocess.PIPE, stderr=nothing, start_new_session=True
        )
    except (OSError, ValueError):
        return None
    hung = threading.Event()

    def end() -> None:
        with suppress(OSError):  # its own children too, since they would hold the pipe open
            process.kill() if os.name == "nt" else os.killpg(process.pid, signal.SIGKILL)

    timer = threading.Timer(TIMEOUT_S, lambda: (hung.set(), end()))
    timer.daemon = True
    atexit.register(end)
    with process:
        assert process.stdout
        try:
            timer.start()
            output = (process.stdout.readline if first_line else process.stdout.read)(_MAX_OUTPUT_BYTES)
        finally:
            timer.cancel()
            atexit.unregister(end)
            end()
    return None if hung.is_set() else output.decode(errors="replace")
