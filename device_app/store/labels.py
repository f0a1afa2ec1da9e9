"""Keeping the stored examples' labels in step with the run's.

An example holds its label's name, and `KnownLabels` says which ids each name stands for. Names follow ids.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import count

from msgspec.structs import replace

from ...protocol.labels import LabelList
from ...texts.errors import InputError
from ...texts.text import match_label
from . import Store
from .facts import KnownLabel, KnownLabels, Offered, OwnLabels

_UNKNOWN_RUN = ""
_ON_THE_WAY = "\x01"
"""No label has a control character, so labels that swap their names can pass each other under this."""


def known_labels(store: Store, installed: tuple[str, ...]) -> KnownLabels:
    """`installed` are the stored head's labels. Where those were stored without ids, the names stand in."""
    known = store.fact(KnownLabels)
    if known.names == installed:
        return known
    return KnownLabels(names=installed, ids=tuple(KnownLabel(_UNKNOWN_RUN, name, name) for name in installed))


def follow_labels(
    store: Store, labels: LabelList, installed: tuple[str, ...], *, multi_label: bool = False
) -> None:
    """Rename the examples for `labels`. Install their head, in place of `installed`, in one transaction."""
    with store.transaction():
        own = _apart_from(store, labels)
        known, used = known_labels(store, installed), store.examples.labels() - {*own}
        known = replace(known, ids=tuple(each for each in known.ids if each.name not in own))
        names = _new_names(known, used, labels, own)
        has_moved = any(_place(name, installed) != _place(names[name], labels.names) for name in used)
        for name in used:
            if name not in installed and names[name] in labels.names:
                store.accounts.renew(name)
        rename_examples(store, names)
        if has_moved and not multi_label:
            store.execute_many(  # feedback overrules files, also once two labels have become one
                "DELETE FROM examples WHERE NOT given AND text IN "
                "(SELECT text FROM examples WHERE given > 0 AND label = ?) "
                "AND text NOT IN (SELECT text FROM examples WHERE label = '')",
                [(name,) for name in labels.names],
            )
        if has_moved:
            store.examples.revise()
        ids = {(each.run, each.id): names[each.name] for each in known.ids}
        ids |= {(labels.run, label.id): label.name for label in labels.labels}
        entries = tuple(KnownLabel(*key, name) for key, name in ids.items())
        store.save(KnownLabels(labels.sha256, labels.names, entries))


def _apart_from(store: Store, labels: LabelList) -> list[str]:
    """An own label makes way for the fleet's label of its name, so that none of its examples is shared.

    Returns the names that own labels then have.
    """
    own, ids = list(store.fact(OwnLabels).labels), {label.name: label.id for label in labels.labels}
    for place, label in enumerate(own):
        if theirs := namesake(label.name, labels.names):
            taken = {*labels.names, *store.examples.labels(), *(each.name for each in own)}
            names = (f"{label.name[:52]} (own{f' {number}' * (number > 1)})" for number in count(1))
            name = next(name for name in names if namesake(name, list(taken)) is None)
            own[place] = replace(label, name=name, namesake=(labels.run, ids[theirs]), former=label.name)
            rename_examples(store, {label.name: name})
    store.save(OwnLabels(tuple(own)))
    return [label.name for label in own]


def _new_names(
    known: KnownLabels, used: Collection[str], labels: LabelList, own: Collection[str]
) -> dict[str, str]:
    """What each of the device's labels is to be called, but for the owner's `own`.

    One whose id is not in the list joins the label that has its name, or else one that had it. But two
    labels that have been in one run are different ones, and never become one.
    """
    names, runs_of = _identified(known, labels), defaultdict[str, set[str]](set)
    for each in known.ids:
        runs_of[each.name].add(each.run)
    runs_in = defaultdict[str, set[str]](set, {new: set(runs_of[old]) for old, new in names.items()})

    def join(old: str, new: str | None) -> None:
        if new is not None and old not in names and runs_of[old].isdisjoint(runs_in[new]):
            names[old] = new
            runs_in[new] |= runs_of[old]

    others = sorted({*runs_of, *used} - names.keys())
    namesakes = {name: namesake(name, labels.names) for name in others}
    for name in others:
        join(name, namesakes[name])
    for label in labels.labels:
        for name in reversed(label.former_names):
            if name in namesakes and (labels.run in runs_of[name] or runs_of[name] <= {_UNKNOWN_RUN}):
                join(name, label.name)
    taken = {*labels.names, *others, *own}
    for name in others:
        if name not in names:
            names[name] = name if namesakes[name] is None else _set_aside(name, taken)
            taken.add(names[name])
    return names


def _identified(known: KnownLabels, labels: LabelList) -> dict[str, str]:
    """The new names of the device's labels that the list is sure to have."""
    if known.sha256 is None:  # without ids, a label is the one in its place, if that has ever had its name
        pairs = zip(known.names, labels.labels, strict=False)
        return {name: label.name for name, label in pairs if name in (label.name, *label.former_names)}
    own = {each.id: each.name for each in known.ids if each.run == labels.run}
    pairs = [
        (own[id], label.name) for label in labels.labels for id in (label.id, *label.merged) if id in own
    ]
    # After a backup from before a merge, two labels have one name here. Its examples stay where they are.
    return dict(sorted(pairs, key=lambda pair: pair[0] == pair[1]))


def namesake(name: str, labels: Sequence[str]) -> str | None:
    with suppress(InputError):
        return match_label(name, labels)


def _set_aside(name: str, taken: Collection[str]) -> str:
    name = f"{name} (earlier)"
    return _set_aside(name, taken) if name in taken else name


def _place(name: str, labels: Sequence[str]) -> int | None:
    return labels.index(name) if name in labels else None


def rename_examples(store: Store, names: Mapping[str, str]) -> None:
    changed = {old: new for old, new in names.items() if old != new}
    since: dict[str, int] = {}
    for name, first in store.fact(Offered).since.items():
        since[changed.get(name, name)] = max(first, since.get(changed.get(name, name), 0))
    store.save(Offered(since))
    for old in changed:
        store.execute("UPDATE examples SET label = ? WHERE label = ?", _ON_THE_WAY + old, old)
    for old, new in changed.items():
        # Where a text has both labels, one row must go: a rejection, or else a file's.
        store.execute(
            "DELETE FROM examples WHERE label = ? AND given < 0 "
            "AND text IN (SELECT text FROM examples WHERE label = ?)",
            new,
            _ON_THE_WAY + old,
        )
        store.execute(
            "UPDATE OR REPLACE examples SET label = ? WHERE label = ? AND given > 0", new, _ON_THE_WAY + old
        )
        store.execute("UPDATE OR IGNORE examples SET label = ? WHERE label = ?", new, _ON_THE_WAY + old)
        store.execute("DELETE FROM examples WHERE label = ?", _ON_THE_WAY + old)
