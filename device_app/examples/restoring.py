"""Taking back an export: its ratings, its texts to rate, its own labels, and what its texts have spent."""

from collections.abc import Sequence

import msgspec

from ...texts.errors import InputError
from ...texts.reading.examples import Exported
from ...texts.text import LITERAL_MARK, NO_TAGS
from ..model import Model
from ..own_labels import make_labels, own_label_names, remove_label, unknown_labels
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
        multi_label, (names, new_labels, removed) = (
            model.current().head.multi_label,
            _labels(store, model, rows, states),
        )
        wanted: dict[str, _Verdicts] = {}
        for row, state in zip(rows, states, strict=True):
            wanted.setdefault(row.text, {}).update(_verdicts(row, state, names, multi_label=multi_label))
        held: dict[str, _Verdicts] = {}
        for each in store.examples.everything():
            held.setdefault(each.text, {}).update({} if each.label is None else {each.label: each.given})
        taken = {
            text: verdicts
            for text, verdicts in wanted.items()
            if text not in held or (verdicts and verdicts != held[text] and not any(held[text].values()))
        }
        if not dry_run:
            make_labels(store, model, [*new_labels, *removed])
            for name in removed:
                remove_label(store, model, name)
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


def _labels(
    store: Store, model: Model, rows: Sequence[Exported], states: Sequence[State]
) -> tuple[dict[str, str], list[str], list[str]]:
    """What each of the file's labels is called here, the own ones to make, and those to make and remove."""
    known, own = model.labels(), own_label_names(store, model)
    by_origin = {f"{each.run} {each.id}": each.name for each in known.ids}
    fleets, made = (
        [each for each in known.names if each not in own],
        [name for each in states for name in each.made],
    )
    origins = dict.fromkeys(made, "") | {
        name: origin for each in states for name, origin in each.origins.items()
    }
    names = {}
    for name in dict.fromkeys([*origins, *(label for row in rows for label in row.labels or ())]):
        origin = origins.get(name)
        if origin in (OWN, REMOVED) and namesake(name, fleets):  # its examples are to stay private
            names[name] = f"{name[:52]} (own)"
        elif origin is None and has_fleet(store):
            names[name] = known_label(name, known.names)
        else:
            names[name] = by_origin.get(origin or "") or namesake(name, known.names) or name
    removed = [names[name] for name in origins if origins[name] == REMOVED]
    wanted = [
        names[name] for name in names if name in made or origins.get(name, OWN) == OWN or store.is_alone()
    ]
    ever = [*known.names, *(each.name for each in store.fact(OwnLabels).labels)]
    return (
        names,
        unknown_labels([each for each in wanted if each not in removed], known.names),
        unknown_labels(removed, ever),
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
        store.accounts.restore(row.text, state.spent, periods[1:] if periods and is_of_this_run else None)
    store.save(Offered(since))
    if taken:
        store.examples.revise()
