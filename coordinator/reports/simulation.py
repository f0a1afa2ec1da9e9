"""Where a simulated run stands: running, interrupted or scored."""

import shlex
import threading

import msgspec

from ...federation.run import Run
from ...storage.folders import is_in_use
from ..store import Store
from ..store.scores import FinalScores

_probing = threading.Lock()
"""A probe holds the folder's lock for a moment, and another probe would take it for the simulation."""


class Simulation(msgspec.Struct, frozen=True):
    """`running` is whether some process is simulating it now. It has `scores` once it has finished."""

    running: bool
    scores: FinalScores | None


def simulation_of(store: Store) -> Simulation:
    with _probing:
        running = is_in_use(store.folder, "simulation")
    return Simulation(running, store.scores.find())


def explain(store: Store, run: Run, simulation: Simulation) -> str:
    """What there is to say beyond its being done, if it is."""
    folder = shlex.quote(str(store.folder.resolve()))
    again = f"run the same `edgewit simulate` command again, with `--out {folder}`."
    if not run.done:
        if simulation.running:
            return f"The simulation has reached round {run.round:,}."
        return f"The simulation was interrupted after round {run.round:,}. To resume it, {again}"
    scores = simulation.scores
    if scores is None:
        return "It is being scored." if simulation.running else f"It has no test result. To get one, {again}"
    if scores.macro_f1 is None:
        return f"No examples fell in the {scores.split} split, so there are no scores."
    where = "by cross-validation" if scores.folds > 1 else f"on the {scores.split} split"
    told = f"The shared head's macro F1 {where} is {scores.macro_f1:.2f}."
    if scores.interval:
        low, high = scores.interval
        told += f" From {scores.examples:,} examples, its 90% interval is {low:.0f} to {high:.0f}."
    return told
