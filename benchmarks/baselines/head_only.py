"""Edgewit's own way, through the simulator, costed as the whole-model baseline is."""

import time
from collections.abc import Sequence

import numpy as np

from edgewit.models.bundle import Bundle
from edgewit.models.encoder import Encoder
from edgewit.models.metrics import Scores
from edgewit.protocol.seeds import generator
from edgewit.protocol.settings import Settings
from edgewit.protocol.tensors import encoded, pack
from edgewit.simulation.data import Data
from edgewit.simulation.experiment import simulate
from edgewit.simulation.fleet import RoundResult
from edgewit.simulation.partitions import Layout
from edgewit.simulation.scoring import MeanScores

from .data import Result


class HeadOnly:
    """Encodes once, past the simulator's cache. Every device is charged for all the training texts."""

    def __init__(self, data: Data, bundle: Bundle) -> None:
        self._data, self._bundle = data, bundle
        encoder, count = Encoder(bundle), int(data.train.rows.max()) + 1  # training texts come first
        started = time.process_time()
        own = encoder.encode(data.texts[:count])
        self._encoding_s = time.process_time() - started
        self._features = np.concatenate([own, encoder.encode(data.texts[count:])])

    def run(self, alphas: Sequence[float], seed: int) -> Result:
        settings, uploads = Settings(automatic="none", seed=seed), []

        def count_bytes(step: RoundResult) -> None:
            like_a_delta = step.state.head.tensors
            uploads.append(len(pack(encoded(like_a_delta, settings.codec, generator("rounding", seed)))))

        started = time.process_time()
        result = simulate(
            self._data,
            self._bundle,
            settings,
            Layout(alphas=tuple(alphas)),
            features=self._features,
            cuda=False,
            on_round=count_bytes,
        )
        training_s = (time.process_time() - started) / result.devices
        return Result(
            _scores(result.test),
            {
                "rounds": result.rounds,
                "best": result.round,
                "without_offsets": _scores(result.shared)._asdict(),
                "uploaded_bytes_a_device": sum(uploads),
                "cpu_s_a_device": self._encoding_s + training_s,
                "of_which_encoding": self._encoding_s,
            },
        )


def _scores(figures: MeanScores | None) -> Scores:
    return Scores(*(getattr(figures, name) for name in Scores._fields))
