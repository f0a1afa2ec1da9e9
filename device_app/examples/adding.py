"""Adding examples in bulk: checking them, counting repeats as votes, and replacing earlier labels."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import msgspec

from ...protocol.errors import EdgewitError
from ...texts.errors import InputError
from ...texts.text import match_label, quoted, tidy_text
from ..model import Model
from ..own_labels import make_labels, unknown_labels
from ..store import Store
from ..store.examples import Pair
from ..store.facts import Link

_ENCODED_AT_ONCE, _ALL = 256, 2**62

Progress = Callable[[int, int], None] | None


class Added(msgspec.Struct, frozen=True):
    """How many examples were new, and how many were not needed.

    `changed` counts the texts whose earlier label was replaced, and `outvoted` those of the skipped examples
    whose text came more often with another label. `warnings` has a sentence for each way in which the
    examples would make a useless model. After a dry run, `pending` has the (text, label) pairs that would be
    stored. `without_emoji` counts a file's raw messages that gave no example.
    """

    added: int
    skipped: int
    warnings: Sequence[str] = ()
    pending: Sequence[Pair] = ()
    without_emoji: int = 0
    changed: int = 0
    outvoted: int = 0
    new_labels: Sequence[str] = ()


def has_fleet(store: Store) -> bool:
    return bool(store.fact(Link).token)


def checked_label(label: object) -> str:
    if isinstance(label, list | tuple | set | frozenset):
        raise InputError("A text gets one label here, and this is a list. Give one of them.")
    if not isinstance(label, str | int):
        raise InputError(f"A label is a name, not {type(label).__name__}.")
    return str(label)


def known_label(label: str, labels: Sequence[str]) -> str:
    try:
        return match_label(label, labels)
    except InputError as error:
        raise InputError(f"{error} `edgewit device labels add` makes one of your own.") from None


def add_examples(
    store: Store, model: Model, examples: Iterable[Pair], progress: Progress, *, dry_run: bool, merge: bool
) -> Added:
    known, given = model.labels(), _checked(examples)
    new_labels = [] if has_fleet(store) else unknown_labels([label for _, label in given], known.names)
    given = _matched(given, [*known.names, *new_labels])
    elected = given if merge else _elected(given)
    with store.snapshot() if dry_run else store.transaction():
        now = model.labels()
        names = now.renamed_since(known, (label for _, label in elected))
        elected = [(text, name) for (text, _), name in zip(elected, names, strict=True)]
        new, outdated = store.examples.compare(elected, {*now.names, *new_labels})
        outdated = [] if merge else outdated
        if not dry_run:
            store.examples.add(new)
            store.examples.drop(outdated)
            if new_labels:
                make_labels(store, model, new_labels)
    if not dry_run and (new or outdated or not has_fleet(store)):
        learn_added(store, model, progress)
    changed = {text for text, _ in outdated}
    return Added(
        added=sum(text not in changed for text, _ in new),
        skipped=len(given) - len(new),
        warnings=_warnings(model, elected, has_learned=not dry_run) if elected else [],
        pending=new if dry_run else (),
        changed=len(changed),
        outvoted=len(given) - len(elected),
        new_labels=tuple(new_labels),
    )


def learn_added(store: Store, model: Model, progress: Progress) -> None:
    """In a fleet only the newest texts are encoded now. The agent does the rest, within its limits."""
    model.encode_pending(_ENCODED_AT_ONCE if has_fleet(store) else _ALL, progress, side_by_side=True)
    model.refit()


def _checked(examples: Iterable[Pair]) -> list[Pair]:
    if isinstance(examples, str | dict) or not isinstance(examples, Iterable):
        raise EdgewitError(
            f"The examples are a list of (text, label) pairs, not one {type(examples).__name__}."
        )
    checked = []
    for number, example in enumerate(examples, 1):
        try:
            pair = (
                () if isinstance(example, str | dict) or not isinstance(example, Iterable) else tuple(example)
            )
            if len(pair) != 2:
                raise InputError(f"{quoted(example)} is not a pair. Give each example as (text, label).")
            checked.append((tidy_text(pair[0]), checked_label(pair[1])))
        except InputError as error:
            raise EdgewitError(f"Example {number}: {error}") from None
    return checked


def _matched(examples: Sequence[Pair], labels: Sequence[str]) -> list[Pair]:
    spelled: dict[str, str] = {}
    for number, (_, label) in enumerate(examples, 1):
        try:
            spelled[label] = spelled.get(label) or known_label(label, labels)
        except InputError as error:
            raise EdgewitError(f"Example {number}: {error}") from None
    return [(text, spelled[label]) for text, label in examples]


def _elected(examples: Sequence[Pair]) -> list[Pair]:
    """Those whose label has the most votes for their text."""
    votes, most = Counter(examples), Counter[str]()
    for (text, _), count in votes.items():
        most[text] = max(most[text], count)
    return [pair for pair in examples if votes[pair] == most[pair[0]]]


def _warnings(model: Model, examples: Sequence[Pair], *, has_learned: bool) -> list[str]:
    """Whether a label is ever predicted shows only after learning. Before, only the texts are judged."""
    from ...models.data_warnings import device_label_warnings, text_warnings

    current = model.current()
    encoder = model.encoder(current.bundle)
    found = text_warnings(encoder.reader, encoder.manifest, dict(examples))
    if has_learned:
        found += device_label_warnings(
            lambda text: model.predict(text).label, examples, _ENCODED_AT_ONCE, current.head.round > 0
        )
    return found
