"""Keeping the stored examples' labels in step with the run's."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from ...texts.errors import InputError
from ...texts.text import match_label
from . import Store

_ON_THE_WAY = "\x01"
"""No label has a control character, so labels that swap their names can pass each other under this."""


def follow_labels(store: Store, labels: Sequence[str], before: Sequence[str] = ()) -> None:
    """Rename the examples for a run whose labels were `before`, position by position.

    An example from another run takes the one of `labels` that its own would mean in a file, if any does.
    """
    renamed, adopted = dict(zip(before, labels, strict=False)), {}
    with store.transaction():
        for label in store.examples.label_counts().keys() - renamed.keys():
            with suppress(InputError):
                adopted[label] = match_label(label, labels)
        _rename(store, renamed | adopted)
        if adopted:
            store.execute_many(  # feedback overrules files, also once two labels have become one
                "DELETE FROM examples WHERE NOT given AND text IN "
                "(SELECT text FROM examples WHERE given AND label = ?)",
                [(label,) for label in labels],
            )
            store.examples.revise()


def _rename(store: Store, names: Mapping[str, str]) -> None:
    changed = {old: new for old, new in names.items() if old != new}
    for old in changed:
        store.execute("UPDATE examples SET label = ? WHERE label = ?", _ON_THE_WAY + old, old)
    for old, new in changed.items():
        # Where a text has both labels, one row must go, and never the one that came by feedback.
        store.execute(
            "UPDATE OR REPLACE examples SET label = ? WHERE label = ? AND given", new, _ON_THE_WAY + old
        )
        store.execute("UPDATE OR IGNORE examples SET label = ? WHERE label = ?", new, _ON_THE_WAY + old)
        store.execute("DELETE FROM examples WHERE label = ?", _ON_THE_WAY + old)
