"""Real coordinator and agent processes on this machine, which end with the block that started them."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from ..protocol.errors import EdgewitError

_START_S = 60
_STOP_S = 5


class Child(subprocess.Popen[bytes]):
    """An `edgewit` command, with its output in a log file."""

    def __init__(self, log: Path, arguments: list[str], environment: Mapping[str, str]) -> None:
        self.log = log
        with log.open("wb") as output:
            super().__init__(
                [sys.executable, "-P", "-m", "edgewit.cli", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **environment},
            )

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def failure(self) -> EdgewitError:
        last_words = self.output().strip().rpartition("\n")[2]
        return EdgewitError(f"The {self.log.stem} process failed (exit code {self.poll()}): {last_words}")


class Processes:
    """Starts children, logging to `folder`, and stops them all on the way out."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.children: list[Child] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            for child in self.children:
                child.terminate()
            for child in self.children:
                child.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            pass
        finally:  # also after a second Ctrl-C
            for child in self.children:
                child.kill()
                child.wait()

    def start(self, name: str, *arguments: object, environment: Mapping[str, str] | None = None) -> Child:
        log = self._folder / f"{name}-{len(self.children)}.log"
        self.children.append(Child(log, [str(argument) for argument in arguments], environment or {}))
        return self.children[-1]

    def coordinator(self, folder: Path, port: int = 0, *options: object) -> tuple[Child, str]:
        """Start serving, and return the process and its address once it listens."""
        child = self.start("coordinator", "coordinator", "serve", folder, "--port", port, *options)
        until = time.monotonic() + _START_S
        while not (found := re.search(r"Serving on (\S+)\n", child.output())):
            if child.poll() is not None or time.monotonic() > until:
                raise child.failure()
            time.sleep(0.02)
        return child, found[1]

    def agent(self, home: Path, *options: object, environment: Mapping[str, str] | None = None) -> Child:
        return self.start("agent", "device", "run", "--home", home, *options, environment=environment)
