import json
import re

import pytest
from playwright.sync_api import expect

from edgewit.device_app.owner_page.candidates import MAX_CANDIDATES
from edgewit.device_app.store import Store
from edgewit.models.encoder import Encoder
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.tensors import unpack
from tests.browser import PHONE, browsing, overflows
from tests.device_app.owner import HOSTILE, SCRIPT, TEXTS, Api, offered, page_of
from tests.rig import rated, until


@pytest.fixture
def trained(rig):
    device = rig.start(rounds=2, min_devices=1).device(SCRIPT, rated(count=30))
    rig.train(device)
    return device


def test_only_the_owners_own_page_with_this_launchs_key_is_answered(rig):
    device = rig.start().device()
    rating = {"text": "A cat", "label": "funny"}
    with page_of(device) as (_, earlier), page_of(device) as (_, api):
        assert api.url.startswith("http://127.0.0.1:")
        for headers, status in [
            ({"Authorization": ""}, 401),
            ({"Authorization": "Bearer é"}, 401),
            ({"Authorization": f"Bearer {earlier.key}"}, 401),
            ({"Host": "rebound.example"}, 403),
            ({"Host": "127.0.0.1.rebound.example"}, 403),
            ({"Host": "["}, 403),
            ({"Origin": earlier.url}, 403),
            ({"Origin": "null"}, 403),
            ({"Sec-Fetch-Site": "cross-site"}, 403),
            ({"Sec-Fetch-Site": "same-site"}, 403),
        ]:
            assert api("/api/ratings", rating, **headers).status == status, headers
            assert api("/api/sent", **headers).status == status, headers
        assert api.key.encode() not in api("/", Authorization="").data
        assert device.status().examples == 0
        assert api("/api/ratings", rating, Origin=api.url).status == 200
        assert device.status().examples == 1


def test_a_bad_rating_is_explained_and_stores_nothing(rig):
    device = rig.start().device()
    with page_of(device) as (_, api):
        for text, label, status, words in [
            (" ", "funny", 400, "empty"),
            ("A cat", "hilarious", 400, "Use one of"),
            ("a" * 100_001, "funny", 400, "Shorten"),
            ("a" * 1_300_000, "funny", 413, "cap"),
        ]:
            response = api("/api/ratings", {"text": text, "label": label})
            assert (response.status, words in response.json()["error"]) == (status, True)
    assert device.status().examples == 0
    with (
        pytest.raises(EdgewitError, match="Give it fewer"),
        page_of(device, map(str, range(MAX_CANDIDATES + 1))),
    ):
        pass


def test_picks_follow_the_agent_and_each_rating_with_no_candidate_encoded_again(rig, monkeypatch):
    device = rig.start(rounds=2, min_devices=1).device(examples=rated(count=30))
    with page_of(device, TEXTS + TEXTS) as (_, api):
        rig.train(device)
        before = {text: device.predict(text).label for text in TEXTS}
        encoded, encode_one, changed = [], Encoder.encode_one, 0
        for count, text in enumerate(TEXTS[:6], 1):
            with monkeypatch.context() as patch:
                patch.setattr(
                    Encoder, "encode_one", lambda *given: encoded.append(given[1]) or encode_one(*given)
                )
                changes = api("/api/ratings", {"text": text, "label": "funny"}).json()
                picks = api("/api/state?label=not_funny").json()["picks"]
            ranked = device.rank(TEXTS[count:], "not_funny")
            assert [(pick["text"], pick["score"]) for pick in picks["best"]] == [
                (p.text, pytest.approx(p.scores["not_funny"], abs=1e-5)) for p in ranked[:10]
            ]
            assert changes["count"] == sum(p.label != before[p.text] for p in ranked)
            before, changed = {p.text: p.label for p in ranked}, changed + changes["count"]
    assert encoded == TEXTS[:6]
    assert changed


def test_the_record_holds_every_body_exactly_until_it_is_forgotten(trained):
    with Store(trained._store.home) as store:
        records = store.sent.latest()
    with page_of(trained, []) as (_, api):
        shown = api("/api/sent").json()["requests"]
        for record, item in zip(records, shown, strict=True):
            assert api(f"/api/sent/{item['sha256']}").data == record.body
            if record.request.startswith("PUT"):
                sent = unpack(record.body)
                numbers = {name: value.item() if value.size == 1 else None for name, value in sent.items()}
                assert {tensor["name"]: tensor["value"] for tensor in item["tensors"]} == numbers
            else:
                assert json.loads(item["json"]) == json.loads(record.body)
        assert sum(item["size"] * item["times"] for item in shown) == trained.status().bytes_sent
        trained.forget()
        assert {item["sha256"] for item in api("/api/sent").json()["requests"]} == {None}
        assert api(f"/api/sent/{shown[0]['sha256']}").status == 404
        assert api("/api/state").json()["picks"]["best"] == []


def test_an_owner_rates_by_keyboard_and_downloads_a_delta_and_hostile_text_stays_text(trained):
    with page_of(trained, HOSTILE) as (address, api), browsing(viewport=PHONE, color_scheme="dark") as page:
        page.goto(address)
        expect(page.locator("#name")).to_have_text(SCRIPT)
        expect(page.locator("#best p")).to_have_text([p.text for p in trained.rank(HOSTILE)])
        assert "key" not in page.url
        assert not overflows(page)

        first = offered(page)
        for key in ["Tab"] * 9 + ["Enter"]:  # four views, a new label, another text, the box, two labels
            page.keyboard.press(key)
        expect(page.locator("#outcome")).to_contain_text("Saved as “funny”")
        expect(page.locator("#best li")).to_have_count(len(HOSTILE) - 1)
        assert offered(page, first) in HOSTILE
        expect(page.get_by_role("button", name="funny", exact=True)).to_be_focused()
        page.locator("#text").fill(SCRIPT)
        page.get_by_role("button", name="not_funny", exact=True).press("Enter")
        expect(page.locator("#latest p")).to_have_text([SCRIPT, first])
        assert trained.status().examples == 32

        page.get_by_role("link", name="What has left").press("Enter")
        page.reload()
        page.locator("summary", has_text="Joined the run").press("Enter")
        expect(page.locator("details[open] pre")).to_contain_text(SCRIPT)
        page.locator("summary", has_text="Sent a validation, with noise").first.press("Enter")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download these bytes").press("Enter")
        newest = next(
            item for item in api("/api/sent").json()["requests"] if item["request"].startswith("PUT")
        )
        assert download.value.path().read_bytes() == api(f"/api/sent/{newest['sha256']}").data
        assert not overflows(page)


def test_the_command_serves_a_file_with_many_labels_and_the_page_needs_its_key(rig, processes, tmp_path):
    device = rig.start(labels=[*(f"topic {n}" for n in range(11)), SCRIPT]).device("=1+1")
    (tmp_path / "texts.txt").write_text("A cat sat\nA dog ran\n")
    options = ("--home", tmp_path / "=1+1", "--file", tmp_path / "texts.txt", "--port", 0)
    child = processes.start("ui", "device", "ui", *options)
    address = until(lambda: re.search(r"Open (\S+)\n", child.output()))[1]
    with browsing(expected=["401", "ERR_CONNECTION"]) as page:
        page.goto(Api(address).url)
        expect(page.locator("#trouble")).to_contain_text("Open the whole address")
        page.goto(address)
        expect(page.locator("#name")).to_have_text("=1+1")
        expect(page.locator("#guess")).to_contain_text("but it is unsure")
        expect(page.locator("#best").get_by_text("unsure")).to_have_count(2)
        page.get_by_label("Label", exact=True).select_option(SCRIPT)
        page.get_by_role("button", name="Save rating").click()
        expect(page.locator("#outcome")).to_contain_text("changed the label of 1 other text")
        expect(page.locator("#best .badge").first).to_have_text(SCRIPT)
        assert device.status().examples_by_label[SCRIPT] == 1
        child.terminate()
        expect(page.locator("#trouble")).to_contain_text("does not answer")
    assert child.wait(30) == 0
