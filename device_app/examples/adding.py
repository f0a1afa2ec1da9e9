"""Adding examples in bulk: checking them, counting repeats as votes, and replacing earlier labels."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from os import PathLike

import msgspec

from ...protocol.errors import EdgewitError
from ...texts.errors import InputError
from ...texts.reading.tables import Columns
from ...texts.text import BETWEEN_TAGS, NO_TAGS, match_label, quoted, tidy_text
from ..model import Model
from ..own_labels import kept_apart, make_labels, unknown_labels
from ..store import Store
from ..store.examples import Pair
from ..store.facts import Link, Revision
from ..store.labels import namesake

_ENCODED_AT_ONCE, _ALL = 256, 2**62

_TAG_VOTES = 0.5

LISTS = (list, tuple, set, frozenset)

Labelled = tuple[str, str | Collection[str]]
"""A text with a label, or with all of its tags."""

Progress = Callable[[int, int], None] | None


class Added(msgspec.Struct, frozen=True):
    """How many examples were new, and how many were not needed.

    `changed` counts the texts whose earlier label was replaced, and `outvoted` those of the skipped examples
    whose text came more often with another label. `warnings` has a sentence for each way in which the
    examples would make a useless model. After a dry run, `pending` has the (text, label) pairs that would be
    stored. `without_emoji` counts a file's raw messages that gave no example, and `to_rate` its texts that
    have yet to be rated.
    """

    added: int
    skipped: int
    warnings: Sequence[str] = ()
    pending: Sequence[Pair] = ()
    without_emoji: int = 0
    changed: int = 0
    outvoted: int = 0
    new_labels: Sequence[str] = ()
    to_rate: int = 0


def has_fleet(store: Store) -> bool:
    return bool(store.fact(Link).token)


def checked_labels(given: object, known: Sequence[str], *, multi_label: bool) -> list[str]:
    """One label, or with `multi_label` also a list of any number."""
    is_list = isinstance(given, LISTS)
    if multi_label and isinstance(given, str) and BETWEEN_TAGS.search(given) and not namesake(given, known):
        raise InputError(f"{quoted(given)} may be several tags. Give them one at a time, or as a list.")
    if is_list and not multi_label:
        raise InputError("A text gets one label here, and this is a list. Give one of them.")
    labels = list(given) if is_list else [given]
    for label in labels:
        if not isinstance(label, str | int):
            raise InputError(f"A label is a name, not {type(label).__name__}.")
        if multi_label and not str(label).strip():
            raise InputError("The label is empty. For a text with no tags, give an empty list.")
    return list(dict.fromkeys(map(str, labels)))


def known_label(label: str, labels: Sequence[str]) -> str:
    try:
        return match_label(label, labels)
    except InputError as error:
        raise InputError(f"{error} `edgewit device labels add` makes one of your own.") from None


def add_file(
    store: Store,
    model: Model,
    path: str | PathLike[str],
    columns: Columns,
    progress: Progress,
    *,
    dry_run: bool,
    merge: bool,
) -> Added:
    from ...texts.emoji import EMOJI_LABELS
    from ...texts.reading.examples import read_file
    from .restoring import restore

    current = model.current()
    is_open = not has_fleet(store) and not set(EMOJI_LABELS) <= set(current.labels)
    read = read_file(
        path,
        None if is_open else current.labels,
        columns,
        for_device=True,
        multi_label=current.head.multi_label,
        known=current.labels,
    )
    if read.exported:
        return restore(store, model, read.exported, progress, dry_run=dry_run)
    pairs: list = [(each.text, each.label) for each in read.examples]
    if current.head.multi_label:
        pairs = [(text, [label] if label else []) for text, label in pairs]
    result = add_examples(store, model, pairs, progress, dry_run=dry_run, merge=merge or read.is_by_emoji)
    rated = {each.text for each in read.examples}
    unrated = [text for text in dict.fromkeys(read.unrated) if text not in rated]
    unrated = [unrated[place] for place in store.examples.places_of_unknown(unrated)]
    if unrated and not dry_run:
        store.examples.add_unrated(unrated)
        learn_added(store, model, progress)
    return msgspec.structs.replace(result, without_emoji=read.without_emoji, to_rate=len(unrated))


def add_examples(
    store: Store,
    model: Model,
    examples: Iterable[Labelled],
    progress: Progress,
    *,
    dry_run: bool,
    merge: bool,
) -> Added:
    known, multi_label = model.labels(), model.current().head.multi_label
    given = _checked(examples, known.names, multi_label=multi_label)
    named = [label for _, labels in given for label in labels]
    new_labels = [] if has_fleet(store) else unknown_labels(named, known.names)
    pairs = _matched(given, [*known.names, *new_labels])
    elected = pairs if merge else _elected(pairs, _TAG_VOTES if multi_label else 1)
    with store.snapshot() if dry_run else store.transaction():
        now = model.labels()
        names = now.renamed_since(known, (label for _, label in elected))
        elected = kept_apart(store, [(text, name) for (text, _), name in zip(elected, names, strict=True)])
        texts = list(dict.fromkeys(text for text, _ in elected))
        held = store.examples.held(texts, {*now.names, *new_labels, *[NO_TAGS] * multi_label})
        new, outdated, changed = _compared(elected, held, merge=merge, multi_label=multi_label)
        revision = store.fact(Revision)
        if not dry_run:
            if new_labels:
                make_labels(store, model, new_labels)
            store.examples.add([pair for pair in new if pair[1] != NO_TAGS])
            store.examples.drop(outdated)
            store.examples.complete(texts if multi_label else ())
        has_changed = store.fact(Revision) != revision
    if not dry_run and (has_changed or not has_fleet(store)):
        learn_added(store, model, progress)
    return Added(
        added=sum(text not in changed for text, _ in new),
        skipped=len(pairs) - len(new),
        warnings=_warnings(model, elected, has_learned=not dry_run) if elected else [],
        pending=new if dry_run else (),
        changed=len(changed),
        outvoted=len(pairs) - len(elected),
        new_labels=tuple(new_labels),
    )


def _compared(
    examples: Sequence[Pair], held: Mapping[Pair, int], *, merge: bool, multi_label: bool
) -> tuple[list[Pair], list[Pair], set[str]]:
    """Those that are new, the `held` ones that they replace, and the texts whose labels change with that.

    Feedback on a whole text leaves a file no say in it. That on one tag settles only that tag.
    """
    pairs = dict.fromkeys(examples)
    rated = {
        text for (text, label), given in held.items() if given > 0 and (label == NO_TAGS or not multi_label)
    }
    new = [pair for pair in pairs if pair not in held and pair[0] not in rated]
    if merge:
        return new, [], set()
    added_before = [(text, label) for (text, label), given in held.items() if not given and text not in rated]
    outdated = [pair for pair in added_before if pair not in pairs and pair[1] != NO_TAGS]
    return (
        new,
        outdated,
        {text for text, _ in outdated} | {text for text, _ in new if (text, NO_TAGS) in held},
    )


def learn_added(store: Store, model: Model, progress: Progress) -> None:
    """In a fleet only the newest texts are encoded now. The agent does the rest, within its limits."""
    model.encode_pending(_ENCODED_AT_ONCE if has_fleet(store) else _ALL, progress, side_by_side=True)
    model.refit()


def _checked(
    examples: Iterable[Labelled], known: Sequence[str], *, multi_label: bool
) -> list[tuple[str, list[str]]]:
    if isinstance(examples, str | dict) or not isinstance(examples, Iterable):
        raise EdgewitError(
            f"The examples are a list of (text, label) pairs, not one {type(examples).__name__}."
        )
    checked = []
    for number, example in enumerate(examples, 1):
        try:
            is_sequence = isinstance(example, Iterable) and not isinstance(example, str | dict)
            pair: tuple = tuple(example) if is_sequence else ()
            if len(pair) != 2:
                raise InputError(f"{quoted(example)} is not a pair. Give each example as (text, label).")
            checked.append((tidy_text(pair[0]), checked_labels(pair[1], known, multi_label=multi_label)))
        except InputError as error:
            raise EdgewitError(f"Example {number}: {error}") from None
    return checked


def _matched(examples: Sequence[tuple[str, list[str]]], labels: Sequence[str]) -> list[Pair]:
    spelled: dict[str, str] = {}
    for number, (_, given) in enumerate(examples, 1):
        try:
            spelled |= {label: known_label(label, labels) for label in given if label not in spelled}
        except InputError as error:
            raise EdgewitError(f"Example {number}: {error}") from None
    return [
        (text, label) for text, given in examples for label in [spelled[each] for each in given] or [NO_TAGS]
    ]


def _elected(examples: Sequence[Pair], share: float) -> list[Pair]:
    """Those whose label has at least this `share` of the votes that its text's leading label has."""
    votes, most = Counter(examples), Counter[str]()
    for (text, _), count in votes.items():
        most[text] = max(most[text], count)
    elected = [pair for pair in examples if votes[pair] >= share * most[pair[0]]]
    tagged = {text for text, label in elected if label != NO_TAGS}
    return [(text, label) for text, label in elected if label != NO_TAGS or text not in tagged]


def _warnings(model: Model, examples: Sequence[Pair], *, has_learned: bool) -> list[str]:
    """Whether a label is ever predicted shows only after learning. Before, only the texts are judged."""
    from ...models.data_warnings import device_label_warnings, text_warnings

    current = model.current()
    encoder = model.encoder(current.bundle)
    found = text_warnings(encoder.reader, encoder.manifest, dict(examples))
    if has_learned:
        found += device_label_warnings(
            lambda text: model.predict(text).labels,
            [pair for pair in examples if pair[1] != NO_TAGS],
            _ENCODED_AT_ONCE,
            current.head.round > 0,
        )
    return found
