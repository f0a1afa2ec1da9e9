"""Randomness that follows from the run's seed, the round and a device's name, never from timing."""

import hashlib

import numpy as np


def stable_hash(*parts: object) -> int:
    """64 bits that are the same in every process and on every machine."""
    text = "\x1f".join(map(str, parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big")


def generator(purpose: str, seed: int, round: int = 0, device: str = "") -> np.random.Generator:
    """A stream of its own for each purpose, so that using one never shifts another."""
    return np.random.Generator(np.random.PCG64(stable_hash(purpose, seed, round, device)))
