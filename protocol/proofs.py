"""Showing that a device knows the nonce that it enrolled with, without giving the nonce away."""

import hashlib
import hmac


def nonce_hash(nonce: str) -> str:
    """What a coordinator keeps of a nonce. A fast hash is enough, since nonces are random."""
    return hashlib.sha256(nonce.encode()).hexdigest()


def proof_of(earlier_hash: str, nonce: str, enrolment_token: str) -> str:
    """It holds only beside this nonce and token, so one coordinator cannot replay it to another."""
    message = f"{nonce} {enrolment_token}".encode(errors="replace")
    return hmac.new(earlier_hash.encode(), message, "sha256").hexdigest()
