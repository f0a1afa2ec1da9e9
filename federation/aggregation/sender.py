"""The device half of every aggregation: the one way from a task to the answers that leave a cohort."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ...protocol.messages import Neighbours, Task
from ..answers import Answer
from ..kinds import query_for
from ..queries.interface import Cohort

if TYPE_CHECKING:
    from ..secure.masker import Masker


class Sender:
    """Keep it from task to task, since it holds the secrets of the sum that is under way."""

    def __init__(self) -> None:
        self._masker: Masker | None = None

    def answers(
        self, task: Task, cohort: Cohort, neighbours: Mapping[str, Neighbours]
    ) -> Mapping[str, Answer | str]:
        """By device, an answer or why it declines the task. One that has nothing to send is left out."""
        if task.sum is None:
            return {answer.device: answer for answer in query_for(task.kind).answers(cohort, task)}
        from ..secure.masker import Masker  # so that only a secure run has the cryptography in memory

        self._masker = self._masker or Masker()
        return self._masker.answers(task, cohort, neighbours)
