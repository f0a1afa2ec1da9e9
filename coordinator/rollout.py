"""Moving a run to a new bundle. Devices fetch it, keep their examples, and encode them again."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..export.scaling import with_edits
from ..federation.absence import stand_in_tensors
from ..federation.relabelling import relabelled
from ..federation.resting import woken
from ..federation.schedules.state import ScheduleState
from ..models.bundle import Bundle
from ..models.encoder import Encoder
from ..models.head import Head
from ..protocol.errors import EdgewitError
from ..texts.datasets.sample import load_sample
from .actions import live_run
from .folder import copy_bundle, first_head, head_of_meanings
from .store import Store

_MAX_TEXTS = 5000
_RIDGE = 0.1


def roll_out(store: Store, bundle: Bundle, public: Sequence[str] | None = None) -> None:
    """Carry the served head over to `bundle`, and give the run its full number of rounds from there."""
    run = live_run(store)
    old = Bundle.open(store.bundle_path(run.bundle))
    if old.manifest.feature_id == bundle.manifest.feature_id:
        raise EdgewitError("The run already uses that bundle's encoder, so there is nothing to roll out.")
    texts = list(public or [item.text for item in load_sample()])[:_MAX_TEXTS]
    if public is None and "edit" in (old.manifest.pooling, bundle.manifest.pooling):
        texts += with_edits(texts)
    served = store.head(run.served)
    head = carry_over(
        served,
        first_head(bundle, run.labels, run.settings),
        Encoder(old).encode(texts),
        Encoder(bundle).encode(texts),
    )
    if served.from_names:
        head = head_of_meanings(run, bundle, run.labels)
    bundle_id = copy_bundle(store, bundle)
    with store.transaction():
        run = store.reset_strategy(store.cancel_phase(store.run()))
        head = replace(relabelled(head, run.labels), round=run.round)  # they may have changed meanwhile
        store.add_head(head, bundle_id)
        store.attendance.replace_stand_ins(stand_in_tensors(head))
        store.save_run(
            woken(run),
            bundle=bundle_id,
            head=head.sha256,
            best=None,
            first_round=run.round,
            extra_rounds=run.round,
            schedule_state=ScheduleState(),
            tuning=None,  # what was found was of the old features
        )
        told = f"Rolled out the bundle {bundle_id[:12]}, and carried the served head over to it."
        store.events.add("rollout", run.round, told, time.time())


def carry_over(head: Head, blank: Head, old_features: np.ndarray, new_features: np.ndarray) -> Head:
    """The head on new features that best repeats `head`'s outputs on some public texts, by ridge regression.

    So devices do not fall back to guessing while the fleet trains again.
    """
    outputs, centre = head.outputs(old_features).astype(np.float64), new_features.mean(axis=0)
    x, count = (new_features - centre).astype(np.float64), len(head.labels)
    matrix = np.linalg.solve(x.T @ x + _RIDGE * len(x) * np.eye(len(centre)), x.T @ outputs)
    fitted = {"weight": matrix[:, :count], "bias": (outputs.mean(axis=0) - centre @ matrix)[:count]}
    if head.rank:
        fitted["basis"] = matrix[:, count:].reshape(len(centre), count, head.rank)
    tensors = {name: value.astype(np.float32) for name, value in fitted.items()}
    return replace(blank, tensors=tensors, prior=head.prior)
