"""Joining a run: enrol, then fetch the bundle and the head to predict with."""

import secrets
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import msgspec

from ..protocol.errors import EdgewitError
from ..protocol.messages import Admission, CheckIn, Enrolment, Name, Orders, Token
from ..storage.folders import sole_use
from .client import Client, Unreachable, Untrusted, checked_fingerprint, checked_url
from .downloads import drop_other_bundles, fetch_bundle, fetch_head, fetch_label_means
from .hardware import describe_hardware
from .label_means import save_fleet_means
from .model import Model
from .store import Store
from .store.facts import Link

_PAUSES_S = (0.25, 0.5, 1, 2)
_Result = TypeVar("_Result")


def join(
    home: Path, url: str, token: str, name: str | None, fingerprint: str | None, allow_http: bool
) -> None:
    url = checked_url(url, allow_http)
    fingerprint = fingerprint and checked_fingerprint(fingerprint, url)
    token = _checked(token, Token, "That is not a token. Copy the whole of it; it starts with ew_.")
    if name is not None:
        name = _checked(name, Name, "A device's name is 1 to 64 printable characters.")
    with Store(home, create=True) as store, sole_use(home, "agent"):
        if not store.fact(Link).nonce:
            store.save(Link(nonce=secrets.token_hex(16), name=f"device-{secrets.token_hex(3)}"))
        link = store.fact(Link)
        name = name or link.name
        with closing(Client(url, token, store.note_sent, fingerprint)) as client:
            admission = _patiently(lambda: client.post("enrol", Enrolment(name, link.nonce), Admission))
        with store.transaction():
            store.save(link, name=name, url=url, token=admission.token, fingerprint=fingerprint)
        with closing(Client(url, admission.token, store.note_sent, fingerprint)) as client:
            _patiently(lambda: _fetch_model(store, client))


def _fetch_model(store: Store, client: Client) -> None:
    orders = client.post("check-in", CheckIn("enrolled", hardware=describe_hardware()), Orders)
    folder = store.bundle_path(orders.bundle)
    head = fetch_head(client, orders.head, fetch_bundle(client, orders.bundle, folder))
    model = Model(store)
    model.encoder(orders.bundle)  # so that a bundle that does not run never replaces one that does
    means = fetch_label_means(client, orders.label_means, head)
    with store.transaction():
        model.install(orders.bundle, head)
        save_fleet_means(store, means, head)
    drop_other_bundles(folder)


def _checked(value: str, kind: object, problem: str) -> str:
    try:
        return msgspec.convert(value.strip(), kind)
    except (msgspec.ValidationError, UnicodeError):
        raise EdgewitError(problem) from None


def _patiently(attempt: Callable[[], _Result]) -> _Result:
    """Ride out a hiccup, but not for long: someone is waiting at the keyboard."""
    for pause_s in _PAUSES_S:
        try:
            return attempt()
        except Untrusted:
            raise
        except Unreachable:
            time.sleep(pause_s)
    try:
        return attempt()
    except Unreachable as error:
        raise EdgewitError(
            f"{error} Check the address, whether it is http or https, and that the coordinator is serving."
        ) from None
