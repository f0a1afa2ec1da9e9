"""The coordinator's certificate. Agents trust a self-made one by its fingerprint, and phones by its root.

The certificate's file has that root after it. Both have one key.
"""

import ipaddress
import re
import ssl
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from ..protocol.errors import EdgewitError
from ..protocol.pins import FIRST_CERTIFICATE, first_certificate
from ..storage.folders import replace_file

CERTIFICATE, KEY = "certificate.pem", "key.pem"

_LIFETIME, _ROOTS_LIFETIME = timedelta(days=800), timedelta(days=30 * 365)
"""Apple's systems trust no server's certificate that lasts over 825 days (its article 103769)."""

_PEM = serialization.Encoding.PEM
_SUBJECT, _ROOT = (x509.Name.from_rfc4514_string(f"CN=Edgewit {name}") for name in ("coordinator", "root"))


def make_certificate(folder: Path, hosts: Sequence[str]) -> None:
    """Write one for these host names or addresses. In place of an earlier one, it keeps the fingerprint."""
    names, chain = [_name_of(host) for host in hosts], _chain(folder)
    if chain and chain[0].subject != _SUBJECT:
        raise EdgewitError(
            f"{folder} has a certificate of another's making. To replace it, first delete {CERTIFICATE}."
        )
    if not chain:
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        replace_file(folder / KEY, ec.generate_private_key(ec.SECP256R1()).private_bytes(_PEM, *plain))
    _issue(folder, names, chain)


def renew_if_due(folder: Path) -> None:
    """Once half of its time has gone, or if a wrong clock made it.

    One with no root is left alone, since copies of it may be trusted.
    """
    chain = _chain(folder)
    if (
        _root_of(chain)
        and not chain[0].not_valid_before_utc
        < datetime.now(UTC)
        < chain[0].not_valid_after_utc - _LIFETIME / 2
    ):
        _issue(folder, _names_in(chain[0]), chain)


def fingerprint(folder: Path) -> str | None:
    """The SHA-256 of the folder's first certificate, or None if it has none."""
    chain = _chain(folder)
    return first_certificate(chain[0]).fingerprint(hashes.SHA256()).hex() if chain else None


def root_certificate(folder: Path) -> bytes | None:
    """For a phone to install."""
    root = _root_of(_chain(folder))
    return root and root.public_bytes(serialization.Encoding.DER)


def server_context(folder: Path) -> ssl.SSLContext | None:
    if not (folder / CERTIFICATE).exists():
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.num_tickets = 0  # devices do not resume sessions, so tickets would only be traffic
    try:
        context.load_cert_chain(folder / CERTIFICATE, folder / KEY, password="")
    except OSError as error:
        raise _unfit(folder, error) from None
    return context


def _issue(folder: Path, names: list[x509.GeneralName], earlier: list[x509.Certificate]) -> None:
    try:
        key = serialization.load_pem_private_key((folder / KEY).read_bytes(), None)
    except (OSError, ValueError, TypeError) as error:
        raise _unfit(folder, error) from None
    if not isinstance(key, ec.EllipticCurvePrivateKey) or (
        earlier and earlier[0].public_key() != key.public_key()
    ):
        raise _unfit(folder, "the key is another's")

    def signed(subject: x509.Name, lifetime: timedelta, *extensions: x509.ExtensionType) -> x509.Certificate:
        start = datetime.now(UTC) - timedelta(days=1)
        made = x509.CertificateBuilder(
            _ROOT, subject, key.public_key(), x509.random_serial_number(), start, start + lifetime
        )
        for each in (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), *extensions):
            made = made.add_extension(each, critical=isinstance(each, x509.BasicConstraints | x509.KeyUsage))
        return made.sign(key, hashes.SHA256())

    root, identifier = _root_of(earlier), x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    if not root or _names_in(earlier[0]) != names:
        usage = x509.KeyUsage(
            False, False, False, False, False, True, False, False, False
        )  # it signs certificates
        root = signed(_ROOT, _ROOTS_LIFETIME, x509.BasicConstraints(True, 0), usage, identifier, _only(names))
    own = [x509.SubjectAlternativeName(names), x509.AuthorityKeyIdentifier(identifier.digest, None, None)]
    for each in earlier[:1]:
        own.append(
            x509.UnrecognizedExtension(
                FIRST_CERTIFICATE, first_certificate(each).public_bytes(serialization.Encoding.DER)
            )
        )
    replace_file(
        folder / CERTIFICATE, signed(_SUBJECT, _LIFETIME, *own).public_bytes(_PEM) + root.public_bytes(_PEM)
    )


def _only(names: Sequence[x509.GeneralName]) -> x509.NameConstraints:
    """A phone that trusts the root does so for no other site. A kind of name with no entry would be free."""
    hosts = [each for each in names if isinstance(each, x509.DNSName)] or [x509.DNSName("invalid")]
    addresses = [each.value for each in names if isinstance(each, x509.IPAddress)] or ["0.0.0.0"]
    networks = [x509.IPAddress(ipaddress.ip_network(each)) for each in addresses]
    below = [f".{each.value}" for each in hosts]  # a permitted name takes in all under it
    barred = [x509.DNSName(name) for name in below if not any(each.value.endswith(name) for each in hosts)]
    return x509.NameConstraints([*hosts, *networks], barred or None)


def _name_of(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}", host):
            raise EdgewitError(
                f"{host!r} is not a host name or an IP address. Give it with no port."
            ) from None
        return x509.DNSName(host)


def _names_in(certificate: x509.Certificate) -> list[x509.GeneralName]:
    return list(certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)


def _chain(folder: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates((folder / CERTIFICATE).read_bytes())
    except FileNotFoundError:
        return []
    except ValueError:
        raise EdgewitError(f"{folder / CERTIFICATE} is not a PEM certificate. Replace it.") from None


def _root_of(chain: Sequence[x509.Certificate]) -> x509.Certificate | None:
    return next((each for each in chain[1:] if each.subject == _ROOT), None)


def _unfit(folder: Path, cause: object) -> EdgewitError:
    return EdgewitError(
        f"{CERTIFICATE} and {KEY} in {folder} are not a certificate and its unencrypted key ({cause})."
    )
