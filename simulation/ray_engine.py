"""Jobs on Ray: a private one on this machine, or the cluster that `RAY_ADDRESS` names."""

import logging
import os
import site
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import numpy as np

from ..models.bundle import MANIFEST, Bundle
from ..protocol.errors import EdgewitError
from ..protocol.origin import with_extra

_Result = TypeVar("_Result")

_WORKER_ENVIRONMENT = {
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_CONNECT_S = 5
_LONGEST_TEMP_PATH = 24  # Ray's sockets lie some 80 characters deeper, and a socket's path ends near 104


class RayEngine:
    """Nodes share no disk: all that a job needs reaches it through the object store."""

    def __init__(self, workers: int | None = None) -> None:
        if not find_spec("ray"):
            raise EdgewitError(f"This engine needs Ray. Run: {with_extra('ray')}")
        self._workers, self._opened = workers, ExitStack()

    def close(self) -> None:
        self._opened.close()

    def map(
        self, work: Callable[[Any, Any], _Result], shared: object, jobs: Sequence[object]
    ) -> Iterator[_Result]:
        if not jobs:
            return
        ray = self._connected()
        stored = ray.put(_PackedBundle.of(shared) if isinstance(shared, Bundle) else shared)
        task = ray.remote(_run).options(
            num_cpus=1, scheduling_strategy="SPREAD", runtime_env={"env_vars": _WORKER_ENVIRONMENT}
        )
        running, submitted = [], {}
        try:
            for place in range(len(jobs)):
                while place not in submitted or submitted[place] in running:
                    while len(running) < (self._workers or len(jobs)) and place + len(submitted) < len(jobs):
                        following = place + len(submitted)
                        submitted[following] = task.remote(work, stored, jobs[following])
                        running.append(submitted[following])
                    _, running = ray.wait(running)
                yield ray.get(submitted.pop(place))
        except ray.exceptions.RayError as error:
            raise _explained(error) from None
        finally:
            for unwanted in running if ray.is_initialized() else ():
                ray.cancel(unwanted)

    def _connected(self) -> Any:
        """A Ray that the caller has already started is used as it is, and left running."""
        with _environment(RAY_USAGE_STATS_ENABLED="0", RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO="0"):
            import ray

            if not ray.is_initialized():
                address = os.environ.get("RAY_ADDRESS") or "local"
                self._opened.enter_context(_own(self._workers) if address == "local" else _joined(address))
        return ray


@contextmanager
def _own(workers: int | None) -> Iterator[None]:
    """A Ray that listens on loopback alone, asks nothing of anyone, and leaves nothing on the disk."""
    import ray
    from ray._private import ray_constants

    short = os.name == "nt" or len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH
    with ExitStack() as stack:
        home = stack.enter_context(
            tempfile.TemporaryDirectory(
                prefix="ray", dir=None if short else "/tmp", ignore_cleanup_errors=True
            )
        )
        # Even with its usage statistics off, Ray asks three clouds' metadata services where it is, unless
        # this file in the home folder tells it.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        # Despite its name, the variable keeps Ray on loopback on Linux too. Importing Ray has read it once.
        stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
        ray_constants.ENABLE_RAY_CLUSTER = False
        stack.callback(ray.shutdown)
        with _environment(
            HOME=home,
            USERPROFILE=home,
            PYTHONUSERBASE=site.getuserbase(),
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
            RAY_worker_niceness="0",  # at Ray's own 15, a busy machine all but starves the jobs
        ):
            ray.init(
                "local",
                num_cpus=workers,
                num_gpus=0,
                resources={"TPU": 0},  # a TPU would be described by the metadata service
                include_dashboard=False,
                _temp_dir=home,
                **_QUIET,
            )
        yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.port:  # Ray itself would go on trying for many minutes
            socket.create_connection((parts.hostname, parts.port), _CONNECT_S).close()
        ray.init(address, **_QUIET)
    except (OSError, RuntimeError, ValueError) as error:
        raise EdgewitError(
            f"The Ray cluster at {address} cannot be used ({error}). "
            "Check RAY_ADDRESS, or unset it to run Ray on this machine."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    """Variables for the processes that start inside the block."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def _explained(error: Exception) -> Exception:
    """A job's own error, as the local engine would raise it, or what to do about Ray's."""
    cause = getattr(error, "cause", None)
    if isinstance(cause, EdgewitError):
        return cause
    if cause and "No module named" not in str(cause):
        return error
    last_line = str(cause or error).strip().rpartition("\n")[2]
    return EdgewitError(
        f"Ray could not finish a job ({last_line}). Every node needs this version of Edgewit, and the "
        "memory for a job on each core. The same command again resumes."
    )


class _PackedBundle(NamedTuple):
    """A bundle's files, as arrays, which a node's workers share without a copy."""

    files: dict[str, np.ndarray]

    @classmethod
    def of(cls, bundle: Bundle) -> "_PackedBundle":
        return cls(
            {name: np.fromfile(bundle.path / name, np.uint8) for name in (MANIFEST, *bundle.manifest.files)}
        )


def _run(work: Callable[[Any, Any], _Result], shared: object, job: object) -> _Result:
    if not isinstance(shared, _PackedBundle):
        return work(shared, job)
    with tempfile.TemporaryDirectory(prefix="edgewit-") as folder:
        for name, content in shared.files.items():
            content.tofile(Path(folder, name))
        return work(Bundle.open(folder, verify=False), job)
