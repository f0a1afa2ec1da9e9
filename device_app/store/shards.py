"""The encoded examples, as training and fitting take them."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...models.head import Head
from ...models.objectives.choices import UNKNOWN
from ...models.shard import Shard
from ...texts.text import NO_TAGS
from .examples import REJECTED
from .facts import Link, Offered

if TYPE_CHECKING:
    from . import Store

_ROWS = (
    "SELECT texts.id, label, validation, added_at, given, examples.id "
    "FROM examples JOIN texts ON texts.id = examples.text"
)
_ENCODED = f"{_ROWS} WHERE EXISTS (SELECT 1 FROM features WHERE feature_id = ? AND features.text = texts.id)"


class _Row(NamedTuple):
    text: int
    label: str
    validation: int
    added_at: float
    given: int
    id: int


class Dated(NamedTuple):
    """Examples, and how much older each is than the device's newest, so that silence alone fades nothing."""

    shard: Shard
    ages_s: np.ndarray


class Shards:
    """A shard's rows are text ids. In those for the fleet, no text's labels depend on another's."""

    def __init__(self, store: "Store") -> None:
        self._store = store

    def whole(self, head: Head) -> Shard:
        """The encoded examples that the fleet may learn from."""
        return self.since(head, 0)[0]

    def since(self, head: Head, example: int) -> tuple[Shard, int]:
        """As `whole`, but of those after the example with that id. Also returns the newest id."""
        texts = (
            "AND texts.id IN (SELECT text FROM examples WHERE id > ?)"
            if head.multi_label
            else "AND examples.id > ?"
        )
        rows = self._store.rows(f"{_ENCODED} {texts} ORDER BY examples.id", head.feature_id, example)
        shard, _ = self._examples(rows, head, (), is_personal=False)
        return shard, self._store.value("SELECT max(id) FROM examples") or 0

    def dated(self, head: Head, own_labels: tuple[str, ...] = ()) -> Dated:
        """The encoded examples that the personal part learns from."""
        return self._dated(
            self._store.rows(f"{_ENCODED} ORDER BY examples.id", head.feature_id), head, own_labels
        )

    def dated_feedback(self, head: Head, own_labels: tuple[str, ...], limit: int) -> Dated:
        """The newest of the examples that came by feedback."""
        rows = self._store.rows(
            f"{_ENCODED} AND given ORDER BY examples.id DESC LIMIT ?", head.feature_id, limit
        )
        return self._dated(rows[::-1], head, own_labels)

    def of_text(
        self, text: str, head: Head, own_labels: tuple[str, ...]
    ) -> tuple[bool, Sequence[np.ndarray]]:
        """Whether a text is an example, and the labels that it has been given by feedback."""
        rows = self._store.rows(f"{_ROWS} WHERE texts.text = ? ORDER BY examples.id", text)
        if not rows:
            return False, ()
        known, rated = (
            self._examples(some, head, own_labels, is_personal=True)[0]
            for some in (rows, [row for row in rows if _Row(*row).given])
        )
        return bool(len(known)), list(rated.labels)

    def _dated(self, rows: Sequence[Iterable], head: Head, own_labels: tuple[str, ...]) -> Dated:
        shard, times = self._examples(rows, head, own_labels, is_personal=True)
        newest = self._store.value("SELECT added_at FROM examples ORDER BY id DESC LIMIT 1") or 0.0
        return Dated(shard, times.max(initial=newest) - times)

    def _examples(
        self, rows: Sequence[Iterable], head: Head, own_labels: tuple[str, ...], *, is_personal: bool
    ) -> tuple[Shard, np.ndarray]:
        """Also when each was added."""
        places = {label: place for place, label in enumerate(head.labels + own_labels)}
        if head.multi_label:
            found, labels = _tags(
                [_Row(*row) for row in rows], places, self._store.fact(Offered), is_personal
            )
        else:
            found = [row for row in map(_Row._make, rows) if row.label in places and row.given != REJECTED]
            labels = np.array([places[row.label] for row in found], np.int64)
        texts, sides, times = (
            np.array([(row.text, row.validation, row.added_at) for row in found]).reshape(-1, 3).T
        )
        return Shard(self._store.fact(Link).name, texts.astype(np.int64), labels, sides > 0), times


def _tags(
    rows: Sequence[_Row], places: dict[str, int], offered: Offered, is_personal: bool
) -> tuple[list[_Row], np.ndarray]:
    """Each text's newest row, and its labels [texts, labels].

    A complete text lacks the tags that were on offer at the time. For the personal part, a file's lacks only
    those that the owner had begun to use. A text whose tags are all outside `places` is no example of these.
    """
    applying = [row for row in rows if row.label != NO_TAGS and row.given != REJECTED]
    foreign = {row.text for row in applying} - {row.text for row in applying if row.label in places}
    rows = [row for row in rows if (row.label in places or row.label == NO_TAGS) and row.text not in foreign]
    newest = sorted({row.text: row for row in rows}.values(), key=lambda row: row.id)
    texts = {row.text: place for place, row in enumerate(newest)}
    since = np.array([offered.since.get(label, np.inf) for label in places])
    first_uses = {row.label: row.id for row in reversed(applying)}
    in_use_since = np.maximum(since, [first_uses.get(label, np.inf) for label in places])
    labels = np.full((len(newest), len(places)), UNKNOWN, np.int8)
    for row in rows:
        if row.label == NO_TAGS:
            labels[texts[row.text], (in_use_since if is_personal and not row.given else since) <= row.id] = 0
    for row in rows:
        if row.label != NO_TAGS:
            labels[texts[row.text], places[row.label]] = row.given != REJECTED
    has_verdict = (labels != UNKNOWN).any(axis=1) | is_personal
    return list(compress(newest, has_verdict)), labels[has_verdict]
