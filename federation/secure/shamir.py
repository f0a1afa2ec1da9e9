"""Shamir's secret sharing (1979), a byte at a time, in the field GF(256) that AES uses."""

import os
from collections.abc import Sequence

import numpy as np

MOST_SHARES = 255


def _powers_of_three() -> np.ndarray:
    """Three generates all of the field but zero."""
    powers = [1]
    for _ in range(254):
        last = powers[-1]
        powers.append(last ^ (last << 1) ^ (0x11B if last & 0x80 else 0))
    return np.array(powers)


_POWERS = _powers_of_three()
_LOGS = np.concatenate([[0], np.argsort(_POWERS)])
_PRODUCTS = np.pad(_POWERS[(_LOGS[1:, None] + _LOGS[1:]) % 255], (1, 0)).astype(np.uint8)


def split(secret: bytes, count: int, threshold: int) -> list[bytes]:
    """The shares at the points 1 to `count`. Any `threshold` of them give the secret, and fewer nothing."""
    if not 1 <= threshold <= count <= MOST_SHARES:
        raise ValueError(f"A secret cannot be split among {count} with a threshold of {threshold}.")
    coefficients = np.frombuffer(os.urandom((threshold - 1) * len(secret)) + secret, np.uint8)
    points, shares = np.arange(1, count + 1)[:, None], np.zeros((count, len(secret)), np.uint8)
    for coefficient in coefficients.reshape(threshold, -1):  # Horner's rule
        shares = _PRODUCTS[shares, points] ^ coefficient
    return [share.tobytes() for share in shares]


def combine(points: Sequence[int], shares: Sequence[bytes]) -> bytes:
    """The secret, by Lagrange's formula. Too few shares give a wrong one, so the caller must count them."""
    at = np.array(points)
    gaps = at[:, None] ^ at
    np.fill_diagonal(gaps, at)
    weights = _POWERS[(_LOGS[at].sum() - _LOGS[gaps].sum(axis=1)) % 255]
    values = np.frombuffer(b"".join(shares), np.uint8).reshape(len(at), -1)
    return np.bitwise_xor.reduce(_PRODUCTS[values, weights[:, None]]).tobytes()
