"""A device on a real disk that is nearly full, full or read-only."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from edgewit.device_app import Device
from tests.rig import rated

PRIVATE = ["unshare", "--map-root-user", "--mount"]
SECRET = "quokka ledger"
FULL, READ_ONLY = "cat /dev/zero > disk/filler 2> /dev/null", "mount -o remount,ro disk"


@pytest.fixture
def on_disk(rig):
    """Runs a script with the home on a small disk of its own. `device` is the command for that home."""
    (rig.root / "disk").mkdir()
    mount = [*PRIVATE, "mount", "-t", "tmpfs", "disk", "disk"]
    if not shutil.which("unshare") or subprocess.run(mount, cwd=rig.root).returncode:
        pytest.skip("it needs a private mount namespace")

    def run(script):
        start = (
            "mount -t tmpfs -o size=20m disk disk && cp -r device disk/ || exit\n"
            'device() { "$0" -P -m edgewit.cli device "$@" --json --home disk/device; }\n'
        )
        command = [*PRIVATE, "sh", "-c", start + script, sys.executable]
        done = subprocess.run(command, cwd=rig.root, capture_output=True, text=True)
        return [json.loads(line) for line in done.stdout.splitlines()], done.stderr.splitlines()

    return run


@pytest.mark.parametrize("trouble", [FULL, READ_ONLY], ids=["full", "read-only"])
@pytest.mark.parametrize("store", ["closed", "left-open", "unmigrated"])
def test_reading_works_and_writing_says_why_it_does_not(rig, on_disk, trouble, store):
    device = rig.start().device(examples=rated(count=20))
    device.feedback("In the log", "funny")
    expected = device.predict("A text").scores
    if store != "left-open":  # as after a power cut, the copy then has a log that holds the newest writes
        device.close()
    if store == "unmigrated":
        with closing(sqlite3.connect(rig.root / "device" / "device.sqlite3")) as old:
            old.executescript(
                "DROP TABLE backlog; DROP INDEX features_by_text; DROP INDEX feedback;"
                "DROP TRIGGER labelled; DROP TABLE accounts;"
                "ALTER TABLE sent DROP COLUMN recipient; PRAGMA user_version=1"
            )
    script = (
        'device predict "A text"; device status; device examples; device backup copy; device forget --yes'
    )
    ([predicted], status, examples, _), [error] = on_disk(f"{trouble}\n{script}")
    assert (predicted["scores"], status["examples"], len(examples)) == (expected, 21, 21)
    assert error.startswith("Error: Nothing was erased.")
    with Device.open(rig.root / "copy") as copy:
        assert copy.predict("A text").scores == expected and copy.add([("More", "funny")]).added == 1


APP = """
import os, subprocess, sys
from edgewit.device_app import Device, EdgewitError

with Device.open("disk/device") as reader, Device.open("disk/device") as writer:
    try:
        writer.feedback("Lost", "funny")
    except EdgewitError as error:
        print(error, file=sys.stderr)
    print(reader.count_examples())
    os.remove("disk/filler")
    writer.feedback("Kept", "not_funny")
    print(reader.count_examples(), int(reader.predict("Kept") == writer.predict("Kept")), sep="\\n")
"""


def test_an_app_that_opened_a_full_disk_writes_and_sees_writes_once_there_is_room(rig, on_disk):
    rig.start().device(examples=rated(count=20)).close()
    (rig.root / "app.py").write_text(APP)
    printed, [error] = on_disk(f'{FULL}\n"$0" -P app.py')
    assert printed == [20, 21, 1] and "Free some space" in error


def test_forget_erases_a_store_that_is_far_larger_than_the_free_space(rig, on_disk):
    device = rig.start().device()
    store, feature_id = device._store, rig.bundle.manifest.feature_id
    store.examples.add([(f"{SECRET} {number}", "funny") for number in range(5000)])
    store.features.save(
        feature_id, [(text, np.ones(384)) for text, _ in store.features.unencoded(feature_id, 5000)]
    )
    device.close()
    assert store.path.stat().st_size > 10**7
    little_room = f"head -c 1m /dev/zero > disk/room; {FULL}; rm disk/room"
    [result], errors = on_disk(f"{little_room}; device forget --yes; cp -r disk/device after")
    assert (result["erased"], errors) == (5000, [])
    left = b"".join(path.read_bytes() for path in (rig.root / "after").glob("device.sqlite3*"))
    assert SECRET.encode() not in left and len(left) < 10**6
