"""The count: after a wake, devices say how many texts the run has yet to learn, and how many it gets wrong.

It costs a text very little. So texts wait, and save their budgets, until they can stand out from the noise.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from ....models.head import Head
from ....models.privacy.bounded import COUNT_SIZES, counts
from ....protocol.messages import Task
from ....protocol.settings import Settings
from ... import resting
from ...answers import Figures, Sums
from ...history import CLEAR_OF_NOISE
from ...ledger import Batch, Step
from ...run import Phase, Run
from ...tuning.state import Count
from ..interface import Cohort
from ..survey import Survey
from .interface import BoundedQuery, allowance_of

_MANY, _SOME, _ENOUGH = 0.25, 0.1, 100
"""Training is due for many texts, as a share of all that were counted, or for some if they are also enough.
It is also due for some errors or enough of them, and for many in any one label."""


class Counting(BoundedQuery):
    kind, title = "count", "The count of new texts"

    def sizes(self, head: Head) -> Mapping[str, int]:
        return dict.fromkeys(COUNT_SIZES, 1) | {"by_label": head.groups}

    def figures(self, cohort: Cohort, task: Task) -> Iterator[tuple[str, Figures]]:
        for texts in cohort.texts():
            figures = counts(texts, cohort.head, task.settings, allowance_of(task))
            cohort.spend(texts)
            yield texts.shard.device, figures

    def is_due(self, run: Run, devices: int) -> bool:
        is_counted = run.tuning is None or run.tuning.count is not None
        return run.period.start is not None and not is_counted and not run.settings.dp_noise

    def is_last_say(self, run: Run, phase: Phase) -> bool:
        return True

    def size(self, settings: Settings, labels: int) -> int:
        return Survey().size(settings, labels)

    def conclude_sums(self, batch: Batch, sums: Sums) -> Step:
        run, gain = batch.run, batch.phase.allowances[self.kind].gain
        assert run.tuning
        count, is_due, is_ordered = Count(strength=1.0), False, bool(run.last_round or run.period.rounds)
        if sums.totals is not None:
            units = {name: gain * size for name, size in COUNT_SIZES.items()}
            found = {name: np.maximum(sums.totals[name], 0) / unit for name, unit in units.items()}
            doubts = {name: CLEAR_OF_NOISE * sums.spreads[name] / unit for name, unit in units.items()}
            is_due = _is_due(found, doubts, np.array(run.tuning.census.counts if run.tuning.census else 0.0))
            texts, budgets, doubt = float(found["texts"][0]), float(found["budgets"][0]), doubts["texts"]
            is_in_vain = is_ordered and texts <= doubt and not is_due
            fresh = doubt**2 / (texts + doubt)  # texts that hardly stand out are taken to be new
            count = Count(texts, 0.0 if is_in_vain else min((budgets + fresh) / (texts + fresh), 1))
        idle = 0 if is_due or is_ordered else run.tuning.idle_counts + 1
        run = replace(run, tuning=replace(run.tuning, count=count, idle_counts=idle))
        if is_due or is_ordered:
            return batch.ended(run)
        return resting.ended_at_rest(batch, run if sums.totals else resting.unanswered(run))


def _is_due(found: Mapping[str, np.ndarray], doubts: Mapping[str, float], had: np.ndarray) -> bool:
    """The labels `had` so many texts before. Among many labels' counts, noise reaches further."""
    many, some = _MANY * had.sum(), _SOME * had.sum()
    return bool(
        found["texts"] > max(min(many, max(some, _ENOUGH)), doubts["texts"])
        or found["errors"] > max(min(some, _ENOUGH), doubts["errors"])
        or (found["by_label"] > np.maximum(_MANY * had, 1.2 * doubts["by_label"])).any()
    )
