"""What bounded queries have in common: a device's figures get their noise, and are only ever added up."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from ....models.head import Head
from ....protocol.messages import Allowance, Task
from ....protocol.seeds import generator
from ....protocol.settings import Settings
from ....protocol.tensors import check_delta, decoded, encoded
from ...answers import GRID, Addends, Answer, Part, Sums
from ...ledger import Batch, Step
from ...run import Run
from ..interface import Cohort, Query


class BoundedQuery(Query):
    """Its figures are in units of the noise. Devices share that in a masked sum, or else each adds it all."""

    outlasts_new_labels = False

    @abstractmethod
    def sizes(self, head: Head) -> Mapping[str, int]:
        """How many figures each of its parts has."""

    def addends(self, settings: Settings, head: Head) -> Addends:
        return Addends({name: Part(size, math.inf) for name, size in self.sizes(head).items()})

    def answers(self, cohort: Cohort, task: Task) -> Iterator[Answer]:
        for name, figures in self.figures(cohort, task):
            noised = {}
            for part, size in self.sizes(cohort.head).items():
                noised[part] = np.rint(GRID * (figures[part] + cohort.noise(name, size))) / GRID
            rounding = generator("rounding", task.settings.seed, task.round, name)
            yield Answer(name, encoded(noised, task.settings.codec, rounding))

    def accept(self, answer: Answer, run: Run, settings: Settings, head: Head) -> Answer:
        like = {name: np.empty(size) for name, size in self.sizes(head).items()}
        check_delta(
            answer.tensors,
            settings.codec,
            like,
            (settings.max_examples + 10) * max(settings.text_mu or 0, 10),
        )
        return replace(answer, examples=None)

    def conclude(self, batch: Batch, answers: Sequence[Answer]) -> Step:
        answers = sorted(answers, key=lambda answer: answer.device)
        if len(answers) < max(batch.phase.aggregation.least_updates(), 1):
            return self.conclude_sums(batch, Sums())
        each = [figures_in(answer) for answer in answers]
        totals = {name: np.sum([figures[name] for figures in each], axis=0) for name in each[0]}
        spreads = dict.fromkeys(totals, math.sqrt(len(each)))
        return self.conclude_sums(batch, Sums([answer.device for answer in answers], totals, spreads))


def figures_in(answer: Answer) -> dict[str, np.ndarray]:
    return {name: value.astype(np.float64) for name, value in decoded(answer.tensors).items()}


def allowance_of(task: Task) -> Allowance:
    assert task.allowance
    return task.allowance
