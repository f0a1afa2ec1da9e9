"""Edgewit with no settings: a fleet of one device, with text privacy, and its personal part."""

import sys
from collections import deque
from pathlib import Path

import numpy as np

from benchmarks.peers.fit_timing import Predict, measure
from edgewit.coordinator.folder import starting_head
from edgewit.federation.ledger import Checkpoint
from edgewit.models.bundle import Bundle
from edgewit.models.encoder import Encoder
from edgewit.models.personal.anchors import Source
from edgewit.models.personal.fitting import fit_personal
from edgewit.models.shard import Shard, is_validation
from edgewit.protocol.settings import make_settings
from edgewit.simulation.fleet import SimulatedFleet


def fit(texts: list[str], labels: list[str]) -> Predict:
    bundle, names = Bundle.open(Path(sys.argv[3])), sorted(set(labels))
    encoder, sides = Encoder(bundle), np.array(list(map(is_validation, texts)))
    features, shard = (
        encoder.encode(texts),
        Shard("one", np.arange(len(texts)), np.searchsorted(names, labels), sides),
    )
    fleet = SimulatedFleet(features, [shard], make_settings({"min_devices": 1}))
    [last] = deque(fleet.run(Checkpoint(0, starting_head(bundle, tuple(names), fleet.settings))), maxlen=1)
    head, source = (
        last.best or last.state.head,
        Source(features.__getitem__, lambda rows: [texts[row] for row in rows]),
    )
    personal = fit_personal(head, shard, source, last.label_means)

    def predict(new: list[str]) -> list[str]:
        found = np.array([encoder.encode_one(text) for text in new])
        return [
            names[best] for best in personal.probabilities(head.outputs(found), found, new).argmax(axis=1)
        ]

    return predict


if __name__ == "__main__":
    measure(fit)
