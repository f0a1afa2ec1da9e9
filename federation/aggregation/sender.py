"""The device half of every aggregation: the one way from a task to the answers that leave a cohort."""

from collections.abc import Mapping

from ...protocol.messages import Task
from ..answers import Answer
from ..kinds import query_for
from ..queries.interface import Cohort


def answers_to(task: Task, cohort: Cohort) -> Mapping[str, Answer | str]:
    """By device, an answer or why it declines the task. One that has nothing to send is left out."""
    if task.sum is None:
        return {answer.device: answer for answer in query_for(task.kind, task.settings).answers(cohort, task)}
    from ..secure import masker  # so that only a run with masks has the cryptography in memory

    return masker.answers(task, cohort)
