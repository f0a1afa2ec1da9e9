"""Deleting texts, with everything in the store that follows from them."""

from ...storage.database import StoreError
from . import Store
from .examples import IS_EXAMPLE
from .facts import (
    Activity,
    Alone,
    Consent,
    Erasure,
    FleetMeans,
    FleetMeansName,
    Holding,
    Promises,
    Revision,
    StrategyMemory,
    Tuning,
)


def delete_text(store: Store, text: str, stored_at: float | None = None) -> int | None:
    """Returns how many examples it had, if it was stored. The personal part names texts, so it is blanked.

    If it is known when the text was stored, copies of what was sent stay, but for the answers since.
    """
    with store.transaction():
        text_id = store.value("SELECT id FROM texts WHERE text = ?", text)
        if text_id is None:
            return None
        count = store.value(f"SELECT count(*) FROM examples WHERE text = ? AND {IS_EXAMPLE}", text_id)
        store.execute("DELETE FROM examples WHERE text = ?", text_id)
        store.execute("DELETE FROM features WHERE text = ?", text_id)
        store.execute("DELETE FROM texts WHERE id = ?", text_id)
        _delete_what_follows(store, stored_at)
    return count


def delete_all(store: Store) -> int:
    """Returns how many examples there were."""
    try:
        with store.transaction():
            return _delete_all(store)
    except StoreError as error:  # overwriting them takes as much room again, in the log
        if not error.unwritable:
            raise
    with store.deleting_in_little_room():
        return _delete_all(store)


def _delete_all(store: Store) -> int:
    count = store.value(f"SELECT count(*) FROM examples WHERE {IS_EXAMPLE}")
    for table in ("examples", "features", "backlog", "texts"):
        store.execute(f"DELETE FROM {table}")
    store.save(Holding())
    _delete_what_follows(store)
    return count


def scrub(store: Store) -> bool:
    """Clear deleted rows out of free space and the log. Returns whether there were any."""
    if not store.fact(Erasure).unfinished:
        return False
    revision = store.fact(Revision)
    store.scrub()
    with store.transaction():
        if store.fact(Revision).erasures == revision.erasures:  # or else another process has more to clear
            store.save(Erasure())
    return True


def _delete_what_follows(store: Store, since: float | None = None) -> None:
    store.execute("DELETE FROM outbox")
    store.execute(
        "UPDATE sent SET body = NULL WHERE ?1 IS NULL OR (sent_at >= ?1 AND request LIKE 'PUT%')", since
    )
    store.save_personal(b"")
    if named_head := store.fact(Alone).named_head:
        store.execute("UPDATE model SET head = ?", named_head)
    store.save(Tuning())
    store.save(Promises())
    store.save(StrategyMemory())
    if not store.fact(Consent).text_privacy:  # with no noise, a rare label's mean is one text's features
        store.save(FleetMeans())
        store.save(FleetMeansName())
    store.save(store.fact(Activity), reason="")  # a failed worker's last words could quote a text
    revision = store.fact(Revision)
    store.save(Revision(revision.examples + 1, revision.erasures + 1))
    store.save(Erasure(unfinished=True))
