"""Taking back an export: its ratings, its texts to rate, its own labels, and what its texts have spent."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ...texts.errors import InputError
from ...texts.reading.examples import Exported
from ...texts.text import LITERAL_MARK, NO_TAGS
from ..model import Model
from ..own_labels import kept_apart, make_labels, own_label_names, remove_label, unknown_labels
from ..store import Store
from ..store.examples import REJECTED
from ..store.facts import Accounting, Offered, OwnLabels
from ..store.labels import namesake
from .adding import Added, Progress, has_fleet, known_label, learn_added
from .exporting import OWN, REMOVED, State

_Verdicts = dict[str, int]
"""The `given` of each of a text's labels."""


def restore(
    store: Store, model: Model, rows: Sequence[Exported], progress: Progress, *, dry_run: bool
) -> Added:
    """A text that the owner has rated on this device stays as it is. Budgets are never given back."""
    states = [_state(row) for row in rows]
    with store.snapshot() if dry_run else store.transaction():
        multi_label, labels = model.current().head.multi_label, _labels(store, model, rows, states)
        names, new_labels = labels.names, labels.new
        given = [
            (row.text, *verdict)
            for row, state in zip(rows, states, strict=True)
            for verdict in _verdicts(row, state, names, multi_label=multi_label).items()
        ]
        wanted: dict[str, _Verdicts] = {row.text: {} for row in rows}
        for (text, label), each in zip(kept_apart(store, [each[:2] for each in given]), given, strict=True):
            wanted[text][label] = each[2]
        held: dict[str, _Verdicts] = {}
        for each in store.examples.everything():
            held.setdefault(each.text, {}).update({} if each.label is None else {each.label: each.given})
        taken = {
            text: verdicts
            for text, verdicts in wanted.items()
            if text not in held or (verdicts and verdicts != held[text] and not any(held[text].values()))
        }
        if not dry_run:
            _make(store, model, labels)
            _save(store, list(zip(rows, states, strict=True)), taken, names)
        apart = {name for verdicts in taken.values() for name in verdicts} - {
            *model.current().labels,
            *new_labels,
            NO_TAGS,
        }
    if not dry_run:
        learn_added(store, model, progress)
    changed = {text for text in taken if held.get(text)}
    pairs = [
        (text, label) for text, verdicts in taken.items() for label in verdicts if label or len(verdicts) == 1
    ]
    return Added(
        added=sum(text not in changed for text, _ in pairs),
        skipped=sum(row.text not in taken for row in rows),
        warnings=[
            f"Labels that are not in use here were kept apart, and train nothing: {', '.join(sorted(apart))}."
        ]
        * bool(apart),
        pending=pairs if dry_run else (),
        changed=len(changed),
        new_labels=tuple(new_labels),
        to_rate=sum(not verdicts for verdicts in taken.values()),
    )


def _state(row: Exported) -> State:
    try:
        return msgspec.json.decode(
            row.state.replace(LITERAL_MARK, "").strip() or "{}", type=State, strict=False
        )
    except msgspec.DecodeError as error:
        raise InputError(f"{row.place}: Its last column is damaged ({error}). Export it again.") from None


class _Labels(NamedTuple):
    """What each of a file's labels is called here, the own ones to make, and those to make and then remove.

    `former` has the name that an own one had, until a fleet took that.
    """

    names: dict[str, str]
    new: list[str]
    removed: list[str]
    former: dict[str, str]


def _labels(store: Store, model: Model, rows: Sequence[Exported], states: Sequence[State]) -> _Labels:
    known, own = model.labels(), own_label_names(store, model)
    by_origin = {f"{each.run} {each.id}": each.name for each in known.ids}
    fleets = [each for each in known.names if each not in own]
    made = [name for each in states for name in each.made]
    # Where joined files differ on a label, it is private.
    listed = sorted(
        (each for state in states for each in state.origins.items()), key=lambda each: _is_private(each[1])
    )
    origins, names, former = dict.fromkeys(made, "") | dict(listed), {}, {}
    for name in dict.fromkeys([*origins, *(label for row in rows for label in row.labels or ())]):
        origin = origins.get(name)
        if _is_private(origin or "") and namesake(name, fleets):
            names[name] = f"{name[:52]} (own)"
            former[names[name]] = name
        elif origin is None and has_fleet(store):
            names[name] = known_label(name, known.names)
        else:
            names[name] = by_origin.get(origin or "") or namesake(name, known.names) or name
            former |= {names[name]: origin[len(OWN) + 1 :]} if origin and origin.startswith(f"{OWN} ") else {}
    removed = [names[name] for name in origins if origins[name] == REMOVED]
    wanted = [
        names[name]
        for name in names
        if name in made or _is_private(origins.get(name, OWN)) or store.is_alone()
    ]
    ever = [*known.names, *(each.name for each in store.fact(OwnLabels).labels)]
    new = unknown_labels([each for each in wanted if each not in removed], known.names)
    return _Labels(names, new, unknown_labels(removed, ever), former)


def _is_private(origin: str) -> bool:
    return origin.partition(" ")[0] in (OWN, REMOVED)


def _make(store: Store, model: Model, labels: _Labels) -> None:
    make_labels(store, model, [*labels.new, *labels.removed])
    for name in labels.removed:
        remove_label(store, model, name)
    own = store.fact(OwnLabels).labels
    store.save(
        OwnLabels(
            tuple(replace(each, former=each.former or labels.former.get(each.name, "")) for each in own)
        )
    )


def _verdicts(row: Exported, state: State, names: dict[str, str], *, multi_label: bool) -> _Verdicts:
    verdicts = {names[label]: int(label in state.rated) for label in row.labels or ()}
    if multi_label:
        verdicts = {names.get(label, label): REJECTED for label in state.rejected} | verdicts
        verdicts |= {} if state.partial or row.labels is None else {NO_TAGS: int(NO_TAGS in state.rated)}
    return verdicts


def _save(
    store: Store, rows: Sequence[tuple[Exported, State]], taken: dict[str, _Verdicts], names: dict[str, str]
) -> None:
    is_first, since = not store.examples.complete_texts(), dict(store.fact(Offered).since)
    for row, state in rows:
        is_taken = row.text in taken
        if is_taken:
            last = store.examples.restore(row.text, taken[row.text], state.at)
            since |= {names.get(tag, tag): last + 1 for tag in state.unasked if is_first}
        # Unless its labels were edited, the run has seen this text as it is.
        periods = state.periods if is_taken and state.origins.keys() >= set(row.labels or ()) else None
        if periods and not store.fact(Accounting).run:
            store.save(Accounting(periods[0]))
        is_of_this_run = periods and periods[0] == store.fact(Accounting).run
        store.accounts.restore(
            row.text, state.spent, state.rested, periods[1:] if periods and is_of_this_run else None
        )
    store.save(Offered(since))
    if taken:
        store.examples.revise()
