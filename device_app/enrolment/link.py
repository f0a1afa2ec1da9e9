"""The way to the coordinator that a device has joined."""

from ...protocol.errors import EdgewitError
from ..client import Client
from ..store import Store, not_joined
from ..store.facts import Link


def check_enrolled(store: Store) -> Link:
    link = store.fact(Link)
    if link.token:
        return link
    if store.bundle() is None:
        raise not_joined(store.home)
    if store.is_alone():
        raise EdgewitError(f"The device in {store.home} has no fleet. `edgewit device join` gives it one.")
    raise EdgewitError(
        f"The device in {store.home} has left its run. It still predicts. "
        "To train again, run `edgewit device join URL --token TOKEN`."
    )


def client_for(store: Store) -> Client:
    """It sends no more bodies once the device has left."""
    link = check_enrolled(store)

    def note_sent(request: str, body: bytes, recipient: str) -> None:
        with store.transaction(durable=False):
            check_enrolled(store)
            store.sent.note(request, body, recipient)

    return Client(link.url, link.token, note_sent, link.fingerprint)
