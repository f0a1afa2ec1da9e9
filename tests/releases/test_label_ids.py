"""What the releases stored has no ids for its labels. It gets them, whatever changed while it was off."""

import pytest

from benchmarks.harness.phones import PHONE, Phone, chromium, chromium_program
from benchmarks.harness.releases import ROOT, wait_for
from edgewit.coordinator.join_link import join_link
from edgewit.coordinator.store import Store
from tests.releases.gateway import Gateway
from tests.releases.history import since

TAUGHT = ("not_funny", "funny", "B", "C")
AT_LAST = ["B", "droll", "not_funny", "A", "C"]
FOLLOWED = {"was not_funny": "B", "was funny": "droll", "was B": "not_funny", "was C": "C"}


def change_labels(code, run, *arguments):
    code.edgewit("coordinator", "labels", arguments[0], run.folder, *arguments[1:])


def swap(code, run, one, other):
    for old, new in ((one, "spare"), (other, one), ("spare", other)):
        change_labels(code, run, "rename", old, new)


def paused_run(release, folder, bundle):
    run = release.init(folder, bundle)
    release.edgewit("coordinator", "pause", run.folder)
    return run


def restore_and_change(release, today, backup):
    """The backup lacks C. One rename comes before the upgrade, and the rest after it."""
    change_labels(release, backup, "rename", "funny", "droll")
    swap(today, backup, "not_funny", "B")
    change_labels(today, backup, "add", "A", "C")


def labels_by_text(code, home):
    return {each["text"]: each["label"] for each in code.json("device", "examples", "--home", home)}


def hear(code, home, labels):
    def has_heard():
        return list(code.json("device", "status", "--home", home)["offsets"]) == labels

    with code.agent(home) as agent:
        wait_for(has_heard, agent)


def test_a_stored_run_gets_the_ids_of_the_same_init_and_keeps_its_head(release, today, old_bundle, tmp_path):
    stored, new = release.init(tmp_path / "stored", old_bundle), today.init(tmp_path / "new", old_bundle)
    head = release.json("coordinator", "status", stored.folder)["served_sha256"]
    with Store(stored.folder) as one, Store(new.folder) as other:
        assert one.run().label_list.labels == other.run().label_list.labels
        assert one.run().served == one.head(head).sha256 == head


def test_a_device_follows_labels_that_were_swapped_after_the_upgrade(release, today, old_bundle, tmp_path):
    run, home = paused_run(release, tmp_path / "run", old_bundle), tmp_path / "device"
    with Gateway() as gateway:
        with gateway.serve(release, run):
            release.join(home, gateway.url, run.token, [(f"was {label}", label) for label in TAUGHT[:2]])
        swap(today, run, "not_funny", "funny")
        with gateway.serve(today, run):
            hear(today, home, ["funny", "not_funny"])
    assert labels_by_text(today, home) == {"was not_funny": "funny", "was funny": "not_funny"}


@since("4d24800")
def test_devices_that_were_off_or_had_left_follow_a_restored_run(release, today, old_bundle, tmp_path):
    run, off, left = paused_run(release, tmp_path / "run", old_bundle), tmp_path / "off", tmp_path / "left"
    change_labels(release, run, "add", "B")
    with Gateway() as gateway:
        with gateway.serve(release, run):
            release.join(off, gateway.url, run.token, [])
            release.edgewit("coordinator", "backup", run.folder, tmp_path / "backup")
            change_labels(release, run, "add", "C")
            hear(release, off, list(TAUGHT))
            release.join(left, gateway.url, run.token, [])
            for home in (off, left):
                release.add(home, [(f"was {label}", label) for label in TAUGHT])
            release.edgewit("device", "leave", "--home", left)
        backup = run._replace(folder=tmp_path / "backup")
        restore_and_change(release, today, backup)
        with gateway.serve(today, backup) as coordinator:
            hear(today, off, AT_LAST)
            today.join(left, gateway.url, coordinator.post("tokens", role="enrol")["token"], [])
    assert labels_by_text(today, off) == labels_by_text(today, left) == FOLLOWED


@since("4d24800")
def test_a_browser_that_was_closed_follows_a_restored_run(release, today, old_bundle, tmp_path):
    if not (chromium_program() and (ROOT / "node_modules").is_dir()):
        pytest.skip("This needs Chromium on PATH, and the libraries that `npm install` fetches")
    release.json("data", "fetch", "browser-runtime", "--from", ROOT / "node_modules")
    run = paused_run(release, tmp_path / "run", old_bundle)
    change_labels(release, run, "add", "B")
    with Gateway() as gateway, chromium() as browser:
        context = browser.new_context(**PHONE)
        with gateway.serve(release, run):
            phone = Phone(context, join_link(gateway.url, run.token)).join("ann")
            release.edgewit("coordinator", "backup", run.folder, tmp_path / "backup")
            change_labels(release, run, "add", "C")
            wait_for(lambda: phone.call("status")["labels"] == list(TAUGHT))
            for label in TAUGHT:
                phone.call("rate", f"was {label}", label)
            phone.page.close()
        backup = run._replace(folder=tmp_path / "backup")
        restore_and_change(release, today, backup)
        today.json("data", "fetch", "browser-runtime", "--from", ROOT / "node_modules")
        with gateway.serve(today, backup):
            phone = Phone(context, f"{gateway.url}/join/")
            wait_for(lambda: phone.call("status")["labels"] == AT_LAST)
            assert {each["text"]: each["label"] for each in phone.call("list", "", 10)["found"]} == FOLLOWED
            assert phone.predict("was B") == "not_funny"
