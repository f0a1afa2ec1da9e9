"""Joining, joining again, leaving, and homes that were copied."""

import json
import shutil
import subprocess
import sys
import threading

import pytest

from edgewit.coordinator import actions
from edgewit.coordinator.reports.status import all_devices, run_status
from edgewit.demo.links import Relay
from edgewit.device_app import Device, EdgewitError, Participation
from edgewit.device_app.store.facts import Link
from edgewit.device_app.store.outbox import PendingUpload
from edgewit.protocol.messages import Admission, Enrolment
from edgewit.sensors.system import sys_folder
from tests.faults.mock_server import answering
from tests.rig import Rig, edgewit, edgewit_json, rated, until


@pytest.fixture
def other(rig):
    (rig.root / "other").mkdir()
    return rig.enter_context(Rig(rig.root / "other", rig.bundle, by_hand=rig.by_hand))


def rows(rig):
    return {row.name: row for row in all_devices(rig.store)}


def join(rig, home, url=None, **options):
    return rig.enter_context(Device.join(url or rig.url, rig.keys.token, home=home, **rig.consent | options))


def test_leaving_frees_the_name_and_the_place_and_keeps_the_predictions(rig):
    device = rig.start(max_devices=1).device("kitchen", rated())
    before = device.predict("A text")
    left = edgewit_json("device", "leave", "--home", rig.root / "kitchen")
    assert (left["told"], left["coordinator"], rows(rig)["kitchen"].state) == (True, rig.url, "left")
    status = device.status()
    assert (status.state, status.coordinator, status.examples) == ("left", "", 120)
    assert device.predict("A text") == before
    with pytest.raises(EdgewitError, match="has left its run"):
        device.run()
    with pytest.raises(EdgewitError, match="already left"):
        device.leave()
    join(rig, rig.root / "newcomer", name="kitchen")
    assert [row.state for row in rows(rig).values()] == ["enrolled", "left"]
    with pytest.raises(EdgewitError, match="full"):
        join(rig, rig.root / "kitchen", name="hall")


def test_a_running_agent_ends_well_when_its_device_leaves_and_it_can_join_again(rig, processes):
    device = rig.start(min_devices=1, rounds=10_000).device(examples=rated())
    agent = processes.agent(rig.root / "device")
    until(lambda: rig.run().round, 120)
    assert device.leave().told
    assert agent.wait(30) == 0 and "has left its run" in agent.output()
    assert device.status().pending_uploads == 0
    rig.agent(join(rig, rig.root / "device"))
    until(lambda: rows(rig)["device"].accepted, 120)


def test_leaving_does_not_wait_for_the_coordinator_and_can_tell_it_later(rig):
    device = rig.start().device(examples=rated(count=5))
    rig.halt()
    agent = rig.agent(device)
    until(lambda: device.status().state == "retrying")
    left = device.leave()
    assert not left.told and "Cannot reach" in left.note and device.status().state == "left"
    until(lambda: not agent.is_alive(), 10)
    rig.serve()
    assert device.leave().told and rows(rig)["device"].state == "left"


def test_a_revoked_device_cannot_free_its_name_by_leaving(rig):
    device = rig.start().device()
    actions.revoke_device(rig.store, "device")
    assert "already ended" in device.leave().note and rows(rig)["device"].state == "revoked"


@pytest.mark.by_hand
def test_a_second_coordinator_gets_nothing_of_the_first_and_each_request_names_its_recipient(rig, other):
    device = rig.start(min_devices=1, rounds=1).device(examples=rated())
    rig.train(device)
    device._store.outbox.add(PendingUpload("a" * 32, 1, b"a delta for the first"))
    first = device._store.fact(Link)
    other.start(min_devices=1, rounds=2).puppets("taken")
    actions.revoke_device(other.store, "taken")
    relay = other.enter_context(Relay(other.url, record=True))
    with pytest.raises(EdgewitError, match="taken"):
        join(other, rig.root / "device", relay.url, name="taken")
    other.train(join(other, rig.root / "device", relay.url))
    sent = b"".join(block.data for block in relay.traffic if block.direction == "up")
    assert not any(secret.encode() in sent for secret in ("a delta for", "a" * 32, first.nonce, first.token))
    assert device.status().uploads_to == {rig.url: 2, relay.url: 4}
    recipients = [each.recipient for each in device._store.sent.latest() if each.request.startswith("PUT")]
    assert recipients == [relay.url] * 4 + [rig.url] * 2  # each round has a delta and a validation
    assert join(rig, rig.root / "device").status().name == "device" and len(rows(rig)) == 1


@pytest.mark.by_hand
def test_a_device_keeps_its_name_at_a_new_address_and_its_proof_is_no_use_to_others(rig, other):
    device = rig.start().device()
    other.start().puppets("device")
    with pytest.raises(EdgewitError, match="taken"):
        join(other, rig.root / "device")
    seen_by_other = json.loads(device._store.sent.latest()[0].body)
    assert seen_by_other["proofs"]
    [puppet] = rig.puppets("puppet")
    puppet.client._headers["Authorization"] = f"Bearer {rig.keys.token}"
    with pytest.raises(EdgewitError, match="taken"):
        puppet.client.post("enrol", Enrolment(**seen_by_other), Admission)
    relay = rig.enter_context(Relay(rig.url))
    assert join(rig, rig.root / "device", relay.url).status().name == "device" and len(rows(rig)) == 2


def test_joining_or_leaving_on_a_copy_never_evicts_the_original(rig):
    original = rig.start(rounds=1, min_devices=3).device("kitchen", rated())
    for name in ("joins", "leaves"):
        original.back_up(rig.root / name)
    with pytest.raises(EdgewitError, match="is a copy of kitchen"):
        join(rig, rig.root / "joins", name="kitchen")
    with Device.open(rig.root / "leaves") as leaves:
        assert "--original" in leaves.leave().note
    rig.train(original, join(rig, rig.root / "joins"), join(rig, rig.root / "leaves"))
    assert [row.accepted for row in rows(rig).values()] == [1, 1, 1]


def test_a_cloned_card_is_told_by_the_boards_serial_and_a_renamed_folder_is_no_copy(rig):
    serial = sys_folder() / "firmware/devicetree/base/serial-number"
    serial.parent.mkdir(parents=True)
    serial.write_text("1000")
    rig.start().device("kitchen").close()
    home = (rig.root / "kitchen").rename(rig.root / "renamed")
    assert join(rig, home).status().name == "kitchen"
    serial.write_text("2000")
    assert join(rig, home).status().name != "kitchen" and len(rows(rig)) == 2


def test_a_restored_backup_can_leave_for_the_original(rig):
    rig.start().device().back_up(rig.root / "restored")
    with Device.open(rig.root / "restored") as restored:
        assert not restored.leave().told and restored.leave(original=True).told
    assert rows(rig)["device"].state == "left"


@pytest.mark.parametrize("alike", [False, True], ids=["files-copied", "nothing-differs"])
def test_a_copy_that_runs_beside_its_original_is_noticed_and_can_become_its_own(rig, alike):
    original = rig.start(rounds=2).device("kitchen", rated())
    if alike:  # as in a home of the first release, or a whole disk's image
        original._store.save(original._store.fact(Link), place="")
    shutil.copytree(rig.root / "kitchen", rig.root / "copy")
    copy, stop = rig.enter_context(Device.open(rig.root / "copy")), threading.Event()
    rig.callback(stop.set)
    agent = rig.agent(original)
    until(lambda: original.status().state == "ready")
    copys_agent = threading.Thread(target=copy.run, kwargs={"stop": stop})
    copys_agent.start()
    until(lambda: copy.status().state == "copy" and "A copy of this home" in original.status().reason)
    assert "device join" in copy.status().reason and "A copy of its home" in rows(rig)["kitchen"].reason
    stop.set()
    copys_agent.join()
    rig.train(join(rig, rig.root / "copy"))
    until(lambda: not agent.is_alive())
    assert [row.accepted for row in rows(rig).values()] == [2, 2]


def test_joining_another_run_tells_a_program_which_old_examples_would_take_part(rig, other):
    device = rig.start(["Ham", "Spam"]).device(examples=[("One", "Spam"), ("Two", "Spam"), ("Three", "Ham")])
    other.start(["spam", "fine"])
    joined = edgewit_json(
        "device", "join", other.url, "--token", other.keys.token, "--home", rig.root / "device"
    )
    expected = {"coordinator": other.url, "examples": 2, "examples_by_label": {"spam": 2, "fine": 0}}
    assert joined["participation"] == {**expected, "labels": ["spam", "fine"]} and joined["examples"] == 3
    assert device.participation() == Participation(**expected, labels=("spam", "fine"))


def test_labels_are_matched_as_in_files_and_the_others_are_counted(rig, other):
    examples = [("One", "Spam"), ("Two", "Ham"), ("Three", "Ham")]
    device = rig.start(["Ham", "Spam"]).device(examples=examples)
    device.feedback("Four", "Ham")
    other.start(["spam", "fine"])
    done = edgewit("device", "join", other.url, "--token", other.keys.token, "--home", rig.root / "device")
    assert "3 of 4 examples have other labels" in done.stdout
    assert f"the run at {other.url} " in done.stdout and "Its labels are: spam, fine." in done.stdout
    assert "1 of your stored examples would take part (1 spam)" in done.stdout
    assert device.status().examples_by_label == {"spam": 1, "fine": 0, "Ham": 3}
    device.remove("One")
    other.agent(device)
    until(lambda: "Its 3 examples have other labels ('Ham')" in device.status().reason)
    assert rows(other)["device"].reason == "It has no examples with this run's labels."
    assert device.add([("Four", "fine")]).added == 1


@pytest.mark.parametrize("joined_before", [False, True])
def test_a_join_that_is_killed_while_it_downloads_changes_nothing(rig, other, joined_before):
    home, downloading, killed = rig.root / "device", threading.Event(), threading.Event()
    if joined_before:
        rig.start(min_devices=1, rounds=1).device(examples=rated())
    other.start(["a", "b"])

    def stall(request):
        if request.command == "GET":
            downloading.set()
            killed.wait(60)
        request.answer(*request.passed_on(other.port))

    url = rig.enter_context(answering(stall))
    arguments = "device", "join", url, "--token", other.keys.token, "--home", home, "--name", "new"
    with subprocess.Popen([sys.executable, "-P", "-m", "edgewit.cli", *arguments]) as joining:
        assert downloading.wait(60)
        joining.kill()
    killed.set()
    if joined_before:
        with Device.open(home) as device:
            assert (device.status().coordinator, device.status().name) == (rig.url, "device")
            rig.train(device)
    else:
        assert "has not joined" in edgewit("device", "run", "--home", home).stderr
    assert edgewit_json(*arguments)["name"] == "new" and list(rows(other)) == ["new"]


def test_joining_a_finished_run_gives_the_heads_round_and_says_that_nothing_was_trained(rig):
    early = rig.start(min_devices=1, rounds=2, keep_best=False).device("early", rated())
    rig.train(early)
    assert early.status().reason == "" and "trained nothing" not in run_status(rig.store).why
    late = rig.device("late", rated())
    assert (late.status().round, late.status().head_round) == (2, 2)
    done = edgewit("device", "run", "--until-done", "--home", rig.root / "late")
    assert "of round 2" in done.stdout and "examples have trained nothing" in done.stdout
    assert "The examples of the device late have trained nothing." in run_status(rig.store).why
    early.feedback("One more", "funny")
    rig.train(early)
    assert "latest changes to the examples have trained nothing" in early.status().reason
