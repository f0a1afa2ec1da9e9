"""Where independent jobs run: on local processes, or on Ray. Both give the same results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Literal, Protocol, TypeVar

from ..protocol.errors import EdgewitError

EngineName = Literal["local", "ray"]

_Result = TypeVar("_Result")


class Engine(Protocol):
    def map(
        self, work: Callable[[Any, Any], _Result], shared: object, jobs: Sequence[object]
    ) -> Iterator[_Result]:
        """Yield `work(shared, job)` for each job, in order. Each job uses one thread."""
        ...


class LocalEngine:
    """A process a core. Large arrays in `shared` are mapped into the processes, not copied."""

    def __init__(self, workers: int | None = None) -> None:
        import joblib

        self._workers = workers or joblib.cpu_count()

    def map(
        self, work: Callable[[Any, Any], _Result], shared: object, jobs: Sequence[object]
    ) -> Iterator[_Result]:
        import joblib

        workers = max(1, min(self._workers, len(jobs)))
        with joblib.parallel_config(backend="loky", inner_max_num_threads=1):
            pool = joblib.Parallel(workers, return_as="generator", mmap_mode="c", batch_size=1)  # type: ignore[arg-type]
        yield from pool(joblib.delayed(work)(shared, job) for job in jobs)  # type: ignore[misc]


@contextmanager
def open_engine(name: EngineName = "local", workers: int | None = None) -> Iterator[Engine]:
    """`workers` is the most jobs at once. Nothing is started until there is a job."""
    if workers is not None and workers < 1:
        raise EdgewitError(f"An engine needs at least one worker, not {workers}.")
    if name == "local":
        yield LocalEngine(workers)
    elif name == "ray":
        from .ray_engine import RayEngine

        with closing(RayEngine(workers)) as engine:
            yield engine
    else:
        raise EdgewitError(f"There is no engine {name!r}. Choose local or ray.")
