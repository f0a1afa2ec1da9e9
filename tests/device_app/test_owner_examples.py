"""Finding, changing, erasing and exporting examples on the owner's page, and leaving, in Chromium."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from edgewit.texts.reading.examples import read_texts
from tests.browser import overflows
from tests.device_app.owner import HOSTILE, SCRIPT, button, labelled, opened, page_of
from tests.rig import edgewit_json, rated, until


@contextmanager
def examples_of(device, **options):
    with opened(device, **options) as page:
        page.get_by_role("link", name="Your examples").click()
        expect(page.locator("#examples-view")).to_be_visible()
        yield page


def test_an_old_rating_is_found_by_paging_or_searching_and_changed(rig):
    device = rig.start().device()
    device.feedback("Žluťoučký kůň, 100% & more", "funny")
    device.add((f"Newer text {number}", "not_funny") for number in range(44))
    with examples_of(device) as page:
        found, texts = page.locator("#found"), page.locator("#example-list p")
        expect(found).to_contain_text("1 to 20 of 45 examples")
        for shown in ("21 to 40", "41 to 45"):
            button(page, "Older").click()
            expect(found).to_contain_text(shown)
        expect(texts).to_have_text([text for text, _ in labelled(device)[40:]])
        expect(button(page, "Older")).to_be_disabled()
        page.get_by_label("Search").fill("KŮŇ, 100% &")
        expect(texts).to_have_text(["Žluťoučký kůň, 100% & more"])
        page.get_by_label("Only this label").select_option("not_funny")
        expect(found).to_have_text("No example matches.")
        page.get_by_label("Only this label").select_option("funny")

        page.get_by_role("button", name="Change: Žlu").click()
        menu = page.get_by_role("dialog").get_by_role("combobox")
        expect(menu).to_have_value("funny")
        menu.select_option("not_funny")
        button(page, "Save").click()
        expect(page.locator("#outcome")).to_contain_text("Saved as “not_funny”: “Žluťoučký")
        expect(page.locator("#outcome")).to_be_focused()
        expect(texts).to_have_count(0)
        assert [label for _, label in labelled(device, "kůň")] == ["not_funny"]
        button(page, "Undo").click()
        expect(texts).to_have_count(1)
        assert labelled(device)[-1] == ("Žluťoučký kůň, 100% & more", "funny")


def test_erasing_asks_first_and_takes_the_text_off_the_disk(rig):
    secret = f"My PIN is 4711 {SCRIPT}"
    device = rig.start().device(examples=[(secret, "funny"), *rated(count=20)])
    with examples_of(device) as page:
        button(page, "Older").click()
        button(page, f"Erase: {secret}").click()
        expect(page.locator("dialog blockquote")).to_have_text(secret)
        button(page, "Cancel").click()
        expect(button(page, f"Erase: {secret}")).to_be_focused()
        assert device.status().examples == 21

        button(page, f"Erase: {secret}").click()
        button(page, "Erase").click()
        expect(page.locator("#outcome")).to_have_text(f"Erased “{secret}”")
        expect(page.locator("#found")).to_contain_text("1 to 20 of 20 examples")
        assert not any(b"PIN is 4711" in path.read_bytes() for path in (rig.root / "device").glob("device.*"))


def test_a_second_click_does_not_answer_the_question_that_the_first_opened(rig):
    device = rig.start().device(examples=[("Keep me", "funny")])
    with examples_of(device) as page:
        page.clock.install(time=0)
        page.clock.pause_at(1000)
        button(page, "Erase: Keep me").click()
        page.clock.run_for(350)
        button(page, "Erase").click(force=True)
        button(page, "Cancel").click()
    assert device.status().examples == 1


def test_the_export_holds_what_matches_and_is_read_back_unchanged(rig, tmp_path):
    device = rig.start().device(examples=[*rated(count=150), *((text, "funny") for text in HOSTILE)])
    with examples_of(device) as page:
        expect(page.locator("#example-list p").nth(3)).to_have_text(HOSTILE[0])
        assert not overflows(page)
        with page.expect_download() as download:
            button(page, "Export all").click()
        download.value.save_as(tmp_path / download.value.suggested_filename)
        page.get_by_label("Search").fill("1+1")
        with page.expect_download() as download:
            button(page, "Export 1 match").click()
        [_, row] = download.value.path().read_text(encoding="utf-8-sig").splitlines()
    assert row.startswith("\u200b=1+1,funny,") and not row.startswith("=")
    other = rig.device("other")
    edgewit_json("device", "add", tmp_path / "edgewit-examples.csv", "--home", rig.root / "other")
    assert labelled(other) == labelled(device)


def test_leaving_ends_the_agent_and_keeps_the_examples(rig):
    device = rig.start().device(examples=rated(count=5))
    agent = rig.agent(device, until_done=False)
    with examples_of(device) as page:
        expect(page.locator("#enrolment")).to_contain_text(rig.url)
        button(page, "Leave the run…").click()
        button(page, "Leave").click()
        expect(page.locator("#enrolment")).to_contain_text("The coordinator has freed the name")
        expect(page.locator("#agent")).to_have_text("Left its run")
        expect(page.locator("#example-list li")).to_have_count(5)
        page.get_by_role("link", name="What has left").click()
        expect(page.locator("summary", has_text="Left the run")).to_contain_text(f"to {rig.url}")
        until(lambda: not agent.is_alive())

        rig.device()
        page.get_by_role("link", name="Your examples").click()
        expect(button(page, "Leave the run…")).to_be_visible()
        expect(page.locator("#enrolment")).not_to_contain_text("freed")


def test_leaving_while_the_coordinator_is_away_says_so_until_it_has_been_told(rig):
    device = rig.start().device()
    rig.halt()
    with examples_of(device) as page:
        button(page, "Leave the run…").click()
        button(page, "Leave").click()
        expect(page.locator("#enrolment")).to_contain_text("The coordinator was not told")
        assert not overflows(page)
        page.reload()
        expect(page.locator("#enrolment")).to_contain_text("has not been told")
        rig.serve()
        assert device.leave().told
        expect(page.locator("#enrolment")).not_to_contain_text("told")


def test_undo_takes_back_one_rating_and_erasing_everything_is_offered(rig):
    device = rig.start(rounds=1, min_devices=1).device(examples=rated(count=20))
    rig.train(device)
    with page_of(device) as (_, api):
        copies = [each["sha256"] for each in api("/api/sent").json()["requests"]]
        for route in ("ratings", "undo"):
            assert api(f"/api/{route}", {"text": "A new text", "label": "funny"}).status == 200
        assert all(copies) and [each["sha256"] for each in api("/api/sent").json()["requests"]] == copies
    assert device.count_examples() == 20
    with opened(device) as page:
        page.locator("nav a[href='#examples']").click()
        button(page, "Erase everything…").click()
        button(page, "Erase it all").click()
        expect(page.locator("#found")).to_have_text("This device holds no examples.")
    assert device.count_examples() == 0


def test_all_of_a_files_texts_are_offered_listed_and_exported_and_an_unreadable_one_warns(rig):
    device, texts = (
        rig.start().device(examples=rated(count=20)),
        [text for text, _ in rated(start=50, count=300)],
    )
    with page_of(device, texts) as (_, api):
        assert sorted(api("/api/state").json()["picks"]["queue"]) == sorted(texts)
    with opened(device, texts) as page:
        for shown in (50, 250, 300):
            button(page, "Show more").click()
            expect(page.locator("#best li")).to_have_count(shown)
        with page.expect_download() as download:
            button(page, "Export the picks").click()
        assert sorted(read_texts(download.value.path())) == sorted(texts)
    with pytest.warns(match="cannot tell"), opened(device, [f"नमस्ते दुनिया {each}" for each in "कखगघ"]) as page:
        expect(page.locator("#unreadable")).to_contain_text("cannot tell")
