"""Deleting texts, with everything in the store that follows from them."""

from . import Store
from .facts import Activity, Erasure, Revision, StrategyMemory, Tuning


def delete_text(store: Store, text: str) -> int:
    """Returns how many examples the text had. The personal part is left blank, since it names texts by id."""
    with store.transaction():
        text_id = store.value("SELECT id FROM texts WHERE text = ?", text)
        if text_id is None:
            return 0
        count = store.execute("DELETE FROM examples WHERE text = ?", text_id)
        store.execute("DELETE FROM features WHERE text = ?", text_id)
        store.execute("DELETE FROM texts WHERE id = ?", text_id)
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


def _delete_what_follows(store: Store) -> None:
    store.execute("DELETE FROM outbox")
    store.execute("UPDATE sent SET body = NULL")
    store.save_personal(b"")
    store.save(Tuning())
    store.save(StrategyMemory())
    store.save(store.fact(Activity), reason="")  # a failed worker's last words could quote a text
    revision = store.fact(Revision)
    store.save(Revision(revision.examples + 1, revision.erasures + 1))
    store.save(Erasure(unfinished=True))
