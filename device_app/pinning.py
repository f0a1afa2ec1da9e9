"""Connections that trust one certificate and its renewals. They need no authority, host name or date."""

import hashlib
import ssl
from contextlib import suppress

from urllib3.connection import HTTPSConnection


class OtherCertificate(ssl.SSLError):
    pass


def pinned_to(fingerprint: str) -> type[HTTPSConnection]:
    class Pinned(HTTPSConnection):
        def connect(self) -> None:
            super().connect()
            assert self.sock
            shown = getattr(self.sock, "getpeercert")(binary_form=True)  # noqa: B009
            self.is_verified = hashlib.sha256(shown).hexdigest() == fingerprint or _renews(shown, fingerprint)
            if not self.is_verified:
                raise OtherCertificate

    return Pinned


def _renews(shown: bytes, fingerprint: str) -> bool:
    from cryptography import exceptions, x509
    from cryptography.hazmat.primitives.hashes import SHA256

    from ..protocol.pins import first_certificate

    with suppress(ValueError, x509.DuplicateExtension, x509.InvalidVersion, exceptions.UnsupportedAlgorithm):
        return (
            first_certificate(x509.load_der_x509_certificate(shown)).fingerprint(SHA256()).hex()
            == fingerprint
        )
    return False
