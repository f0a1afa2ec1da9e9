"""A head's results on a device's held-out examples, alone and with a personal part fitted to the rest.

Every device does this in every round, so that personal part has a smaller budget than the one that predicts.
"""

from typing import NamedTuple

import numpy as np

from ...protocol.messages import Metrics
from ..metrics import cross_entropy, score
from ..shard import Shard
from .correction import as_logits
from .fitting import FitSize, Sample, fit_to_sample, in_blocks, prepare
from .kernel import Read, evenly
from .part import split, with_taste

QUICK = FitSize(examples=512, anchors=128)

_KEPT_BYTES = 128 * 2**20


class PreparedValidation(NamedTuple):
    """The part of a validation that does not depend on the head, and so can be kept between rounds.

    `places` in the shard are the sample's and then the held-out ones, which have these `labels`, and these
    `cosines` to the sample's anchors.
    """

    places: np.ndarray
    sample: Sample
    labels: np.ndarray
    cosines: np.ndarray

    @classmethod
    def of(cls, shard: Shard, read: Read) -> "PreparedValidation":
        """For a shard that holds some examples out."""
        held, rest = np.flatnonzero(shard.held_out), np.flatnonzero(~shard.held_out)
        rest = rest[evenly(len(rest), QUICK.examples)]
        sample, anchors = prepare(shard[rest], read, np.ones(len(rest)), QUICK.anchors)
        cosines = in_blocks(anchors.cosines, read, shard.rows[held])
        return cls(np.concatenate([rest, held]), sample, shard.labels[held], cosines)

    @property
    def bytes(self) -> int:
        kernel = self.sample.kernel
        return kernel.basis.nbytes + kernel.to_anchors.nbytes + self.cosines.nbytes

    def metrics(self, outputs: np.ndarray, rival_outputs: np.ndarray | None, rank: int) -> Metrics:
        """From the heads' outputs for the examples at `places`."""
        size, labels = len(self.sample.shard), self.labels
        personal = shared = split(outputs[size:], rank)[0]
        if fit := fit_to_sample(self.sample, outputs[:size], rank):
            logits = with_taste(outputs[size:], fit.taste)
            personal = as_logits(fit.correction.apply(logits, self.cosines, fit.offsets))
        rival = None if rival_outputs is None else split(rival_outputs[size:], rank)[0]
        return Metrics(
            examples=len(labels),
            loss=cross_entropy(shared, labels),
            f1=score(shared, labels).macro_f1,
            personal_loss=cross_entropy(personal, labels),
            personal_f1=score(personal, labels).macro_f1,
            rival_loss=None if rival is None else cross_entropy(rival, labels),
        )


class Validations:
    """Validates many devices whose examples never change, and keeps what it can from round to round."""

    def __init__(self, read: Read) -> None:
        self._read, self._room = read, _KEPT_BYTES
        self._kept: dict[str, PreparedValidation] = {}

    def metrics(
        self, shard: Shard, outputs: np.ndarray, rival_outputs: np.ndarray | None, rank: int
    ) -> Metrics | None:
        """From the heads' outputs for all of a device's examples."""
        if not shard.held_out.any():
            return None
        validation = self._kept.get(shard.device)
        if validation is None:
            validation = PreparedValidation.of(shard, self._read)
            if validation.bytes <= self._room:
                self._kept[shard.device] = validation
                self._room -= validation.bytes
        places = validation.places
        return validation.metrics(
            outputs[places], None if rival_outputs is None else rival_outputs[places], rank
        )
