"""The page at /join/, as its owner uses it."""

import pytest
from playwright.sync_api import expect

from benchmarks.harness.phones import NETWORK_NAME, as_table
from edgewit.coordinator import actions, tls
from edgewit.demo.links import LinkQuality, Relay
from tests.browser import overflows
from tests.device_app.owner import offered
from tests.rig import edgewit_json, rated, until

AWKWARD = ['<img src=x onerror="alert(1)">', "=1+1", 'Two\nlines, "quoted"', "मज़ेदार 🎉"]


def listed(phone):
    return [(each["text"], each["label"]) for each in phone.call("list", "", 1000)["found"]]


def test_nothing_is_sent_until_the_owner_agrees(rig, phones):
    relay = rig.enter_context(Relay(rig.start().url, record=True))
    phone = phones(relay.url)
    phone.page.get_by_text("What will leave it").wait_for()
    before = b"".join(block.data for block in relay.traffic if block.direction == "up")
    assert b"/v1/" not in before and rig.keys.token.encode() not in before and not overflows(phone.page)
    phone.join("My phone")
    assert rig.store.devices.name(1) == "My phone" and "token" not in phone.page.url


@pytest.mark.by_hand
def test_a_bad_link_and_a_taken_name_are_explained(rig, phones):
    rig.start().puppets("taken")
    phone = phones(token="ew_1_2")
    phone.agree()
    expect(phone.page.locator("#problem")).to_contain_text("Ask the operator for a new enrolment token")
    phone.page.goto(f"{rig.url}/join/")
    phone.page.get_by_label("The link that you were given").fill(f"{rig.url}/join/#token={rig.keys.token}")
    phone.agree("taken")
    expect(phone.page.locator("#problem")).to_have_text(
        "The name 'taken' is taken or revoked. Choose another."
    )
    phone.join("free")


def test_the_owner_rates_corrects_and_undoes(rig, phones):
    rig.start()
    phone = phones().join()
    page = phone.page
    phone.view("Examples")
    page.get_by_label("Paste many texts").fill("First text\nSecond text\nThird text")
    page.get_by_role("button", name="Add these").click()
    expect(page.locator("#added")).to_have_text("Added 3 texts for you to rate.")
    phone.view("Rate")
    page.get_by_role("button", name="Next").click()
    first = offered(page)
    page.get_by_role("button", name="funny", exact=True).dblclick()
    offered(page, first)
    assert listed(phone)[0] == (first, "funny") and [label for _, label in listed(phone)[1:]] == ["", ""]
    assert phone.predict(first) == "funny"

    page.get_by_role("button", name="not_funny").click()
    expect(page.locator("#saved")).to_contain_text("not_funny")
    assert offered(page, first) in {"First text", "Second text", "Third text"} - {first}
    assert phone.predict(first) == "not_funny"
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#guess")).to_contain_text("You labelled it funny")


def test_the_owner_sees_scores_and_is_asked_for_what_is_lacking(rig, phones):
    examples = [
        (f"The same joke, told {count} times", "funny" if count else "not_funny") for count in range(10)
    ]
    rig.start()
    phone = phones().join()
    phone.view("Scores")
    expect(phone.page.locator("#scores")).to_contain_text("nothing to score yet")
    phone.add_file(as_table(examples))
    phone.view("Scores")
    expect(phone.page.locator("#scores")).to_contain_text("On 10 of your examples")
    phone.page.get_by_role("button", name=f"Review: {examples[0][0]}").click()
    expect(phone.page.locator("#text")).to_have_value(examples[0][0])
    expect(phone.page.locator("#advice")).to_contain_text("more examples of “not_funny”.")
    phone.wait_until_fitted(rig.run().served, len(examples))
    said = phone.call("predict", "The same joke, told 7 times over")
    assert (said["label"], said["unsure"]) == ("funny", True)


def test_examples_go_out_as_a_file_that_both_kinds_of_device_read_back(rig, phones, tmp_path):
    examples = [(text, "funny") for text in AWKWARD] + rated(count=20)
    rig.start()
    phone = phones().join()
    phone.add_file(as_table(examples))
    assert "Skipped 24" in phone.add_file(as_table(examples))
    assert "sideways" in phone.add_file(as_table([("A new one", "funny"), ("Another", "sideways")]))
    expect(phone.page.locator("#list p").last).to_have_text(AWKWARD[0])
    assert not overflows(phone.page)
    with phone.page.expect_download() as download:
        phone.page.get_by_role("button", name="Export").click()
    download.value.save_as(tmp_path / "examples.csv")

    device = rig.device()
    edgewit_json("device", "add", tmp_path / "examples.csv", "--home", tmp_path / "device")
    assert [(each.text, each.label) for each in device.examples()] == listed(phone) == examples[::-1]
    other = phones().join()
    other.add_file((tmp_path / "examples.csv").read_bytes())
    assert listed(other) == listed(phone)


def test_a_later_file_replaces_labels_and_its_repeats_are_votes(rig, phones):
    rig.start()
    phone = phones().join()
    phone.add_file(as_table([("One", "funny"), ("Two", "funny")]))
    later = [("Two", "not_funny"), ("Three", "not_funny"), ("Three", "funny"), ("Three", "funny")]
    assert "Added 1 example. 1 changed their label." in phone.add_file(as_table(later))
    expect(phone.page.locator("#list p")).to_have_count(3)
    assert listed(phone) == [("Three", "funny"), ("Two", "not_funny"), ("One", "funny")]


def test_erasing_leaves_no_text_and_no_features_in_the_store(rig, phones):
    def stored():
        script = """async () => {
          const { Store } = await import(new URL("../store/database.js", document.scripts[0].src));
          const store = new Store(), database = await store.open();
          const { examples } = await store.fact("fitted") ?? {};
          return [await database.count("examples"), await database.count("features"), examples];
        }"""
        return phone.page.evaluate(script)

    rig.start()
    phone = phones().join()
    phone.add_file(as_table(rated(count=20)))
    until(lambda: stored() == [20, 20, 20])
    phone.page.locator("#list").get_by_role("button", name="Erase").first.click()
    phone.page.get_by_role("button", name="Erase it").click()
    until(lambda: stored() == [19, 19, 19])
    phone.page.get_by_role("button", name="Erase all").click()
    phone.page.get_by_role("button", name="Erase them").click()
    until(lambda: stored() == [0, 0, 0])


def test_a_device_that_leaves_or_is_revoked_keeps_its_examples_and_joins_again(rig, phones):
    rig.start()
    phone = phones().join("mine")
    phone.add_file(as_table(rated(count=20)))
    phone.view("Training")
    phone.page.get_by_role("button", name="Leave the run").click()
    phone.page.get_by_role("button", name="Leave", exact=True).click()
    until(lambda: rig.store.devices.count_staying(up_to=9) == 0)
    assert phone.predict("It goes on predicting")

    phone.page.goto(f"{rig.url}/join/#token={rig.keys.token}")
    phone.join("again").wait_for_state("Ready")
    actions.revoke_device(rig.store, "again")
    phone.call("rate", "One more", "funny")
    phone.wait_for_state("Not in a run")
    assert phone.call("status")["examples"] == 21


def test_it_stays_enrolled_while_the_coordinators_clock_is_far_ahead(rig, phones, set_clock):
    rig.start()
    phone = phones().join()
    set_clock(days=200)
    expect(phone.page.locator("#state-reason")).to_contain_text("coordinator's clock", timeout=60_000)
    set_clock(days=0)
    phone.wait_for_state("No examples")


def test_it_opens_predicts_and_takes_ratings_with_no_coordinator(rig, phones):
    rig.start()
    phone = phones().join()
    phone.call("rate", "Seen before", "funny")
    phone.page.wait_for_function("() => navigator.serviceWorker.controller")
    rig.halt()
    phone.page.context.new_cdp_session(phone.page).send("Network.clearBrowserCache")
    phone.page.reload()
    assert phone.predict("Seen before") == "funny"
    phone.call("rate", "Rated offline", "not_funny")
    phone.wait_for_state("Offline")
    rig.serve()
    phone.wait_for_state("Ready")
    assert len(listed(phone)) == 2


def test_a_download_that_is_cut_goes_on(rig, phones):
    relay = rig.enter_context(Relay(rig.start().url))
    phone = phones(relay.url)
    phone.page.locator("#consent").wait_for()
    relay.conditions = LinkQuality(down_bytes_per_s=rig.bundle.bytes / 2)
    phone.agree()
    phone.page.wait_for_function("() => document.getElementById('progress').value > 0.3")
    relay.conditions = LinkQuality()
    relay.cut(0.3)
    assert phone.predict("It arrived whole")


def test_on_plain_http_it_works_and_says_what_will_not(rig, phones):
    rig.start(min_devices=1, rounds=1)
    phone = phones(rig.url.replace("127.0.0.1", NETWORK_NAME))
    expect(phone.page.locator("#cautions")).to_contain_text("will not open offline")
    expect(phone.page.locator("#cautions")).to_contain_text("may delete your examples")
    phone.join().add_file(as_table(rated(count=20)))
    phone.wait_for_state("Done")
    assert rig.store.rounds()[0].accepted == 1


@pytest.mark.parametrize(
    ("script", "words"),
    [("delete self.WebAssembly", "lacks WebAssembly"), ("delete self.Worker", "lacks Web Workers")],
)
def test_a_browser_that_lacks_something_is_told(rig, phones, script, words):
    rig.start()
    phone = phones(script=script)
    expect(phone.page.locator("#problem")).to_contain_text(words)
    assert phone.page.locator("#consent").is_hidden()


def test_texts_that_are_typed_and_rated_in_haste_are_all_kept(rig, phones):
    rig.start()
    phone = phones().join()
    for number in range(8):
        phone.page.locator("#text").press_sequentially(f"Text {number}")
        phone.page.get_by_role("button", name="funny", exact=True).click()
    until(lambda: len(listed(phone)) == 8)
    assert listed(phone)[::-1] == [(f"Text {number}", "funny") for number in range(8)]


def test_under_a_self_signed_certificate_an_open_page_goes_on_learning_offline(rig, phones):
    tls.make_certificate(rig.create().folder, ["127.0.0.1"])
    rig.serve()
    phone = phones().join()
    expect(phone.page.locator("#cautions")).to_contain_text("will not open offline")
    phone.call("limit", {"paused": True})
    rig.halt()
    phone.add_file(as_table(rated(count=20)))
    phone.wait_until_fitted(rig.run().served, 20)
    phone.call("erase", rated()[0][0])
    phone.wait_until_fitted(rig.run().served, 19)
