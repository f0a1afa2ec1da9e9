"""The device half of masked aggregation: it takes each device of a cohort through the tasks of one sum."""

from collections.abc import Callable, Mapping

from ...protocol.errors import EdgewitError
from ...protocol.messages import Neighbours, Task, as_line
from ...protocol.tensors import Tensors
from ..answers import Answer
from ..kinds import query_for
from ..queries.interface import Cohort
from .forms import form_for
from .masks import SumError
from .participant import Participant, context_of
from .stages import as_tensors

Answers = dict[str, Answer | str]


class Masker:
    def __init__(self) -> None:
        self._participants: dict[str, Participant] = {}

    def answers(self, task: Task, cohort: Cohort, neighbours: Mapping[str, Neighbours]) -> Answers:
        """For each device, its answer or why it stays out of the sum."""
        assert task.sum
        told, query, context = task.sum, query_for(task.sum.purpose), context_of(task)
        if task.kind == "keys":
            self._participants = {}  # whatever happens next, no earlier sum's secrets are kept
            self._participants = {name: Participant(cohort.floor) for name in query.willing(cohort)}
            keys = {name: as_tensors("keys", each.keys.data) for name, each in self._participants.items()}
            unwilling = f"It has no news for {query.title.lower()}."
            return {name: Answer(name, keys[name]) if name in keys else unwilling for name in cohort.names}

        def each(step: Callable[[str, Participant, Neighbours], Tensors]) -> Answers:
            answers: Answers = {}
            for name in cohort.names:
                try:
                    if name not in self._participants or name not in neighbours:
                        raise SumError("it has restarted since it made its keys")
                    answers[name] = Answer(name, step(name, self._participants[name], neighbours[name]))
                except SumError as error:
                    answers[name] = as_line(f"It dropped out, because {error}.")
            return answers

        if task.kind == "shares":
            return each(lambda _, own, around: as_tensors("shares", own.share(told, context, around)))
        if task.kind == "unmask":
            return each(lambda _, own, around: as_tensors("unmask", own.unmask(context, around)))

        if task.kind != query.kind:
            raise EdgewitError(f"A sum has no kind of task named {task.kind!r}.")
        form = form_for(told, task.settings, cohort.head)
        is_worth_it = any(own.may_mask(context) for own in self._participants.values())
        figures = dict(query.figures(cohort, task)) if is_worth_it else {}

        def mask(name: str, own: Participant, around: Neighbours) -> Tensors:
            if name not in figures and own.may_mask(context):
                raise SumError("it had nothing to send")
            return {"masked": own.mask(context, around, form.noised(form.encode(figures.get(name, {}))))}

        masked = each(mask)
        if form.noise and any(isinstance(answer, Answer) for answer in masked.values()):
            cohort.charge(form.noise)
        return masked
