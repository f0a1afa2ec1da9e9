"""A device's keys for sums. They are stored on the device, so the fields' names are fixed."""

import os

import msgspec
from msgspec.structs import replace

KEY_BYTES = 32


class Keyring(msgspec.Struct, frozen=True):
    """An Ed25519 key for `signing`, and the X25519 keys that seeds are `sealing` to, from the newest.

    `public` is the signing key's public half, and then the newest sealing key's. As a member of a committee
    it has last signed the list of inputs `signed_list`, in the sum with the number `signed_number`.
    """

    signing: bytes = b""
    sealing: tuple[bytes, ...] = ()
    public: bytes = b""
    signed_number: int = 0
    signed_list: str = ""

    @classmethod
    def new(cls, signing: bytes = b"") -> "Keyring":
        """One that has signed nothing, and can unseal nothing from before."""
        return cls(signing or os.urandom(KEY_BYTES)).rotated()

    def rotated(self) -> "Keyring":
        """With a new sealing key. The one before stays, since a sum may have begun with it."""
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        secret = os.urandom(KEY_BYTES)
        signer = Ed25519PrivateKey.from_private_bytes(self.signing).public_key().public_bytes_raw()
        return replace(self, sealing=(secret, *self.sealing[:1]), public=signer + _sealing_public(secret))

    def secret_for(self, public: bytes) -> bytes | None:
        """The sealing key that belongs to these public keys, if they are the device's and it still has it."""
        signer = self.public[:KEY_BYTES]
        return next((secret for secret in self.sealing if signer + _sealing_public(secret) == public), None)


def _sealing_public(secret: bytes) -> bytes:
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()
