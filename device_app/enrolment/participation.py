"""Which of a device's examples take part in the run that it has joined."""

import msgspec

from ..model import Model
from ..store import Store
from ..store.facts import Link


class Participation(msgspec.Struct, frozen=True, kw_only=True):
    """The run at the address `coordinator`, and the stored examples that the agent would train it with.

    `examples` counts those with one of the run's `labels`, whichever run they were first given for.
    """

    coordinator: str
    labels: tuple[str, ...]
    examples: int
    examples_by_label: dict[str, int]


def participation_of(store: Store, model: Model) -> Participation:
    with store.snapshot():
        url, head, stored = store.fact(Link).url, model.current().head, store.examples.label_counts()
        untagged = store.examples.count_untagged(head.labels) if head.multi_label else 0
    counts = {label: stored.get(label, 0) for label in head.labels}
    examples = sum(counts.values()) + untagged
    return Participation(coordinator=url, labels=head.labels, examples=examples, examples_by_label=counts)
