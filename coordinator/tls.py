"""The coordinator's certificate. Devices trust a self-made one by its fingerprint."""

import hashlib
import ipaddress
import re
import ssl
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ..protocol.errors import EdgewitError

CERTIFICATE, KEY = "certificate.pem", "key.pem"

_LIFETIME = timedelta(days=3650)


def make_certificate(folder: Path, hosts: Sequence[str]) -> None:
    """Write a self-signed certificate for these host names or addresses, and its key."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    def name_of(host: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}", host):
                raise EdgewitError(
                    f"{host!r} is not a host name or an IP address. Give it with no port."
                ) from None
            return x509.DNSName(host)

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Edgewit coordinator")])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName([name_of(host) for host in hosts]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / KEY).touch(mode=0o600)
    (folder / KEY).write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    (folder / CERTIFICATE).write_bytes(certificate.public_bytes(pem))


def fingerprint(folder: Path) -> str | None:
    """The SHA-256 of the folder's certificate, or None if it has none."""
    if not (folder / CERTIFICATE).exists():
        return None
    first, footer, _ = (
        (folder / CERTIFICATE).read_text(errors="replace").partition(ssl.PEM_FOOTER)
    )  # of a chain
    try:
        return hashlib.sha256(
            ssl.PEM_cert_to_DER_cert(first[first.index(ssl.PEM_HEADER) :] + footer)
        ).hexdigest()
    except ValueError:
        raise EdgewitError(f"{folder / CERTIFICATE} is not a PEM certificate. Replace it.") from None


def server_context(folder: Path) -> ssl.SSLContext | None:
    if not (folder / CERTIFICATE).exists():
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.num_tickets = 0  # devices do not resume sessions, so tickets would only be traffic
    try:
        context.load_cert_chain(folder / CERTIFICATE, folder / KEY, password="")
    except OSError as error:
        raise EdgewitError(
            f"{CERTIFICATE} and {KEY} in {folder} are not a certificate and its unencrypted key ({error})."
        ) from None
    return context
