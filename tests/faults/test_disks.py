"""Full disks, damaged stores, stores from the future and a device's backup."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import psutil
import pytest

from edgewit.coordinator.reports.status import run_status
from edgewit.coordinator.store import STORE
from edgewit.device_app import Device
from edgewit.device_app.client import Unreachable
from tests.rig import edgewit, rated, until

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it limits a running process")


@pytest.fixture(autouse=True)
def no_bytecode(monkeypatch):
    """Under a limit on file size, Python would leave cut-off bytecode for every later process to trip on."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


@contextmanager
def no_room(child):
    """No file of the child's may grow past a size that leaves room for its log alone."""
    process = psutil.Process(child.pid)
    before = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (4000, before[1]))
    yield
    process.rlimit(psutil.RLIMIT_FSIZE, before)


@pytest.mark.by_hand
@on_linux
def test_a_coordinator_with_a_full_disk_acknowledges_nothing_and_goes_on_when_there_is_room(rig, processes):
    server, rig.url = processes.coordinator(rig.create(rounds=1, evaluate_every=0).folder)
    first, second = rig.puppets("first", "second")
    first.train(0.01)
    task = second.task()
    with no_room(server), pytest.raises(Unreachable, match="cannot use its store just now"):
        second.train(0.03, task=task)
    until(lambda: "The disk is full" in server.output())  # it is logged after the request has its answer
    assert "Traceback" not in server.output() and rig.run().round == 0
    assert run_status(rig.store).why.startswith(f"The disk that holds {rig.folder / STORE} was full")
    assert second.train(0.03, task=task).status == "accepted"
    assert "disk" not in run_status(rig.store).why
    assert rig.head().tensors["bias"] == pytest.approx(0.02)


@pytest.mark.by_hand
@on_linux
def test_an_agent_with_a_full_disk_says_so_and_goes_on_when_there_is_room(rig, processes):
    device = rig.start(rounds=1, evaluate_every=0).device(examples=rated())
    agent = processes.agent(rig.root / "device", "--until-done")
    until(lambda: device.status().state == "ready")
    with no_room(agent):
        [other] = rig.puppets("other")
        until(lambda: "The disk is full" in agent.output())
    other.train()
    assert agent.wait(120) == 0 and "Traceback" not in agent.output()
    assert rig.store.rounds()[0].accepted == 2 and device.status().examples == 120


FILL_AND_FREE = """
mount -t tmpfs -o size=4m disk disk && cp -r device disk/ && cp -r run disk/ || exit
edgewit="$0 -P -m edgewit.cli"
$edgewit coordinator status disk/run
rm -r disk/run
cat /dev/zero > disk/filler 2> /dev/null
$edgewit device feedback "A new joke" funny --home disk/device
$edgewit coordinator backup run disk/copy
rm disk/filler
$edgewit device feedback "Another joke" funny --home disk/device
cp -r disk after
"""


def test_commands_on_a_disk_that_is_really_full_name_the_remedy_and_leave_nothing_half_made(rig):
    (rig.root / "disk").mkdir()
    private = ["unshare", "--map-root-user", "--mount"]
    mount = [*private, "mount", "-t", "tmpfs", "disk", "disk"]
    if not shutil.which("unshare") or subprocess.run(mount, cwd=rig.root).returncode:
        pytest.skip("it needs a private mount namespace")
    rig.start().device(examples=rated(count=20)).close()
    command = [*private, "sh", "-c", FILL_AND_FREE, sys.executable]
    done = subprocess.run(command, cwd=rig.root, capture_output=True, text=True)
    assert done.stdout.startswith(f"The disk that holds disk/run/{STORE} is full, or nearly")
    errors = done.stderr.splitlines()
    assert len(errors) == 2 and all(e.startswith("Error: ") and "Free some space" in e for e in errors), (
        errors
    )
    assert [path.name for path in (rig.root / "after").iterdir()] == ["device"]
    with Device.open(rig.root / "after" / "device") as device:
        assert device.status().examples == 21


def from_the_future(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version=99")


def with_a_bad_page(path):
    """Only the last, so that the store opens and its first queries work."""
    path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096)


def with_a_bad_record(path):
    """SQLite keeps no checksums, so its own check passes."""
    path.write_bytes(path.read_bytes().replace(b'{"id":', b'{"id"!').replace(b'"nonce":', b'"nonce"!'))


HARMS = {
    "newer": (from_the_future, "Upgrade Edgewit"),
    "bad-page": (with_a_bad_page, "Restore a backup"),
    "bad-record": (with_a_bad_record, "Restore a backup"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_store_that_cannot_be_used_is_named_and_left_untouched(rig, harm):
    rig.start().device(examples=rated(count=20)).close()
    rig.close()
    spoil, remedy = HARMS[harm]
    for path, command in (
        (rig.folder / STORE, ("coordinator", "serve", rig.folder, "--port", 0)),
        (rig.root / "device" / "device.sqlite3", ("device", "run", "--home", rig.root / "device")),
    ):
        spoil(path)
        before, done = path.read_bytes(), edgewit(*command)
        [line] = done.stderr.splitlines()
        assert done.returncode == 1 and str(path) in line and remedy in line
        assert path.read_bytes() == before


def test_a_devices_backup_predicts_alike_and_takes_its_place_in_the_run(rig):
    device = rig.start(min_devices=1, rounds=1).device(examples=rated())
    before = device.predict("Senate passes sandwich")
    assert edgewit("device", "backup", rig.root / "copy", "--home", rig.root / "device").returncode == 0
    device.close()
    shutil.rmtree(rig.root / "device")
    restored = rig.enter_context(Device.open(rig.root / "copy"))
    assert restored.predict("Senate passes sandwich") == before and restored.status().examples == 120
    rig.train(restored)
    assert [tuple(row) for row in rig.store.rows("SELECT name, accepted FROM devices")] == [("device", 1)]
