"""A backup is whole or is not made, and it says what it cannot know."""

import shutil

import pytest

from edgewit.coordinator import actions, tls, tokens
from edgewit.coordinator.folder import back_up, copy_bundle, first_head
from edgewit.coordinator.moving import move_to_postgres
from edgewit.coordinator.reports.status import run_status
from edgewit.coordinator.store import STORE, Store
from edgewit.device_app.client import Refused
from edgewit.models.bundle import GRAPH, MANIFEST, TOKENIZER, Bundle
from edgewit.protocol.errors import EdgewitError


def kept(rig):
    return rig.store.bundle_path(rig.run().bundle)


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))


def lose_an_earlier_bundle(rig):
    """The run no longer uses it, but a rollback would."""
    earlier, new = kept(rig), shutil.copytree(rig.bundle.path, rig.root / "new")
    rewrite(new / MANIFEST, lambda data: data + b"\n")
    head, bundle = first_head(rig.bundle, ["a", "b"]), copy_bundle(rig.store, Bundle.open(new))
    rig.store.add_head(head, bundle)
    rig.store.save_run(rig.run(), head=head.sha256, bundle=bundle)
    shutil.rmtree(earlier)


def lose_the_key(rig):
    tls.make_certificate(rig.folder, ["localhost"])
    (rig.folder / tls.KEY).unlink()


HARMS = {
    "cut": (lambda rig: rewrite(kept(rig) / GRAPH, lambda data: data[:-1]), f"{GRAPH} is damaged"),
    "changed": (lambda rig: rewrite(kept(rig) / GRAPH, lambda data: data[::-1]), f"{GRAPH} is damaged"),
    "missing": (lambda rig: (kept(rig) / TOKENIZER).unlink(), f"{TOKENIZER} is missing"),
    "manifest": (
        lambda rig: rewrite(kept(rig) / MANIFEST, lambda data: data + b" "),
        f"{MANIFEST} is damaged",
    ),
    "earlier-bundle": (lose_an_earlier_bundle, "is not a bundle"),
    "head": (lambda rig: rig.store.execute("UPDATE heads SET data = ?", b"other"), "head .* has changed"),
    "key": (lose_the_key, tls.KEY),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_run_with_a_damaged_part_gets_no_backup_and_the_part_is_named(rig, harm):
    spoil, cause = HARMS[harm]
    spoil(rig.create())
    before = set(rig.root.iterdir())
    with pytest.raises(EdgewitError, match=cause):
        back_up(rig.folder, rig.root / "copy")
    assert set(rig.root.iterdir()) == before


def test_a_damaged_bundle_is_not_moved_into_a_database_for_every_host_to_fetch(rig, empty_database):
    spoil, cause = HARMS["cut"]
    spoil(rig.create())
    with pytest.raises(EdgewitError, match=cause):
        move_to_postgres(rig.folder, empty_database)
    shutil.copy(rig.bundle.path / GRAPH, kept(rig))
    move_to_postgres(rig.folder, empty_database)
    assert not (rig.folder / STORE).exists()


@pytest.mark.by_hand
@pytest.mark.both_databases
def test_a_served_backup_has_no_enrolment_token_and_asks_for_revocations_again(rig, caplog):
    [early] = rig.start(rounds=1, evaluate_every=0, min_devices=1).puppets("early")
    back_up(rig.folder, rig.root / "copy")
    assert "backup" not in run_status(rig.store).why and rig.store.tokens.find(tokens.id_of(rig.keys.token))
    actions.revoke_token(rig.store, rig.keys.token)
    rig.halt()
    rig.folder = rig.root / "copy"
    rig.store = rig.enter_context(Store(rig.folder))
    with pytest.raises(Refused, match="revoked"):
        rig.serve().puppets("stranger")
    [event] = rig.store.events.all(("backup",))
    assert "repeat those revocations" in event.text and event.text in caplog.text
    assert run_status(rig.store).why.startswith(event.text)
    assert tokens.authenticate(rig.store, rig.keys.operator_token, "operator")
    assert early.train().status == "accepted" and "backup" not in run_status(rig.store).why
