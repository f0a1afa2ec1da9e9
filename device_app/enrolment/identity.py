"""Who a device is to each coordinator, and whether its home is still the one that enrolled."""

import hashlib
import secrets

from ...sensors.system import read_text, sys_folder
from ..store import Store
from ..store.facts import Identity, Link

_NOWHERE = "a copy"
_NONCES_KEPT = 8


def place_of(store: Store) -> str:
    """What a copy does not inherit: the store's file number and, for a cloned card, the board's serial."""
    serial = read_text(sys_folder() / "firmware/devicetree/base/serial-number")
    return hashlib.sha256(f"{store.path.stat().st_ino} {serial}".encode()).hexdigest()[:16]


def has_moved(store: Store) -> bool:
    """Whether this home is a copy of the one that enrolled. A restored backup looks just the same."""
    return store.fact(Link).place not in ("", place_of(store))


def note_place(store: Store) -> None:
    """The first release recorded none."""
    with store.transaction(durable=False):
        link = store.fact(Link)
        if not link.place:
            store.save(link, place=place_of(store))


def note_copy(store: Store) -> None:
    """The coordinator has heard the original too."""
    with store.transaction():
        store.save(store.fact(Link), place=_NOWHERE)


def identity_for(store: Store, url: str) -> Identity:
    """One with a nonce for `url`. It is stored first, so that a lost answer can be asked for again."""
    with store.transaction():
        link, identity = store.fact(Link), store.fact(Identity)
        if not identity.name and link.nonce:  # the first release had one nonce for every coordinator
            identity = Identity(link.name, {link.url or url: link.nonce})
        if not identity.name or (has_moved(store) and link.nonce in identity.nonces.values()):
            identity = Identity(f"device-{secrets.token_hex(3)}")
        # Mistyped addresses must not push out the nonce that is in use.
        nonces = sorted(identity.nonces.items(), key=lambda entry: (entry[0] == url, entry[1] == link.nonce))
        nonces = dict(nonces) | {url: identity.nonces.get(url) or secrets.token_hex(16)}
        identity = Identity(identity.name, dict(list(nonces.items())[-_NONCES_KEPT:]))
        store.save(identity)
    return identity
