"""Tokens, each with one role. The store holds only a hash of each secret."""

import hashlib
import hmac
import secrets
import time
from typing import NamedTuple

from ..protocol.errors import EdgewitError
from .store import Store
from .store.tokens import Role, StoredToken

DAY_S = 86_400
LIFETIME_S: dict[Role, float] = {"enrol": 7 * DAY_S, "device": 180 * DAY_S, "operator": 365 * DAY_S}

_REMEDY: dict[Role, str] = {
    "enrol": "Ask the operator for a new enrolment token.",
    "device": "To join again, ask the operator for an enrolment token; your examples stay.",
    "operator": "Make a new one with `edgewit coordinator token DIR --role operator`.",
}


class NotSignedIn(EdgewitError):
    """The token is missing, unknown, revoked or out of date."""


class Lapsed(NotSignedIn):
    """A device's token is out of date. Its agent keeps trying, since it may be the clock that is wrong."""


class WrongRole(EdgewitError):
    """The token is good, but not for this."""


class Holder(NamedTuple):
    """Whoever showed a good token. `device` is set for a device's."""

    token_id: str
    device: int | None
    expires_at: float


def digest(secret: str) -> str:
    # A fast hash is enough: secrets are random, so there is no dictionary to try.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue(
    store: Store,
    role: Role,
    lifetime_s: float | None = None,
    device: int | None = None,
    name: str | None = None,
) -> str:
    token_id, secret = secrets.token_hex(6), secrets.token_hex(20)
    now = time.time()
    expires_at = now + (lifetime_s or LIFETIME_S[role])
    store.tokens.add(StoredToken(token_id, role, digest(secret), expires_at, device, name, now))
    return f"ew_{token_id}_{secret}"


def standing_enrolment(store: Store, operators: str, name: str) -> str:
    """An enrolment token that is the same for this operator's token for as long as it works.

    Its secret follows from that token and its own id, so it can be shown again although it is not stored.
    """

    def secret_of(token_id: str) -> str:
        return hmac.new(operators.encode(), token_id.encode(), "sha256").hexdigest()[:40]

    with store.transaction():
        now = time.time()
        for each in store.tokens.working(now + DAY_S):
            stored = store.tokens.find(each.id) if each.name == name else None
            if stored and stored.secret_hash == digest(secret_of(each.id)):
                return f"ew_{each.id}_{secret_of(each.id)}"
        token_id, expires_at = secrets.token_hex(6), now + LIFETIME_S["enrol"]
        store.tokens.add(
            StoredToken(token_id, "enrol", digest(secret_of(token_id)), expires_at, None, name, now)
        )
    return f"ew_{token_id}_{secret_of(token_id)}"


def id_of(token: str) -> str:
    """The public part of a token, which names it in lists. An id is its own."""
    return token.removeprefix("ew_").partition("_")[0]


def authenticate(store: Store, token: str, role: Role) -> Holder:
    stored = store.tokens.find(id_of(token) if token.isascii() else "")
    matches = hmac.compare_digest(digest(token.rpartition("_")[2]), stored.secret_hash if stored else "")
    if stored is None or not matches:
        raise NotSignedIn(f"The token is missing, mistyped or revoked. {_REMEDY[role]}")
    if stored.expires_at < time.time():
        if stored.role == role == "device":
            raise Lapsed(
                f"The token has expired, if today is {time.strftime('%Y-%m-%d', time.gmtime(time.time()))}. "
                f"If not, it works again once the coordinator's clock is put right. {_REMEDY[role]}"
            )
        raise NotSignedIn(f"The token has expired. {_REMEDY[role]}")
    if stored.role != role:
        raise WrongRole(f"That token has the role {stored.role}, and this needs the role {role}.")
    return Holder(stored.id, stored.device, stored.expires_at)


def renew(store: Store, holder: Holder) -> None:
    """A device's token lapses only when it goes unused."""
    fresh = time.time() + LIFETIME_S["device"]
    if abs(holder.expires_at - fresh) > DAY_S:  # a clock that was ahead has made it last too long
        store.tokens.extend(holder.token_id, fresh)
