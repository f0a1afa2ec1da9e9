"""A browser's store, as a release's page left it when it was closed with an upload still to send."""

import csv
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.harness.phones import Phone, as_table, chromium_program, lasting_profile
from benchmarks.harness.releases import ROOT, wait_for
from tests.releases.gateway import Gateway
from tests.releases.history import since
from tests.releases.runs import heads_by_round
from tests.rig import rated

CORRECTED = next(text for text, label in rated() if label == "not_funny")
KEPT = ("name", "isEnrolled", "labels", "bundle", "examples", "toRate", "limits", "uploads")


def code_of(phone):
    return phone.page.evaluate("document.scripts[0].src")


def look_at(phone):
    phone.view("Examples")
    with phone.page.expect_download() as download:
        phone.page.get_by_role("button", name="Export").click()
    status = phone.call("status")
    return {
        "exported": [
            row[:2] for row in csv.reader(Path(download.value.path()).read_text("utf-8").splitlines())
        ],
        "status": {key: status[key] for key in KEPT},
        "corrected": phone.predict(CORRECTED),
    }


@since("4d24800")
def test_todays_page_has_all_that_it_stored_and_keeps_back_its_upload_which_has_no_noise(
    release, today, old_bundle, tmp_path
):
    if not (chromium_program() and (ROOT / "node_modules").is_dir()):
        pytest.skip("This needs Chromium on PATH, and the libraries that `npm install` fetches")
    run = release.init(tmp_path / "run", old_bundle, rounds=1, min_devices=1, deadline_s=600)
    waiting = run._replace(folder=tmp_path / "waiting")
    with Gateway() as gateway:
        release.json("data", "fetch", "browser-runtime", "--from", ROOT / "node_modules")
        with gateway.serve(release, run) as coordinator:
            gateway.hold(lambda task: task["kind"] == "train")
            with lasting_profile(tmp_path / "profile") as browser:
                phone = Phone(browser, f"{gateway.url}/join/#token={run.token}").join("ann")
                phone.add_file(as_table(rated(count=60)))
                wait_for(lambda: gateway.held, coordinator.process)
                phone.add_file(as_table(rated(count=80)))  # so that training again would give another upload
                phone.call("rate", CORRECTED, "funny")
                phone.call("addPasted", "A text to rate")
                phone.call("limit", {"dailyMinutes": 30})
                left, old_code = look_at(phone), code_of(phone)
            release.json("coordinator", "backup", run.folder, waiting.folder)
            gateway.hold(None)
            heads = wait_for(lambda: heads_by_round(coordinator), coordinator.process)

        today.json("data", "fetch", "browser-runtime", "--from", ROOT / "node_modules")
        with gateway.serve(today, waiting) as coordinator, lasting_profile(tmp_path / "profile") as browser:
            phone = Phone(browser, f"{gateway.url}/join/")
            # The page that the browser has kept opens instead, if the coordinator is slow to answer.
            wait_for(lambda: code_of(phone) != old_code or not phone.page.reload(), coordinator.process)
            wait_for(lambda: coordinator.get("status")["done"], coordinator.process)
            assert len(heads_by_round(coordinator)) == 1 and heads_by_round(coordinator) != heads
            [record] = coordinator.get("devices")["items"]
            phone.wait_until_fitted(coordinator.get("status")["served_sha256"], 80)
            found = look_at(phone)
            expect(phone.page.locator("#problem")).to_be_empty()

    assert (left["status"]["examples"], left["status"]["toRate"], left["status"]["uploads"]) == (80, 1, 0)
    assert left["corrected"] == "funny" and [CORRECTED, "funny"] in left["exported"]
    [unrated] = [row for row in found["exported"] if not row[1]]  # which the release's export left out
    found["exported"].remove(unrated)
    assert found == {**left, "status": {**left["status"], "uploads": 3}}  # a survey, a round and its scores
    assert (record["name"], record["accepted"], phone.faults) == ("ann", 1, [])
