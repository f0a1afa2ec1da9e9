"""What goes with a masked input: its seeds, sealed to each member of the committee, and its signature.

Seeds are sealed with HPKE (RFC 9180), and signatures are Ed25519's (RFC 8032). Both cover the sum's terms.
"""

import hashlib
import math
import struct
from collections.abc import Sequence
from functools import cached_property

import msgspec
from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from ...protocol.errors import EdgewitError
from ...protocol.messages import COMMITTEE_SIZES, Allowance, Sum, Task
from ..strategies import shaping_settings
from .keyring import KEY_BYTES, Keyring
from .masks import SEED_BYTES, seeds_for, threshold_of

SIGNATURE_BYTES = 64
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)
_SEALING_ADDS = KEY_BYTES + 16

_MAY_CHANGE = ("deadline_s", "patience_s", "min_updates")
"""The settings that can change while a sum is open. No input depends on them."""


class SumError(EdgewitError):
    """What one side of a sum was given breaks the protocol."""


def terms_of(task: Task) -> str:
    """A hash of all that shapes an input. If devices could be told it differently, some would send zeros."""
    assert task.sum
    named = msgspec.structs.asdict(shaping_settings(task.settings))
    values = [task.run, task.round, task.sum.purpose, task.bundle, task.head, task.rival, task.resets]
    values += [task.period, task.check]
    *numbers, surveyed, learned = msgspec.structs.astuple(task.allowance or Allowance())
    values += [task.label_list, task.label_means, *numbers, len(surveyed), *surveyed, len(learned), *learned]
    for name in sorted(named.keys() - _MAY_CHANGE):
        values += [name, named[name]]
    return hashlib.sha256(b"".join(map(_as_bytes, values))).hexdigest()


def _as_bytes(value: str | float | None) -> bytes:
    """The same in any language, and never the start of another value's."""
    if value is None or isinstance(value, str):
        return b"s" + (value or "").encode() + b"\0"
    return b"n" + struct.pack("<d", value)


class Committee:
    """The members of one sum, as anyone who is told of the sum can check them."""

    def __init__(self, told: Sum) -> None:
        self._told, self.members = told, len(told.committee)
        signers = {keys[:KEY_BYTES] for keys in told.committee}
        if self.members not in COMMITTEE_SIZES or len(signers) < self.members:
            raise SumError("its committee is not three or five different devices")
        self.threshold = threshold_of(self.members)
        self._parcel_bytes = SEED_BYTES * math.comb(self.members - 1, self.threshold - 1) + _SEALING_ADDS
        self.seal_bytes = KEY_BYTES + self.members * self._parcel_bytes + SIGNATURE_BYTES

    @cached_property
    def _context(self) -> bytes:
        told = self._told
        values = told.terms, told.number, told.cohort, told.least, *told.shape
        return hashlib.sha256(b"".join([*map(_as_bytes, values), *told.committee])).digest()

    def seal(self, seeds: Sequence[bytes], keyring: Keyring) -> bytes:
        """The sender's signing key, a parcel of seeds for each member, and a signature over those."""
        sender = signed = keyring.public[:KEY_BYTES]
        for member, keys in enumerate(self._told.committee, 1):
            parcel = b"".join(seeds_for(member, self.members, seeds))
            try:
                recipient = X25519PublicKey.from_public_bytes(keys[KEY_BYTES:])
                signed += _SUITE.encrypt(parcel, recipient, self._address(sender, member))
            except ValueError:
                raise SumError("a member's key is not a usable one") from None
        return signed + _sign(keyring, b"edgewit input" + self._context + signed)

    def sender_of(self, seal: bytes) -> bytes:
        """Raises unless that sender made the seal for this very sum."""
        sender, signed, signature = seal[:KEY_BYTES], seal[:-SIGNATURE_BYTES], seal[-SIGNATURE_BYTES:]
        if not _is_signed(sender, signature, b"edgewit input" + self._context + signed):
            raise SumError("an input was not signed for these terms")
        return sender

    def seals_in(self, listed: bytes) -> list[bytes]:
        """Raises unless the list has enough seals for this sum, each from another device."""
        seals = pieces(listed, self.seal_bytes)
        if len(listed) % self.seal_bytes or not self._told.least <= len(seals) <= self._told.room:
            raise SumError(f"its list does not have from {self._told.least} to {self._told.room} inputs")
        if len({self.sender_of(seal) for seal in seals}) < len(seals):
            raise SumError("its list has one device twice")
        return seals

    def seeds_in(self, seal: bytes, member: int, secret: bytes) -> list[bytes]:
        start = KEY_BYTES + (member - 1) * self._parcel_bytes
        key, address = X25519PrivateKey.from_private_bytes(secret), self._address(seal[:KEY_BYTES], member)
        try:
            return pieces(_SUITE.decrypt(seal[start : start + self._parcel_bytes], key, address), SEED_BYTES)
        except (InvalidTag, ValueError):
            raise SumError("the seeds of an input cannot be unsealed") from None

    def sign_list(self, keyring: Keyring) -> bytes:
        return _sign(keyring, self._statement)

    def has_signed(self, member: int, signature: bytes) -> bool:
        return _is_signed(self._told.committee[member - 1][:KEY_BYTES], signature, self._statement)

    @property
    def _statement(self) -> bytes:
        return b"edgewit list" + self._context + _as_bytes(self._told.inputs)

    def _address(self, sender: bytes, member: int) -> bytes:
        return self._context + sender + bytes([member])


def pieces(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


def _sign(keyring: Keyring, message: bytes) -> bytes:
    return Ed25519PrivateKey.from_private_bytes(keyring.signing).sign(message)


def _is_signed(signer: bytes, signature: bytes, message: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(signer).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True
