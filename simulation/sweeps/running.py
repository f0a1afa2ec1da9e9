"""Running a sweep's simulations, side by side."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ...models.bundle import Bundle
from ...protocol.defaults import Defaults
from ...protocol.errors import EdgewitError
from ...protocol.settings import Settings, exactly, values_of
from ...storage.folders import sole_use
from ..data import Data
from ..engines import EngineName, open_engine
from ..experiment import Result, simulate
from ..features import encode_texts
from ..identity import run_identity
from ..partitions import Layout
from .grid import SweepJob, blamed, plan
from .store import SweepStore, defaults_of
from .summary import METRICS, Cell, Sweep, write_tables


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
    fixed = values_of(settings) if isinstance(settings, Settings) else settings or {}
    defaults = defaults_of(Path(out) if out else None)
    jobs = plan(data, vary, seeds, fixed, layout or Layout(), defaults)
    if metric == "micro_f1" and not all(job.settings.multi_label for job in jobs):
        raise EdgewitError(
            "With one label a text, micro F1 is the accuracy. Choose that, or add --multi-label."
        )
    report = progress or (lambda *_: None)
    with ExitStack() as stack:
        started, store = stack.enter_context(open_engine(engine, workers)), None
        if out:
            store = stack.enter_context(SweepStore(Path(out)))
            stack.enter_context(sole_use(Path(out), "sweep"))
            store.claim(_identity(data, bundle, defaults))
        results = {place: saved for place, job in enumerate(jobs) if store and (saved := store.result(job))}
        if left := {place: job for place, job in enumerate(jobs) if place not in results}:
            features = encode_texts(bundle, data.texts, started, lambda *done: report("Encoding", *done))
            report("Runs", len(results), len(jobs))
            finished = started.map(_run, (data, bundle, features), list(left.values()))
            for (place, job), result in zip(left.items(), finished, strict=True):
                results[place] = result
                if store:
                    store.add(job, result)
                report("Runs", len(results), len(jobs))
        cells = [
            Cell.of(jobs[first].varied, [results[first + seed] for seed in range(seeds)])
            for first in range(0, len(jobs), seeds)
        ]
        swept = Sweep(data=data.name, split=data.split, seeds=seeds, keys=list(vary), cells=cells)
        if out:
            from .plots import write_plots

            write_tables(swept, Path(out))
            write_plots(swept, metric, Path(out))
    return swept


def _run(shared: tuple[Data, Bundle, np.ndarray], job: SweepJob) -> Result:
    """On one CPU thread, since the order of a sum, and so its last bits, would follow the threads."""
    data, bundle, features = shared
    features = np.require(features, requirements="W")  # Ray's arrays are read-only, which torch warns of
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            return simulate(
                data,
                bundle,
                job.settings,
                job.layout,
                mode=job.mode,
                features=features,
                cuda=False,
                cryptography=False,
            )
    except EdgewitError as error:
        raise blamed({**job.varied, "seed": job.settings.seed}, error) from None
    finally:
        torch.set_num_threads(threads)


def _identity(data: Data, bundle: Bundle, defaults: Defaults) -> str:
    """A hash of what all of a folder's runs have in common: the features, and the examples on both sides."""
    digest = hashlib.sha256(run_identity(data, bundle, exactly(defaults.plain), Layout(), defaults).encode())
    digest.update(msgspec.json.encode([data.split, list(data.grades)]))
    for array in (data.scored.rows, data.scored.labels, data.scored.users):
        digest.update(array.tobytes())
    return digest.hexdigest()
