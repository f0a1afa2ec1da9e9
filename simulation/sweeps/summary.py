"""What a sweep found: each place's mean and spread over the seeds, and the files that hold them."""

import statistics
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ...storage.spreadsheets import spreadsheet
from ..experiment import Result
from ..scoring import MeanScores
from .grid import Value

METRICS = tuple(name for name in MeanScores.__struct_fields__ if name != "devices")
VIEWS = {"personal": "test", "shared": "shared", "pooled": "pooled"}
"""Each way to score a run, and its field of `Result`."""

_SCORES = [f"{view}_{metric}" for view in VIEWS for metric in METRICS]


class MeanAndDeviation(msgspec.Struct, frozen=True):
    """`deviation` is the sample standard deviation, which one seed does not have."""

    mean: float
    deviation: float | None


class Cell(msgspec.Struct, frozen=True):
    """One place in the grid. `scores` has names such as "personal_macro_f1", and `runs` has one a seed."""

    varied: dict[str, Value]
    scores: dict[str, MeanAndDeviation]
    runs: list[Result]

    @classmethod
    def of(cls, varied: dict[str, Value], runs: list[Result]) -> "Cell":
        scores = {}
        for name, column in zip(_SCORES, zip(*map(_scores_of, runs), strict=True), strict=True):
            if values := [value for value in column if value is not None]:
                deviation = round(statistics.stdev(values), 6) if len(values) > 1 else None
                scores[name] = MeanAndDeviation(round(statistics.mean(values), 6), deviation)
        return cls(varied, scores, runs)


class Sweep(msgspec.Struct, frozen=True, kw_only=True):
    """`cells` run through the grid with the last of `keys` changing fastest."""

    data: str
    split: str
    seeds: int
    keys: list[str]
    cells: list[Cell]


def write_tables(sweep: Sweep, folder: Path) -> None:
    """summary.csv has a row a cell, runs.csv a row a run, and sweep.json everything."""
    about, parts = (sweep.data, sweep.split), MeanAndDeviation.__struct_fields__
    summary: list[Sequence[object]] = [
        ("data", "split", *sweep.keys, "seeds", *(f"{name}_{part}" for name in _SCORES for part in parts))
    ]
    runs: list[Sequence[object]] = [
        ("data", "split", *sweep.keys, "seed", "scored_round", "training_s", *_SCORES)
    ]
    for cell in sweep.cells:
        place = (*about, *cell.varied.values())
        spreads = [getattr(cell.scores.get(name), part, None) for name in _SCORES for part in parts]
        summary.append((*place, sweep.seeds, *spreads))
        runs += [
            (*place, run.settings.seed, run.round, run.training_s, *_scores_of(run)) for run in cell.runs
        ]
    (folder / "summary.csv").write_bytes(spreadsheet(summary))
    (folder / "runs.csv").write_bytes(spreadsheet(runs))
    (folder / "sweep.json").write_bytes(msgspec.json.format(msgspec.json.encode(sweep)))


def _scores_of(run: Result) -> list[float | None]:
    return [getattr(getattr(run, field), metric, None) for field in VIEWS.values() for metric in METRICS]
