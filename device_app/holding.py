"""Holding labels back from the fleet when they contradict it wholesale, until the owner says otherwise."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from ..federation.privacy import normal
from ..models.head import Head
from ..models.privacy.bounded import Texts
from ..models.privacy.holding import check, purse_for_check
from ..protocol.messages import Task
from .label_means import fleet_means
from .store import Store
from .store.facts import Holding, Revision

HELD_BACK = (
    "Its labels are held back from the fleet, because most of them contradict what the others have taught. "
    "Check that the right file and columns were added. "
    "If they are as you mean them, run `edgewit device share`."
)


def holds_back(store: Store, task: Task, head: Head) -> bool:
    """Compare the labels with the head's if that is due, and count what it costs."""
    known, revision = store.fact(Holding), store.fact(Revision).examples
    is_due = task.check not in (0, known.check) or (known.is_held and known.revision != revision)
    means = fleet_means(store, head) if is_due and (head.multi_label or not known.overruled) else None
    if means is None:
        return known.is_held
    with store.snapshot():
        erasures, shard = store.fact(Revision).erasures, store.shards.whole(head)
        purse = purse_for_check(store.accounts.of(np.unique(shard.rows)), task)
        texts = Texts(shard, partial(store.features.table, head.feature_id), purse, normal)
        verdict = check(texts, head, means, task, known.unused)
    with store.transaction():
        if store.fact(Revision).erasures != erasures:  # an erased text has no account to charge
            return known.is_held
        if task.allowance:
            store.accounts.charge(purse.accounts.rows, purse.costs)
        store.save(store.fact(Holding), check=task.check, revision=revision, **verdict._asdict())
    return store.fact(Holding).is_held


def overrule(store: Store, is_overruled: bool) -> None:
    """The run is to hear of labels that it has been without."""
    with store.transaction():
        if is_overruled and store.fact(Holding).is_held:
            revision = store.fact(Revision)
            store.save(replace(revision, examples=revision.examples + 1))
        store.save(Holding(overruled=is_overruled, unused=store.fact(Holding).unused))
