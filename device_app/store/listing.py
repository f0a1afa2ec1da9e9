"""Finding stored examples, for their owner to read."""

import unicodedata

import msgspec

from . import Store
from .examples import IS_EXAMPLE, REJECTED

_MATCHING = (
    "FROM examples JOIN texts ON texts.id = examples.text "
    f"WHERE {IS_EXAMPLE} AND (?1 IS NULL OR label = ?1) AND (?2 = '' OR instr(folded(texts.text), ?2))"
)
_MOST_ROWS = 2**62


class Example(msgspec.Struct, frozen=True):
    """A text with one of its labels. `by_feedback` is false if it came by `add`. The time is Unix time.

    Where a text may have any number of labels, one with none has the label "", and a tag that the owner has
    rejected is an example that does not apply.
    """

    text: str
    label: str
    by_feedback: bool
    added_at: float
    applies: bool = True


def newest_examples(
    store: Store, search: str, label: str | None, limit: int | None, offset: int
) -> list[Example]:
    sql = (
        f"SELECT texts.text, label, given, added_at {_MATCHING} ORDER BY examples.id DESC LIMIT ?3 OFFSET ?4"
    )
    page = _MOST_ROWS if limit is None else min(limit, _MOST_ROWS), min(offset, _MOST_ROWS)
    store.define("folded", _folded)
    rows = store.rows(sql, label, _folded(search), *page)
    return [
        Example(text, label, bool(given), added_at, given != REJECTED)
        for text, label, given, added_at in rows
    ]


def count_examples(store: Store, search: str, label: str | None) -> int:
    store.define("folded", _folded)
    return store.value(f"SELECT count(*) {_MATCHING}", label, _folded(search))


def _folded(text: str) -> str:
    """SQLite's own LIKE and lower() know the case of ASCII letters only."""
    return unicodedata.normalize("NFKC", text.encode(errors="replace").decode()).casefold()
