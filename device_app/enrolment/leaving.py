"""Leaving a run. The device's own side never waits on the coordinator's."""

from contextlib import closing

from ...protocol.errors import EdgewitError
from ...protocol.messages import Departure, Receipt
from ..client import Client, Refused, Unreachable
from ..status import Left
from ..store import Store
from ..store.facts import Keys, Link, UntoldDeparture
from .identity import has_moved


def leave(store: Store, original: bool) -> Left:
    with store.transaction():
        link = store.fact(Link)
        if link.token:
            store.save(UntoldDeparture(link))
            store.save(link, url="", token="", fingerprint=None)
            store.drop_run_state()
            store.save(Keys())
        link = store.fact(UntoldDeparture).link
    if store.is_alone():
        raise EdgewitError(f"The device in {store.home} has no fleet to leave.")
    if link is None:
        raise EdgewitError(f"The device in {store.home} has already left its run.")
    if has_moved(store) and not original:
        return Left(
            link.url,
            False,
            "The coordinator was not told, because this home is a copy, and the original may still use the "
            "enrolment. If the original is gone, run `edgewit device leave --original`.",
        )
    try:
        with closing(Client(link.url, link.token, store.sent.note, link.fingerprint)) as client:
            client.post("leave", Departure(), Receipt)
        left = Left(link.url, True, f"The coordinator has freed the name {link.name}.")
    except Unreachable as error:
        again = f"It keeps the name {link.name} until `edgewit device leave` reaches it."
        return Left(link.url, False, f"The coordinator was not told. {error} {again}")
    except Refused as error:
        if error.status != 401:
            remedy = f"It shows {link.name} as away, until its operator revokes that device."
            return Left(link.url, False, f"The coordinator was not told. {error} {remedy}")
        left = Left(link.url, True, "The coordinator had already ended the enrolment.")
    store.save(UntoldDeparture())
    return left
