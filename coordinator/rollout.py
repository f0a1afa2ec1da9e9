"""Moving a run to a new bundle. Devices fetch it, keep their examples, and encode them again."""

import time
from collections.abc import Sequence
from dataclasses import replace

from ..export.carrying import Carrier, with_meanings
from ..export.scaling import with_edits
from ..federation.changes import rolled_out
from ..federation.labels import with_todays_labels
from ..models.bundle import Bundle
from ..models.encoder import Encoder
from ..protocol.errors import EdgewitError
from ..texts.datasets.sample import load_sample
from .actions import live_run
from .folder import copy_bundle, head_of_meanings, meanings_of
from .runner import StoreLedger
from .store import Store

_MAX_TEXTS = 5000


def roll_out(store: Store, bundle: Bundle, public: Sequence[str] | None = None) -> None:
    """Carry the served head over to `bundle`, and give the run its full number of rounds from there."""
    run = live_run(store)
    old = Bundle.open(store.bundle_path(run.bundle))
    if old.manifest.feature_id == bundle.manifest.feature_id:
        raise EdgewitError("The run already uses that bundle's encoder, so there is nothing to roll out.")
    texts = list(public or [item.text for item in load_sample()])[:_MAX_TEXTS]
    if public is None:
        texts += with_edits(texts) if "edit" in (old.manifest.pooling, bundle.manifest.pooling) else []
        texts += with_meanings(texts, meanings_of(run, run.labels))
    served, carrier = (
        store.head(run.served),
        Carrier(Encoder(old).encode(texts), Encoder(bundle).encode(texts)),
    )
    head = head_of_meanings(run, bundle, run.labels)
    if not served.from_names:
        head = carrier.with_names(served, head_of_meanings(run, old, run.labels), head)
    bundle_id = copy_bundle(store, bundle)
    with store.transaction():
        run = store.reset_strategy(store.cancel_phase(store.run()))
        head = replace(with_todays_labels(run, head), round=run.round)  # they may have changed meanwhile
        store.add_head(head, bundle_id)
        means = None
        if run.label_means and run.settings.text_mu:
            known = StoreLedger(store, run, time.time()).label_means(store.head(run.head))
            means = carrier.means(known, bundle.manifest.blocks)
            store.save_label_means(means)
        store.save_run(rolled_out(run, head, bundle_id, means))
        told = f"Rolled out the bundle {bundle_id[:12]}, and carried the served head over to it."
        store.events.add("rollout", run.round, told, time.time())
