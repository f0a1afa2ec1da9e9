"""The primitives: X25519 agrees on a secret, HKDF makes a key of it, and ChaCha20 masks and seals.

Every key is made for one use, so every nonce is zero.
"""

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from ...protocol.errors import EdgewitError

KEY_BYTES = 32
KEYS_BYTES = 2 * KEY_BYTES
"""A device's public keys: the one for sealing, and then the one for masking."""

SEALED_BYTES = 2 * KEY_BYTES + 16
"""A share of the seed, a share of the masking key, and the tag."""


class SumError(EdgewitError):
    """What one side of a sum was given breaks the protocol."""


class SecretKey:
    def __init__(self, secret: bytes) -> None:
        self._key = X25519PrivateKey.from_private_bytes(secret)
        self.public = self._key.public_key().public_bytes_raw()

    def agree(self, public: bytes) -> bytes:
        try:
            return self._key.exchange(X25519PublicKey.from_public_bytes(public))
        except ValueError:
            raise SumError("a public key is not a usable one") from None

    def pair_mask(self, public: bytes, like: np.ndarray) -> np.ndarray:
        """What this key's device adds for that one's. The other adds the opposite."""
        mask = expand(_derive(self.agree(public), b"edgewit mask"), like)
        return mask if self.public < public else -mask


def expand(seed: bytes, like: np.ndarray) -> np.ndarray:
    """As many words as `like` has, from the seed's stream."""
    stream = Cipher(ChaCha20(seed, bytes(16)), None).encryptor().update(bytes(like.nbytes))
    return np.frombuffer(stream, like.dtype)


def seal(agreed: bytes, address: bytes, shares: bytes) -> bytes:
    """`address` names the sum, the sender and the recipient, so that it opens for no others."""
    return _box(agreed, address).encrypt(bytes(12), shares, None)


def unseal(agreed: bytes, address: bytes, sealed: bytes) -> bytes:
    try:
        return _box(agreed, address).decrypt(bytes(12), sealed, None)
    except InvalidTag:
        raise SumError("a neighbour's shares are damaged, or were sealed for other terms") from None


def pieces(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


def _box(agreed: bytes, address: bytes) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(_derive(agreed, b"edgewit seal" + address))


def _derive(agreed: bytes, use: bytes) -> bytes:
    return HKDF(SHA256(), KEY_BYTES, None, use).derive(agreed)
