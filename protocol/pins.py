"""The fingerprint by which devices trust a coordinator's own certificate. It outlasts renewals.

It is the SHA-256 of the first certificate. Each later one has the same key, and holds a copy of the first.
"""

from cryptography import x509

FIRST_CERTIFICATE = x509.ObjectIdentifier("2.25.1769410731")
"""The extension that holds it."""


def first_certificate(certificate: x509.Certificate) -> x509.Certificate:
    """A copy counts only if it has the same key, which a handshake shows the server to hold."""
    for extension in certificate.extensions:
        if extension.oid == FIRST_CERTIFICATE:
            first = x509.load_der_x509_certificate(extension.value.value)
            return first if first.public_key() == certificate.public_key() else certificate
    return certificate
