"""Rating and ranking on the owner's page, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from edgewit.texts.emoji import EMOJI_LABELS
from tests.browser import PHONE, browsing, overflows
from tests.device_app.owner import SCRIPT, TEXTS, Api, button, labelled, offered, opened, page_of
from tests.rig import edgewit_json, rated, until

LAPTOP = {"width": 1280, "height": 800}
TOPICS = ("billing_question", "technical_support", "cancellation", "other")


def about(labels, count=24):
    return [(text, labels[place % len(labels)]) for place, (text, _) in enumerate(rated(count=count))]


@pytest.mark.parametrize("viewport", [PHONE, LAPTOP])
def test_two_clicks_rate_one_text_and_undo_takes_it_back(rig, viewport):
    device = rig.start().device()
    with page_of(device) as (address, _), browsing(viewport=viewport) as page:
        page.clock.install(time=0)
        page.clock.pause_at(1000)
        page.goto(address)
        posts = []
        page.on("request", lambda request: request.url.endswith("/ratings") and posts.append(request))
        funny, first = button(page, "funny"), offered(page)
        funny.click()
        offered(page, first)
        page.clock.run_for(350)
        funny.click(force=True)
        funny.press("Enter")
        expect(page.locator("#outcome")).to_contain_text(f"Saved as “funny”: “{first[:40]}")

        page.clock.run_for(1000)
        button(page, "Undo").dblclick()
        expect(page.locator("#outcome")).to_have_text(re.compile(f"^Took back .*{re.escape(first[:40])}"))
        expect(page.locator("#text")).to_have_value(first)
        assert (len(posts), labelled(device)) == (1, [])

        page.clock.run_for(1000)
        button(page, "not_funny").focus()
        page.keyboard.down("Enter")
        second = offered(page, first)
        page.clock.run_for(1000)
        page.keyboard.down("Enter")  # the key is still down, and repeats
        page.keyboard.up("Enter")
        button(page, "funny").click()
        offered(page, second)
        assert labelled(device) == [(second, "funny"), (first, "not_funny")]


def test_undo_gives_a_text_back_the_labels_that_it_had(rig):
    device = rig.start(labels=TOPICS).device(
        examples=[("Both", "other"), ("Both", "cancellation"), *about(TOPICS)]
    )
    device.feedback("Rated before", "other")
    with page_of(device) as (_, api):
        for text in ("Both", "Rated before"):
            examples, prediction = device.examples(), device.predict(text)
            rating = {"text": text, "label": "billing_question"}
            api("/api/ratings", {"text": f" {text} ", "label": "Billing_Question"})
            assert api("/api/state").json()["undoable"] == rating
            assert api("/api/undo", rating).status == 200
            assert device.examples() == examples
            assert device.predict(text).scores == pytest.approx(prediction.scores, abs=0.05)
            assert "no longer the last" in api("/api/undo", rating).json()["error"]

        api("/api/ratings", rating)
        device.forget()
        assert api("/api/undo", rating).status == 400 and device.examples() == []


def test_each_figure_stands_by_its_own_label_and_the_ranking_is_kept(rig):
    labels = ("food_drink", "animals_nature", "travel_places")
    device = rig.start(labels=EMOJI_LABELS).device(examples=[*about(labels), ("Pizza", "food_drink")])
    with opened(device) as page:
        expect(page.locator("#ranked-by")).to_have_value("food_drink")
        page.locator("#ranked-by").select_option("flags")
        page.reload()
        expect(page.locator("#ranked-by")).to_have_value("flags")
        expect(page.locator("#best li")).to_have_count(10)
        for row in page.locator("#best li").all():
            prediction = device.predict(row.locator("p").text_content())
            figures = dict(figure.split() for figure in row.locator(".figure").all_text_contents())
            assert list(figures) == ["flags", prediction.label]
            for label, percent in figures.items():
                assert int(percent[:-1]) == pytest.approx(100 * prediction.scores[label], abs=0.51)


def test_the_menu_starts_at_the_texts_own_label(rig):
    device = rig.start(labels=EMOJI_LABELS).device(examples=[("From a file", "symbols")])
    device.feedback("A dog", "animals_nature")
    with opened(device) as page:
        menu = page.get_by_label("Label", exact=True)
        menu.select_option("flags")
        button(page, "Save rating").click()
        expect(page.locator("#outcome")).to_contain_text("Saved as “flags”")
        button(page, "Change: A dog").click()
        expect(page.locator("#guess")).to_have_text("You rated this “animals_nature”.")
        expect(menu).to_have_value("animals_nature")
        page.locator("#text").fill("From a file")
        expect(menu).to_have_value("symbols")
        menu.select_option("objects")
        page.locator("#text").fill("A dog")
        expect(page.locator("#guess")).to_contain_text("You rated this")
        expect(menu).to_have_value("objects")


@pytest.mark.parametrize(("labels", "sample"), [(TOPICS, False), (("Not_Funny", "Funny"), True)])
def test_only_a_run_about_humour_starts_from_the_bundled_jokes(rig, processes, labels, sample):
    own = {"My card was charged twice", "The app will not start"}
    rig.start(labels=labels).device(examples=zip(own, labels, strict=False))
    child = processes.start("ui", "device", "ui", "--home", rig.root / "device", "--port", 0)
    address = until(lambda: re.search(r"Open (\S+)\n", child.output()))[1]
    queue = Api(address)("/api/state").json()["picks"]["queue"]
    assert (set(queue) != own, "bundled sample" in child.output()) == (sample, sample)


def test_own_texts_follow_the_store_and_nothing_erased_stays_on_the_page(rig):
    device = rig.start(labels=TOPICS).device()
    with opened(device, None) as page:
        expect(page.locator("#tally")).to_contain_text("There are no texts to rank")
        device.add((f"Secret {number}", label) for number, label in enumerate(TOPICS))
        first = offered(page)
        expect(page.locator("#best li")).to_have_count(4)
        expect(page.locator("#guess")).to_contain_text(f"You labelled this “{TOPICS[int(first[-1])]}”")
        button(page, "cancellation").click()
        expect(page.locator("#best li")).to_have_count(3)
        expect(page.locator("#outcome")).to_contain_text(first)
        page.get_by_role("link", name="Your examples").click()
        expect(page.locator("#example-list li")).to_have_count(4)
        page.get_by_role("link", name="Your picks").click()
        expect(page.locator("#picks-view")).to_be_visible()
        device.forget()
        expect(page.locator("#text")).to_have_value("")
        expect(page.locator("#outcome")).to_be_empty()
        expect(page.locator("#guess")).to_be_empty()
        assert "Secret" not in page.locator("body").inner_text()


def test_a_notice_lasts_only_while_it_is_true(rig):
    device = rig.start().device()
    with browsing(expected=["400", "401", "ERR_"], viewport=PHONE) as page:
        outcome = page.locator("#outcome")
        with page_of(device) as (address, first):
            page.goto(address)
            assert offered(page) in TEXTS
            page.locator("#text").fill(" ")
            button(page, "funny").click()
            expect(outcome).to_contain_text("The text is empty")
            page.locator("#text").fill(f"`{SCRIPT}`")
            expect(outcome).to_be_empty()
            button(page, "funny").click()
            expect(outcome).to_contain_text(f"Saved as “funny”: “`{SCRIPT}`”")
            device.feedback(f"`{SCRIPT}`", "not_funny")
            expect(outcome).to_be_empty()
            button(page, "funny").click()
            expect(outcome).to_contain_text("Saved as")
        expect(page.locator("#trouble")).to_contain_text("does not answer")
        expect(page.locator("#content")).to_be_hidden()
        with page_of(device, port=int(first.url.rpartition(":")[2])) as (address, _):
            expect(page.locator("#trouble")).to_contain_text("Open the whole address")
            page.goto(address)
            expect(page.locator("#content")).to_be_visible()
            expect(page.locator("#trouble")).to_be_empty()
            expect(outcome).to_be_empty()


LINES = """(buttons) => buttons.map((button) => {
    const range = document.createRange();
    range.selectNodeContents(button);
    return range.getClientRects().length;
})"""


@pytest.mark.parametrize("labels", [("not_funny", "funny"), TOPICS, EMOJI_LABELS])
def test_a_phone_shows_whole_labels_and_the_picks_on_its_first_screen(rig, labels):
    device = rig.start(labels=labels).device(examples=about(labels))
    device.feedback("Rated before", labels[0])
    with opened(device) as page:
        assert set(page.locator("#choices button, nav a").evaluate_all(LINES)) == {1}
        expect(page.locator("#best p").first).to_be_in_viewport()
        for view in ("Your examples", "What has left", "Your picks"):
            page.get_by_role("link", name=view).click()
            expect(page.get_by_role("link", name=view)).to_have_attribute("aria-current", "page")
            assert not overflows(page)


def test_the_page_follows_labels_that_are_added_and_renamed(rig):
    device = rig.start(labels=TOPICS[:3], rounds=0).device(examples=about(TOPICS[:3]))
    rig.agent(device, until_done=False)
    with opened(device) as page:
        page.locator("#ranked-by").select_option("cancellation")
        edgewit_json("coordinator", "labels", "add", rig.folder, SCRIPT)
        button(page, SCRIPT).click()
        expect(page.locator("#outcome")).to_contain_text(f"Saved as “{SCRIPT}”")
        page.get_by_role("link", name="Your examples").click()
        page.locator("#filter").select_option("cancellation")
        expect(page.locator("#example-list .badge")).to_have_text(["cancellation"] * 8)
        edgewit_json("coordinator", "labels", "rename", rig.folder, "cancellation", "leaving")
        expect(page.locator("#example-list .badge")).to_have_text(["leaving"] * 8)
        expect(page.locator("#ranked-by")).to_have_value("leaving")
        expect(page.locator("#choices button")).to_have_text([*TOPICS[:2], "leaving", SCRIPT])


def test_the_page_says_that_the_run_rests_and_what_would_wake_it(rig):
    device = rig.start(rounds=0, min_devices=1).device(examples=rated(count=30))
    rig.agent(device, until_done=False)
    until(lambda: device.status().state == "resting", 180)
    with opened(device) as page:
        expect(page.locator("#agent")).to_have_text("Agent: resting")
        expect(page.locator("#summary")).to_contain_text("wakes")


def test_scripts_run_where_the_system_calls_them_plain_text(rig, monkeypatch):
    monkeypatch.setattr(
        "mimetypes.guess_type", lambda name: ("text/html" if name.endswith(".html") else "text/plain", None)
    )
    with opened(rig.start().device()) as page:
        assert offered(page) in TEXTS
        assert page.locator(".bar").evaluate("(bar) => getComputedStyle(bar).borderBottomWidth") == "1px"
