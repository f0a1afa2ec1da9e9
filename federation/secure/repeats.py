"""Examples that go into a sum again, for the same head or survey, are drawn afresh.

Else the other devices' inputs would be as before, and two sums would differ by exactly one device's news.
"""

import hashlib

import numpy as np

from ...models.head import Head
from ...models.shard import Shard
from ...protocol.settings import Settings


def is_repeat(head: Head, round: int, settings: Settings) -> bool:
    """Whether the run has gone back to this head, as after a rest or a rollback. Noise hides as much."""
    return (
        settings.secure_aggregation and not (settings.dp_noise or settings.text_mu) and head.round < round - 1
    )


def drawn_for(head: Head, round: int, settings: Settings, shard: Shard, secret: str) -> Shard:
    """The examples to train on. Only the holder of the device's `secret` could draw the same again."""
    if not is_repeat(head, round, settings):
        return shard
    seed = hashlib.sha256(f"{secret} {round}".encode()).digest()
    return redrawn(shard, np.random.default_rng(list(seed)))


def redrawn(shard: Shard, random: np.random.Generator) -> Shard:
    """A Poisson bootstrap, in which each example is there about once on average. None is empty."""
    places = np.repeat(np.arange(len(shard)), random.poisson(1, len(shard)))
    return shard[places] if len(places) else shard
