"""Adding, renaming, removing, merging and describing a run's labels."""

import time
from collections.abc import Sequence

from ..federation.labels import change_labels, remove_label
from ..federation.ledger import Batch
from ..models.bundle import Bundle
from ..protocol.errors import EdgewitError
from .actions import live_run
from .errors import Conflict, NotFound
from .folder import head_of_meanings
from .runner import StoreLedger, apply_step
from .store import Store

MAX_DESCRIPTION = 1000


def add_labels(store: Store, names: Sequence[str]) -> None:
    with store.transaction():
        labels, names = live_run(store).labels, [_tidy(name) for name in names]
        for name in names:
            if (place := _place(labels, name)) is not None:
                raise Conflict(f"The run already has the label {labels[place]!r}. Nothing was changed.")
        _change(store, (*labels, *names), f"Added {', '.join(map(repr, names))} to the labels.")


def rename_label(store: Store, old: str, new: str) -> None:
    with store.transaction():
        labels, new = list(live_run(store).labels), _tidy(new)
        place, taken = _known_place(labels, old), _place(labels, new)
        if labels[place] == new:
            raise Conflict(f"The label is already named {new!r}.")
        if taken not in (None, place):
            raise Conflict(f"The run already has the label {new!r}. `labels merge` makes two labels one.")
        told, labels[place] = f"Renamed the label {labels[place]!r} to {new!r}.", new
        _change(store, labels, told)


def retire_label(store: Store, name: str, into: str | None = None) -> None:
    """Remove a label, or merge it `into` another. What is under way is called off, as for a rollback."""
    with store.transaction():
        labels, now = live_run(store).labels, time.time()
        place, kept = _known_place(labels, name), None if into is None else _known_place(labels, into)
        if place == kept:
            raise Conflict(f"The label {labels[place]!r} cannot be merged into itself.")
        if len(labels) == 2:
            raise Conflict("A run needs two labels. Add another one first.")
        run = store.reset_strategy(store.cancel_phase(store.run()))
        apply_step(store, remove_label(run, StoreLedger(store, run, now), place, kept), now)
        told = f"Removed the label {labels[place]!r}. Owners keep their examples of it."
        if kept is not None:
            told = f"Merged the label {labels[place]!r} into {labels[kept]!r}."
        store.events.add("labels", run.round, told, now)


def describe_label(store: Store, name: str, text: str) -> None:
    """Say what a label means, for the head that devices have until it learns from examples."""
    text = _tidy(text)
    if len(text) > MAX_DESCRIPTION:
        raise EdgewitError(f"A description has at most {MAX_DESCRIPTION:,} characters, not {len(text):,}.")
    with store.transaction():
        run = live_run(store)
        label = run.label_list.labels[_known_place(run.labels, name)]
        others = {id: each for id, each in run.descriptions.items() if id != label.id}
        store.save_run(run, descriptions=others | {label.id: text} if text else others)
        told = f"The label {label.name!r} now means {text or label.name!r}."
        if store.head(run.head).is_untrained:
            _change(store, run.labels, told)
        else:
            told += " The head stays as it is, because it has learned from examples."
            store.events.add("labels", run.round, told, time.time())


def _known_place(labels: Sequence[str], name: str) -> int:
    if (place := _place(labels, name)) is None:
        raise NotFound(f"The run has no label {name!r}. `edgewit coordinator labels list` gives its labels.")
    return place


def _tidy(name: str) -> str:
    return " ".join(name.split())


def _place(labels: Sequence[str], name: str) -> int | None:
    places = {_tidy(label).casefold(): place for place, label in enumerate(labels)}
    return places.get(_tidy(name).casefold())


def _change(store: Store, labels: Sequence[str], told: str) -> None:
    """An open round goes on, and keeps its uploads. A survey or a sum is asked again, in the new labels."""
    run, now = store.run(), time.time()
    if phase := run.phase:
        batch = Batch.of(run, StoreLedger(store, run, now), now)
        if step := phase.aggregation.interrupt(batch, "the labels changed"):
            run = apply_step(store, step, now)
        elif not phase.query.outlasts_new_labels:
            run = store.cancel_phase(run)
    head, named = store.head(run.head), None
    if head.from_names or (head.is_untrained and run.descriptions):
        named = head_of_meanings(run, Bundle.open(store.bundle_path(run.bundle)), labels)
    apply_step(store, change_labels(run, StoreLedger(store, run, now), labels, named), now)
    store.events.add("labels", run.round, told, now)
