"""Labels that the owner makes. Neither their names nor their examples leave the device.

A device that has never had a fleet keeps them in its own head. Any other keeps them beside the shared head,
where only the personal part knows of them.
"""

import secrets
from collections.abc import Sequence

from msgspec.structs import replace

from ..models.head import MAX_LABELS, check_labels
from ..models.names import own_named_head
from ..protocol.errors import EdgewitError
from ..texts.text import listed, match_label, quoted, tidy_name
from .model import Model
from .store import Store
from .store.examples import Pair
from .store.facts import Alone, KnownLabels, OwnLabel, OwnLabels
from .store.labels import namesake, rename_examples


def own_label_names(store: Store, model: Model) -> tuple[str, ...]:
    current = model.current()
    return current.labels if store.is_alone() else current.personal.own_labels


def unknown_labels(names: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Those of the `names` that mean none of the `labels`, each once. Raises unless all can be labels."""
    new: list[str] = []
    for name in dict.fromkeys(names):
        if namesake(name, [*labels, *new]) is None:
            new.append(tidy_name(name))
            check_labels(new[-1:], least=0)
            if len(labels) + len(new) > MAX_LABELS:
                raise EdgewitError(f"A device can have up to {MAX_LABELS:,} labels. Nothing was changed.")
    return new


def make_labels(store: Store, model: Model, names: Sequence[str]) -> None:
    """Examples that an earlier run left under such a name now belong to it."""
    with store.transaction():
        known = store.fact(KnownLabels)
        store.save(known, ids=tuple(each for each in known.ids if each.name not in names))
        _set_labels(store, model, [*own_label_names(store, model), *names])


def remove_label(store: Store, model: Model, name: str) -> None:
    with store.transaction():
        name = _own(store, model, name)
        _set_labels(store, model, [each for each in own_label_names(store, model) if each != name])


def keep_as_own(store: Store, alone: Sequence[str], fleets: Sequence[str]) -> None:
    """For a device that joins its first fleet, with the labels that it had `alone`."""
    store.save(Alone())
    kept = [_new(name) for name in alone if namesake(name, fleets) is None]
    removed = [_new(name, is_removed=True) for name in sorted(store.examples.labels()) if name not in alone]
    store.save(OwnLabels((*kept, *removed)))


def questions(store: Store, model: Model) -> dict[str, str]:
    """The fleet's label for each own label that the fleet has come to have too, until the owner answers."""
    known = model.labels()
    names = {(each.run, each.id): each.name for each in known.ids if each.name in known.names}
    own = [each for each in store.fact(OwnLabels).labels if not each.is_removed]
    return {each.name: names[each.namesake] for each in own if each.namesake in names}


def kept_apart(store: Store, examples: Sequence[Pair]) -> list[Pair]:
    """A name that the fleet has taken from an own label goes on meaning that, so nothing is shared unasked.

    Once the owner has answered, it does so only for the texts that have the own label already.
    """
    examples = list(examples)
    for own in store.fact(OwnLabels).labels:
        if own.former and not own.is_removed:
            held = store.examples.held([text for text, _ in examples], [own.name])
            taken = {label for label in {label for _, label in examples} if namesake(label, [own.former])}
            examples = [
                (text, own.name if label in taken and (own.namesake or (text, own.name) in held) else label)
                for text, label in examples
            ]
    return examples


def answer(store: Store, model: Model, name: str, *, share: bool) -> None:
    """Give an own label's examples to the fleet's label of its name, or else keep them apart for good."""
    with store.transaction():
        asked, own = questions(store, model), store.fact(OwnLabels).labels
        called = [(each.name, each.former) for each in own if each.name in asked] + list(asked.items())
        name = next((ours for ours, spelling in called if namesake(name, [spelling])), name)
        name = _own(store, model, name)
        if name not in asked:
            raise EdgewitError(f"The fleet has not added a label like {quoted(name)}, so it stays here.")
        others = tuple(each for each in own if each.name != name)
        kept = tuple(replace(each, namesake=None) if each.name == name else each for each in own)
        store.save(OwnLabels(others if share else kept))
        if share:
            store.accounts.renew(name)
            rename_examples(store, {name: asked[name]})
            store.examples.revise()
        model.refit()


def _own(store: Store, model: Model, name: str) -> str:
    name, own = match_label(name, model.current().labels), own_label_names(store, model)
    if name not in own:
        yours = f"Yours are {listed(own)}." if own else "You have made none."
        raise EdgewitError(
            f"The label {quoted(name)} is the fleet's, and only its operator can change it. {yours}"
        )
    return name


def _new(name: str, *, is_removed: bool = False) -> OwnLabel:
    return OwnLabel(secrets.token_hex(8), name, is_removed=is_removed)


def _set_labels(store: Store, model: Model, names: Sequence[str]) -> None:
    if store.is_alone():
        bundle, head, _ = model.current()
        store.save(
            Alone(own_named_head(model.encoder(bundle), names, names, multi_label=head.multi_label).data)
        )
    else:
        had = {each.name: each for each in store.fact(OwnLabels).labels}
        kept = [replace(had.pop(name, None) or _new(name), is_removed=False) for name in names]
        store.save(OwnLabels((*kept, *(replace(each, is_removed=True) for each in had.values()))))
    model.refit()
