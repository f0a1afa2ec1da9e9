"""Masks that a committee can take off a sum: pseudorandom secret sharing (Cramer, Damgard and Ishai 2005).

A sender draws one seed for each set of members that is one short of the threshold, and gives it to all the
other members. The seeds' streams define a polynomial for each word. Its value at zero is the mask, and its
value at a member's place follows from that member's seeds alone. Polynomials add, so a threshold of members
can give the sum of many senders' masks without giving any one of them.

Words are residues [primes, size]. One prime holds 32-bit numbers, and two hold 64-bit ones.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20

PRIMES = (2**32 - 5, 2**32 - 17)
SEED_BYTES = 32

_SPARE_WORDS = 64
"""About one word of a stream in 250 million is not below its prime, and is passed over."""

Shape = tuple[int, ...]


def threshold_of(members: int) -> int:
    """Over half, so that any two groups of this size have a member in common."""
    return members // 2 + 1


def outsiders(members: int) -> list[tuple[int, ...]]:
    """For each seed, the members who do not get it. Members are numbered from 1."""
    return list(combinations(range(1, members + 1), threshold_of(members) - 1))


def seeds_for(member: int, members: int, seeds: Sequence[bytes]) -> list[bytes]:
    return [seed for seed, without in zip(seeds, outsiders(members), strict=True) if member not in without]


def evaluate(at: int, members: int, senders: Iterable[Sequence[bytes]], shape: Shape) -> np.ndarray:
    """The sum of the senders' polynomials at one point, from the seeds that belong to that point.

    At 0 that is the mask, which takes all of a sender's seeds. At a member's number it is the member's share.
    """
    factors = [math.prod(other - at for other in without) for without in outsiders(members)]
    total = np.zeros(shape, np.int64)
    for seeds in senders:
        for factor, seed in zip(filter(None, factors), seeds, strict=True):
            for row, words in enumerate(total):
                words += factor * stream(seed, row, len(words)).astype(np.int64)
    return residues(total)


def stream(seed: bytes, row: int, size: int) -> np.ndarray:
    """Words that are uniform below the prime of that row. The row is ChaCha20's nonce."""
    cipher = Cipher(ChaCha20(seed, bytes(15) + bytes([row])), None)
    words = np.frombuffer(cipher.encryptor().update(bytes(4 * (size + _SPARE_WORDS))), "<u4")
    return (words if words.max() < PRIMES[row] else words[words < PRIMES[row]])[:size]


def residues(numbers: np.ndarray) -> np.ndarray:
    """Each row of whole numbers, modulo its prime."""
    return (numbers % np.array(PRIMES[: len(numbers)])[:, None]).astype("<u4")


def unmasked(total: np.ndarray, shares: Mapping[int, np.ndarray]) -> np.ndarray:
    """The signed numbers under a `total` of masked words, given a threshold of shares by their members."""
    rows = []
    for row, prime in enumerate(PRIMES[: len(total)]):
        words = total[row].astype(np.uint64)
        for member, share in shares.items():  # Lagrange's interpolation at zero
            weight = math.prod(other * pow(other - member, -1, prime) for other in shares if other != member)
            words = (words + share[row].astype(np.uint64) * (-weight % prime)) % prime
        rows.append(words)
    if len(rows) == 2:  # the Chinese remainder theorem
        first, second = PRIMES
        rows[0] += first * ((rows[1] + 2 * second - rows[0]) % second * pow(first, -1, second) % second)
    modulus = math.prod(PRIMES[: len(rows)])
    return np.where(rows[0] > modulus // 2, rows[0] - modulus, rows[0]).view(np.int64)
