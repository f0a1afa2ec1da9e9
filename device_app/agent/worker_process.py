"""Training from the agent's side: a worker process, started on demand and ended when idle.

So torch's memory goes back between rounds, and a torch that crashes cannot take the agent down. Bulk
encoding runs there too, since a process never gets back all the memory that onnxruntime took.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec
import psutil

from ...protocol.errors import EdgewitError
from ...protocol.messages import Task, as_line

IDLE_S = 15.0
HUNG_S = 300.0
"""A worker is given this long for a round, or the round's deadline if that is longer."""

_LONGEST_GAP_S = 2.0
"""Between two looks at a busy worker. After a longer gap the agent was frozen, and likely the worker too."""

_STATUS = Path("/proc/self/status")


class CannotTrain(EdgewitError):
    """The worker failed. Predicting is not affected."""

    def __init__(self, cause: str) -> None:
        super().__init__(as_line(f"It cannot train, because {cause}"))
        self.cause = as_line(cause)


class Encode(msgspec.Struct, frozen=True, tag=True):
    """Give up to `texts` more texts their features. The answer has no body.

    A `trial` bundle is loaded first, to learn whether it runs.
    """

    texts: int
    threads: int
    trial: str | None = None


class Job(msgspec.Struct, frozen=True, tag=True):
    """Train for a task. `memory` is that of the strategy's device half, and the answer has its next."""

    task: Task
    head: bytes
    threads: int
    memory: bytes = b""
    torch: bool = False


class Trained(msgspec.Struct, frozen=True):
    """A delta as safetensors, and how many examples went into it.

    The memory, and the CPU time since the last answer, are a worker process's. They are zero without one.
    """

    examples: int
    body: bytes
    peak_rss_mb: float = 0.0
    cpu_s: float = 0.0
    memory: bytes = b""
    costs: bytes = b""
    """Under `text_privacy` the body has figures, and these are the `texts` that are to pay their `costs`."""


def without_details(reason: str) -> str:
    """A reason fit to leave the device. A worker's last words could hold a path, or even a text."""
    start, failed, _ = reason.partition(" process failed: ")
    return f"{start} process failed. `edgewit device status` there says how." if failed else reason


def write_frame(stream: IO[bytes], message: msgspec.Struct) -> None:
    data = msgspec.msgpack.encode(message)
    stream.write(len(data).to_bytes(4, "big") + data)
    stream.flush()


def read_frame(stream: IO[bytes]) -> bytes:
    """The next message, or nothing if the other side has gone."""
    length = int.from_bytes(stream.read(4), "big")
    data = stream.read(length)
    return data if len(data) == length else b""


def peak_rss_mb() -> float:
    """The most memory that this process has held."""
    with suppress(OSError, IndexError):  # Linux's rusage would count what the parent held at the fork
        return int(_STATUS.read_bytes().split(b"VmHWM:")[1].split(maxsplit=1)[0]) * 1024 / 1e6
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


class WorkerProcess:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._worker: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None
        self._due_at = self._looked_at = 0.0
        self._hung = False
        self.unreported_cpu_s = 0.0
        """What the worker had used when last seen, beyond what its answers have reported."""
        self._reported_cpu_s = 0.0

    def train(self, job: Job) -> Trained:
        return self._ask(job, "training", max(HUNG_S, job.task.settings.deadline_s))

    def encode(self, job: Encode) -> Trained:
        return self._ask(job, "encoding", HUNG_S)

    def _ask(self, job: Job | Encode, work: str, allowed_s: float) -> Trained:
        self._looked_at, self._hung, self.unreported_cpu_s = time.monotonic(), False, 0.0
        self._due_at = self._looked_at + allowed_s
        if self._worker and self._worker[0].poll() is not None:  # ended while idle, perhaps for its memory
            self.close()
        process, errors = self._worker = self._worker or self._start()
        assert process.stdin and process.stdout
        with suppress(OSError, ValueError):  # a dead worker's pipes
            write_frame(process.stdin, job)
            if frame := read_frame(process.stdout):
                answer = msgspec.msgpack.decode(frame, type=Trained)
                self._reported_cpu_s += answer.cpu_s
                return answer
        code = process.wait()
        errors.seek(0)
        last_words = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        self.close()
        cause = (
            f"was killed by signal {-code}" if code < 0 else f"failed: {last_words or f'exit code {code}'}"
        )
        if self._hung:
            cause = f"gave no answer in {allowed_s:g} s"
        raise CannotTrain(f"the {work} process {cause}")

    def kill_if_hung(self) -> None:
        """Call often from another thread while a job waits, which then raises."""
        now, worker = time.monotonic(), self._worker
        if now - self._looked_at > _LONGEST_GAP_S:
            self._due_at += now - self._looked_at
        self._looked_at = now
        if worker is None:
            return
        with suppress(psutil.Error):
            self.unreported_cpu_s = sum(psutil.Process(worker[0].pid).cpu_times()[:2]) - self._reported_cpu_s
        if now > self._due_at:
            self._hung = True
            worker[0].kill()

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            process, errors = worker
            process.kill()  # it holds nothing that SQLite has not made safe
            with suppress(OSError), errors, process:
                pass

    def _start(self) -> tuple[subprocess.Popen[bytes], IO[bytes]]:
        self._reported_cpu_s = 0.0
        errors = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the worker
        # -P keeps the working folder off the import path, where a user's files could shadow libraries.
        command = [sys.executable, "-P", "-m", f"{__package__}.worker", str(self._home)]
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, env=environment), errors
