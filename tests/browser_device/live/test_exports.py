"""An export from a browser or a Python device restores everything in either, and the page says what is so."""

import csv
import io
import json
import time

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from benchmarks.harness.phones import as_table
from edgewit import Device
from edgewit.coordinator import actions
from edgewit.coordinator.fleet import blobs
from edgewit.coordinator.labels import add_labels, rename_label
from tests.rig import Rig, rated, until


def rows_of(data):
    """Without the times, which a browser does not keep."""
    rows = csv.DictReader(io.StringIO(data.decode("utf-8-sig").replace("\u200b", "")))
    return {row["text"]: (row["label"], json.loads(row["edgewit"]) | {"at": 0}) for row in rows}


def export_of(device, path):
    device.export_examples(path)
    return path.read_bytes()


@pytest.mark.parametrize("multi_label", [False, True])
def test_an_export_goes_from_python_through_a_browser_and_back_whole(rig, phones, multi_label):
    rig.start(automatic=None, rounds=2, min_devices=1, multi_label=multi_label)
    first, path = rig.device("first", rated(count=30)), rig.root / "mine.csv"
    rig.train(first)
    add_labels(rig.store, ["later"])
    rig.train(first)
    first.add_labels(["=mine"])
    first.add_labels(["unused"])
    first.feedback("[deleted]", "=mine")
    first.feedback("A correction", "funny")
    if multi_label:
        first.feedback("A rejection", "funny", applies=False)
        first.feedback("No tags at all", [])
    path.write_text("text,label\nNot rated yet,\n")
    with pytest.warns(match="kept for you to rate"):
        first.add_file(path)
    exported = export_of(first, path)
    rows = rows_of(exported)
    assert sum(state.get("spent", 0) > 1 and "periods" in state for _, state in rows.values()) > 20
    assert rows["Not rated yet"][0] == "" and rows["A correction"][1]["rated"] == ["funny"]
    assert any(state.get("unasked") for _, state in rows.values()) == multi_label

    phone = phones().join()
    assert "Added" in phone.add_file(exported)
    assert [each["name"] for each in phone.call("status")["ownLabels"]] == ["=mine", "unused"]
    path.write_bytes(bytes(phone.call("exported")))
    assert rows_of(path.read_bytes()) == rows

    second = rig.device("second")
    assert second.add_file(path, dry_run=True).added > 30 and not second.examples()
    second.add_file(path)
    assert second.labels == first.labels and second.add_file(path).added == 0
    assert rows_of(export_of(second, path)) == rows
    assert second.status().text_privacy.spent == first.status().text_privacy.spent
    assert second.predict("A correction").label == "funny"


def test_an_export_follows_a_rename_and_in_another_run_keeps_other_labels_apart(rig, phones, bundle):
    device, path = rig.start().device(examples=rated(count=20)), rig.root / "mine.json"
    device.add_labels(["mine"])
    device.feedback("My own", "mine")
    device.export_examples(path)
    rename_label(rig.store, "funny", "witty")
    (rig.root / "other").mkdir()
    with Rig(rig.root / "other", bundle) as other:
        other.start(["not_funny", "Mine"])
        for run, expected in (
            (rig, {"not_funny", "witty", "mine"}),
            (other, {"not_funny", "funny", "mine (own)"}),
        ):
            phone, fresh = phones(run.url, token=run.keys.token).join(), run.device("fresh")
            told = phone.add_file(path.read_bytes(), path.name), " ".join(fresh.add_file(path).warnings)
            assert all(("kept apart" in each) == (run is other) for each in told)
            assert {each.label for each in fresh.examples()} == expected
            assert {label for label, _ in rows_of(bytes(phone.call("exported"))).values()} == expected
            phone.page.close()
    with Device.create(bundle.path, home=rig.root / "alone") as alone:
        assert alone.add_file(path).added == 21 and set(alone.labels) == {"not_funny", "funny", "mine"}


def test_an_edited_text_replaces_its_old_wording_and_undo_brings_that_back(rig, phones):
    rig.start()
    phone = phones().join()
    phone.add_file(as_table([("A tpyo", "funny")]))
    phone.page.get_by_role("button", name="Change").click()
    phone.page.fill("#text", "A typo")
    phone.page.get_by_role("button", name="not_funny", exact=True).click()
    expect(phone.page.locator("#saved")).to_contain_text("in place of its old wording")
    assert [(each["text"], each["label"]) for each in phone.call("list", "", 9)["found"]] == [
        ("A typo", "not_funny")
    ]
    phone.page.click("#undo")
    expect(phone.page.locator("#text")).to_have_value("A tpyo")
    assert [(each["text"], each["label"]) for each in phone.call("list", "", 9)["found"]] == [
        ("A tpyo", "funny")
    ]


def test_the_page_forgets_a_refused_name_and_tells_of_a_pause_and_of_leaving(rig, phones):
    rig.start().device("taken")
    phone = phones()
    phone.agree("taken")
    expect(phone.page.locator("#problem")).to_contain_text("taken")
    phone.join("").add_file(as_table(rated(count=5)))
    phone.wait_for_state("Ready")
    actions.pause(rig.store)
    phone.wait_for_state("Run paused")
    actions.resume(rig.store)
    phone.wait_for_state("Ready")
    phone.call("leave")
    phone.wait_for_state("Left the run")


def test_a_browser_that_computes_other_features_sits_out_and_says_why(rig, phones, monkeypatch):
    right = blobs._known_text
    monkeypatch.setattr(
        blobs, "_known_text", lambda path: replace(right(path), features=right(path).features[::-1])
    )
    rig.start(min_devices=1)
    phone = phones().join()
    phone.add_file(as_table(rated(count=20)))
    expect(phone.page.locator("#state-reason")).to_contain_text("computes the model wrongly", timeout=60_000)
    until(lambda: rig.store.devices.statuses(time.time())[0].state == "sitting_out")
    assert phone.call("status")["uploads"] == 0
