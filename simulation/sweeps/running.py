"""Many simulations, over a grid of settings and seeds."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ...models.bundle import Bundle
from ...protocol.errors import EdgewitError
from ...protocol.settings import Settings
from ...storage.database import Database
from ...storage.folders import sole_use
from ..data import Data
from ..engines import EngineName, open_engine
from ..experiment import Result, run_identity, simulate
from ..features import encode_texts
from ..partitions import Layout
from .grid import Job, blamed, plan
from .summary import METRICS, Cell, Sweep, write_tables

_STORE = "sweep.sqlite3"
_SCHEMA = (
    "CREATE TABLE subject (identity TEXT NOT NULL);\n"
    "CREATE TABLE runs (job BLOB PRIMARY KEY, result BLOB NOT NULL)",
)


def sweep(
    data: Data,
    bundle: Bundle | str | os.PathLike[str],
    vary: Mapping[str, Iterable[object]],
    settings: Settings | Mapping[str, object] | None = None,
    layout: Layout | None = None,
    *,
    seeds: int = 3,
    out: str | os.PathLike[str] | None = None,
    metric: str = "macro_f1",
    engine: EngineName = "local",
    workers: int | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Sweep:
    """Simulate every combination in `vary`, with `seeds` seeds counting up from the settings' own.

    A key of `vary` is a run setting, a field of `Layout`, or "mode". To choose settings, load `data` with
    `split="validation"`. The folder `out` gets tables, plots of `metric`, and each run as it ends, so that
    none is done twice. `progress(stage, done, total)` follows the stages "Encoding" and "Runs".
    """
    bundle = bundle if isinstance(bundle, Bundle) else Bundle.open(Path(bundle))
    if metric not in METRICS:
        raise EdgewitError(f"There is no metric {metric!r}. The metrics are: {', '.join(METRICS)}.")
    if metric == "auc" and len(data.labels) != 2:
        raise EdgewitError(f"AUC is for two labels, and {data.name} has {len(data.labels)}. Choose another.")
    fixed = msgspec.structs.asdict(settings) if isinstance(settings, Settings) else settings or {}
    jobs = plan(data, vary, seeds, fixed, layout or Layout())
    report = progress or (lambda *_: None)
    with ExitStack() as stack:
        started = stack.enter_context(open_engine(engine, workers))
        store = stack.enter_context(_open_store(Path(out), _identity(data, bundle))) if out else None
        results = _finished(store, jobs) if store else {}
        if left := [job for job in jobs if _key(job) not in results]:
            features = encode_texts(bundle, data.texts, started, lambda *done: report("Encoding", *done))
            report("Runs", len(results), len(jobs))
            for job, result in zip(left, started.map(_run, (data, bundle, features), left), strict=True):
                results[_key(job)] = result
                if store:
                    with store.transaction(durable=False):
                        store.execute(
                            "INSERT INTO runs VALUES (?, ?)", _key(job), msgspec.json.encode(result)
                        )
                report("Runs", len(results), len(jobs))
        places = [jobs[first : first + seeds] for first in range(0, len(jobs), seeds)]
        cells = [Cell.of(place[0].varied, [results[_key(job)] for job in place]) for place in places]
        swept = Sweep(data=data.name, split=data.split, seeds=seeds, keys=list(vary), cells=cells)
        if out:
            from .plots import write_plots

            write_tables(swept, Path(out))
            write_plots(swept, metric, Path(out))
    return swept


def _run(shared: tuple[Data, Bundle, np.ndarray], job: Job) -> Result:
    """On one CPU thread, since the order of a sum, and so its last bits, would follow the threads."""
    data, bundle, features = shared
    features = np.require(features, requirements="W")  # Ray's arrays are read-only, which torch warns of
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            return simulate(
                data, bundle, job.settings, job.layout, mode=job.mode, features=features, cuda=False
            )
    except EdgewitError as error:
        raise blamed({**job.varied, "seed": job.settings.seed}, error) from None
    finally:
        torch.set_num_threads(threads)


def _identity(data: Data, bundle: Bundle) -> str:
    """A hash of what all of a folder's runs have in common: the features, and the examples on both sides."""
    digest = hashlib.sha256(run_identity(data, bundle, Settings(), Layout()).encode())
    digest.update(msgspec.json.encode([data.split, list(data.grades)]))
    for array in (data.scored.rows, data.scored.labels, data.scored.users):
        digest.update(array.tobytes())
    return digest.hexdigest()


def _key(job: Job) -> bytes:
    return hashlib.sha256(msgspec.json.encode([job.settings, job.layout, job.mode])).digest()


@contextmanager
def _open_store(folder: Path, identity: str) -> Iterator[Database]:
    if folder.exists() and not (folder / _STORE).exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EdgewitError(f"{folder} is neither a sweep nor an empty folder. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    with Database(folder / _STORE, _SCHEMA, create=True) as store, sole_use(folder, "sweep"):
        with store.transaction():
            if not store.value("SELECT count(*) FROM runs"):
                store.execute("DELETE FROM subject")
                store.execute("INSERT INTO subject VALUES (?)", identity)
        if store.value("SELECT identity FROM subject") != identity:
            raise EdgewitError(
                f"{folder} holds a sweep with another data set, split or bundle. Choose another --out."
            )
        yield store


def _finished(store: Database, jobs: Iterable[Job]) -> dict[bytes, Result]:
    saved = {key: store.value("SELECT result FROM runs WHERE job = ?", key) for key in map(_key, jobs)}
    return {key: msgspec.json.decode(result, type=Result) for key, result in saved.items() if result}
