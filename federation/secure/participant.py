"""A device's side of one sum. It trusts the coordinator with nothing that it can check for itself.

Its secrets are in memory alone, so a device that restarts has dropped out.
"""

import hashlib
import os
import struct
from collections.abc import Sequence

import numpy as np

from ...protocol.messages import Neighbours, Sum, Task
from . import shamir
from .graph import MOST_HOLDERS, holders_for, threshold_for
from .masks import KEY_BYTES, KEYS_BYTES, SEALED_BYTES, SecretKey, SumError, expand, pieces, seal, unseal
from .stages import Keys


def context_of(task: Task) -> bytes:
    """A hash of what all devices of a sum must be told alike, or the others' inputs could be set to zero."""
    assert task.sum
    told, settings = task.sum, task.settings
    names = task.run, told.purpose, task.head, task.rival or "", settings.weighting
    numbers = (
        task.round,
        told.number,
        told.cohort,
        told.least,
        settings.clip_norm,
        settings.dp_noise,
        settings.max_examples,
        settings.learning_rate,
        settings.taste_learning_rate,
        settings.local_epochs,
        settings.batch_size,
    )
    return hashlib.sha256(struct.pack(f"<{len(numbers)}d", *numbers) + " ".join(names).encode()).digest()


class Participant:
    """It takes each of its steps once, and in order. After a `SumError` it takes no more."""

    def __init__(self, floor: int) -> None:
        self._floor, self._seed, self._masking_secret = floor, os.urandom(KEY_BYTES), os.urandom(KEY_BYTES)
        self._sealing, self._masking = SecretKey(os.urandom(KEY_BYTES)), SecretKey(self._masking_secret)
        self._next_step = "share"
        self._context, self._least, self._least_holders = b"", 0, 0
        self._holders: list[bytes] = []
        self._agreed: list[bytes] = []
        self._held: dict[int, bytes] = {}  # by a sender's place: its shares of its seed and of its key
        self.keys = Keys(self._sealing.public + self._masking.public, floor)

    def share(self, told: Sum, context: bytes, neighbours: Neighbours) -> bytes:
        """For each holder, a sealed share of the seed and of the masking key."""
        self._begin("share")
        holders, own = pieces(neighbours.keys, KEYS_BYTES), self.keys.public
        if not self._floor <= told.least <= told.cohort:
            raise SumError(f"it may be opened with {told.least} devices, and the floor is {self._floor}")
        if not holders_for(told.cohort, self._floor) <= len(holders) <= min(told.cohort, MOST_HOLDERS):
            raise SumError(f"{len(holders)} holders do not suit a cohort of {told.cohort}")
        if own not in holders or len(set(pieces(neighbours.keys, KEY_BYTES))) != 2 * len(holders):
            raise SumError("its holders' keys lack the device's own, or have one twice")
        threshold, sees_all = threshold_for(len(holders)), len(holders) == told.cohort
        self._context, self._holders, self._least = context, holders, told.least
        self._least_holders = max(threshold, told.least if sees_all else self._floor)
        self._agreed = [self._sealing.agree(keys[:KEY_BYTES]) for keys in holders]
        shares = shamir.split(self._seed + self._masking_secret, len(holders), threshold)
        self._next_step = "mask"
        parcels = zip(self._agreed, holders, shares, strict=True)
        return b"".join(seal(agreed, context + own + keys, share) for agreed, keys, share in parcels)

    def mask(self, context: bytes, neighbours: Neighbours, words: np.ndarray) -> np.ndarray:
        """`words`, with the device's own mask and one for each neighbour that has shared."""
        self._begin("mask")
        self._check(context, neighbours, neighbours.senders, range(len(self._holders)))
        if len(neighbours.sealed) != SEALED_BYTES * len(neighbours.senders):
            raise SumError("it has not one parcel of shares from each sender")
        masked, own = words + expand(self._seed, words), self.keys.public
        for place, parcel in zip(neighbours.senders, pieces(neighbours.sealed, SEALED_BYTES), strict=True):
            keys = self._holders[place]
            self._held[place] = unseal(self._agreed[place], context + keys + own, parcel)
            if keys != own:
                masked += self._masking.pair_mask(keys[KEY_BYTES:], words)
        self._next_step = "unmask"
        return masked

    def unmask(self, context: bytes, neighbours: Neighbours) -> bytes:
        """For each sender one share: of its seed if it is present, and else of its masking key."""
        self._begin("unmask")
        self._check(context, neighbours, neighbours.present, list(self._held))
        present = set(neighbours.present)
        return b"".join(
            shares[:KEY_BYTES] if place in present else shares[KEY_BYTES:]
            for place, shares in self._held.items()
        )

    def may_mask(self, context: bytes) -> bool:
        """Whether it is worth working out an input."""
        return self._next_step == "mask" and context == self._context

    def _begin(self, step: str) -> None:
        expected, self._next_step = self._next_step, ""
        if step != expected:
            raise SumError(f"the device was asked to {step} out of turn, or for a second time")

    def _check(
        self, context: bytes, neighbours: Neighbours, places: Sequence[int], allowed: Sequence[int]
    ) -> None:
        if context != self._context:
            raise SumError("its terms have changed since the shares were sealed")
        if len(set(places) & set(allowed)) != len(places):
            raise SumError("it names a holder twice, or one that is not there")
        if self._holders.index(self.keys.public) not in places:
            raise SumError("it counts the device itself as gone")
        if len(places) < self._least_holders or neighbours.devices < self._least:
            raise SumError("too few devices are left in it")
