"""What only the owner's page asks of a device's store."""

from collections.abc import Sequence
from typing import NamedTuple

from ..store import Store


class StoredLabel(NamedTuple):
    """An example without its text. The id keeps its place among the others."""

    id: int
    label: str
    given: int
    added_at: float


def unrated_texts(store: Store, feature_id: str, limit: int) -> dict[str, int]:
    """The newest encoded texts that have had no feedback, with their ids. Those with no label come first."""
    sql = (
        "SELECT texts.text, id FROM texts "
        "WHERE EXISTS (SELECT 1 FROM features WHERE feature_id = ? AND features.text = texts.id) "
        "AND NOT EXISTS (SELECT 1 FROM examples WHERE examples.text = texts.id AND given) "
        "ORDER BY EXISTS (SELECT 1 FROM examples WHERE examples.text = texts.id), id DESC LIMIT ?"
    )
    rows = store.rows(sql, feature_id, limit)
    return {row[0]: row[1] for row in rows}


def stored_labels(store: Store, text: str) -> list[StoredLabel] | None:
    """None unless the text is stored."""
    rows = store.rows(
        "SELECT examples.id, label, given, added_at "
        "FROM texts LEFT JOIN examples ON texts.id = examples.text WHERE texts.text = ?",
        text,
    )
    return [StoredLabel(*row) for row in rows if row[0]] if rows else None


def restore_labels(store: Store, text: str, labels: Sequence[StoredLabel]) -> None:
    """Give a stored text the labels that it once had, in place of today's."""
    with store.transaction():
        text_id = store.value("SELECT id FROM texts WHERE text = ?", text)
        store.execute("DELETE FROM examples WHERE text = ?", text_id)
        store.execute_many(
            "INSERT OR IGNORE INTO examples (text, id, label, given, added_at) VALUES (?, ?, ?, ?, ?)",
            ((text_id, *label) for label in labels),
        )
        store.examples.revise()
