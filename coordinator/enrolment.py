"""Devices joining a run and leaving it."""

import hmac
import time

from ..protocol.messages import Admission, Enrolment, Receipt
from ..protocol.proofs import nonce_hash, proof_of
from . import tokens
from .errors import Conflict
from .store import Store


def enrol(store: Store, enrolment: Enrolment, enrolment_token: str) -> Admission:
    """Add a device, or give a new token to one that shows that the name is its own."""
    own_hash = nonce_hash(enrolment.nonce)
    with store.transaction():
        run = store.run()
        if run.simulated:
            raise Conflict("This run is a simulation, so devices cannot join it.")
        most = run.settings.max_devices
        device = store.devices.enrol(enrolment.name, own_hash, time.time())
        if device.id > most and store.devices.count_staying(up_to=device.id) > most:
            raise Conflict(f"The run is full, with {most:,} devices (max_devices).")
        proof = proof_of(device.nonce_hash, enrolment.nonce, enrolment_token)
        is_own = hmac.compare_digest(device.nonce_hash, own_hash) or any(
            hmac.compare_digest(proof, offered) for offered in enrolment.proofs
        )
        if device.revoked or not is_own:
            raise Conflict(f"The name {enrolment.name!r} is taken or revoked. Choose another with --name.")
        store.devices.set_nonce(device.id, own_hash)
        store.tokens.delete_of_device(device.id)
        return Admission(tokens.issue(store, "device", device=device.id))


def leave(store: Store, device: int) -> Receipt:
    """Free a device's name and place, and drop its update from the open round."""
    with store.transaction():
        store.devices.note_departure(device)
        store.tokens.delete_of_device(device)
        store.tasks.withdraw(device, "It left the run.")
    return Receipt("accepted")
