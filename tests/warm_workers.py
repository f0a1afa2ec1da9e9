"""Agents in the tests' own process get workers that are forked from one which has imported torch already.

That import is most of a worker's life here. Each worker is still a process that runs the product's code.
Agents that are processes themselves start theirs as always, and so do those with another PYTHONPATH.
"""

import multiprocessing
import os
import subprocess
import sys
import threading
from multiprocessing.connection import Connection
from types import SimpleNamespace

_USUAL_PATH = os.environ.get("PYTHONPATH")
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "edgewit.device_app.agent.worker",
        "edgewit.models.encoder",
        "array_api_compat.torch",
        "pytest",
        __name__,
    ]
)


def _work(home, environment, streams):
    from edgewit.device_app.agent.worker import main

    os.environ.clear()
    os.environ.update(environment)
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115 - multiprocessing has replaced it
    main(home)


class _Forked:
    """What the agent uses of `subprocess.Popen`."""

    def __init__(self, command, *, stderr, env, **_):
        (jobs, to_it), (from_it, answers) = os.pipe(), os.pipe()
        streams = [Connection(each) for each in (jobs, answers, os.dup(stderr.fileno()))]
        self._process = _CONTEXT.Process(target=_work, args=(command[-1], env, streams), daemon=True)
        self._process.start()
        for stream in streams:
            stream.close()
        self.pid, self.kill, self._waiting = self._process.pid, self._process.kill, threading.Lock()
        self.stdin, self.stdout = os.fdopen(to_it, "wb"), os.fdopen(from_it, "rb")

    def poll(self):
        return self._process.exitcode

    def wait(self):
        with self._waiting:
            self._process.join()
        return self.poll()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()
        with self.stdout, self.stdin:
            pass


def _start(command, **options):
    is_usual = options["env"].get("PYTHONPATH") == _USUAL_PATH
    return (_Forked if is_usual else subprocess.Popen)(command, **options)


SUBPROCESS = SimpleNamespace(Popen=_start, PIPE=subprocess.PIPE)
"""To stand in for that module in `worker_process`."""
