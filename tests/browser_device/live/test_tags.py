"""Tags and own labels in a live fleet of a browser and Python devices."""

import json

from playwright.sync_api import expect

from benchmarks.harness.phones import as_table
from edgewit.coordinator.labels import add_labels, retire_label
from tests.device_app.test_tags import BOTH
from tests.rig import rated, until
from tests.tagged import TAGS, micro_f1, tagged

expect.set_options(timeout=30_000)


def test_a_browser_and_two_agents_learn_tags_with_masks_and_follow_a_merge(rig, phones):
    rig.start(TAGS, automatic=None, multi_label=True, secure_aggregation=True, min_devices=3, rounds=6)
    phone, test = phones().join(), tagged(3, seed=9)
    rows = [(text, json.dumps(tags)) for text, tags in tagged(20, seed=2)]
    assert (
        f"Added {sum(len(json.loads(tags)) or 1 for _, tags in rows)} examples. Added 1 text"
        in phone.add_file(as_table([*rows, (BOTH, "")]))
    )
    assert phone.add_file(as_table(rows)).startswith("Added 0 examples. Skipped")
    rig.train(*(rig.device(f"device {seed}", tagged(20, seed)) for seed in range(2)))
    newcomer = rig.device("newcomer")
    assert micro_f1(lambda text: newcomer.predict(text).labels, test) > 70
    phone.wait_until_fitted(rig.run().served, len(rows))
    assert micro_f1(lambda text: phone.call("predict", text)["labels"], test) > 80

    page = phone.page
    phone.view("Rate")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#guess")).to_contain_text("%")
    for tag in TAGS:
        page.locator("#choices").get_by_label(tag).set_checked(tag != "work")
    page.get_by_role("button", name="Save these tags").click()
    expect(page.locator("#saved")).to_contain_text("home, sport")
    assert sorted(phone.call("predict", BOTH)["labels"]) == ["home", "sport"]
    phone.view("Examples")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export").click()
    download.value.save_as(rig.root / "out.csv")
    assert newcomer.add_file(rig.root / "out.csv").added == phone.call("status")["examples"]

    retire_label(rig.store, "sport", "work")
    until(lambda: phone.call("status")["labels"] == ["work", "home"])
    rig.train(newcomer)
    assert (
        sorted(phone.call("predict", BOTH)["own"])
        == sorted(each.label for each in newcomer.examples(BOTH))
        == ["home", "work"]
    )


def test_an_own_label_stays_in_the_browser_until_its_owner_shares_it(rig, phones):
    rig.start(min_devices=1, rounds=1)
    phone, texts = phones().join(), [text for text, _ in rated(count=4)]
    page, sent = phone.page, []
    page.context.on("request", lambda request: sent.append(request.post_data_buffer or b""))
    phone.view("Examples")
    page.get_by_label("A label of your own").fill("diary")
    page.get_by_role("button", name="Make this label").click()
    expect(page.locator("#own-labels")).to_contain_text("diary")
    phone.add_file(as_table((text, "diary") for text in texts))
    until(lambda: phone.call("predict", texts[0])["label"] == "diary")

    add_labels(rig.store, ["Diary"])
    expect(page.locator("#to-share")).to_contain_text("kept apart as “diary (own)”")
    assert phone.add_file(as_table((text, "diary") for text in texts)).startswith(
        "Added 0 examples. Skipped 4"
    )
    until(lambda: phone.call("status")["activity"]["state"] == "no_examples")
    assert not phone.call("status")["uploads"] and sent and not any(b"diary" in body for body in sent)
    page.get_by_role("button", name="Share my examples").click()
    page.locator("#question-verb").click()
    phone.wait_for_state("Done")
    assert phone.call("status")["labels"] == ["not_funny", "funny", "Diary"] and phone.call(
        "predict", texts[0]
    )["own"] == ["Diary"]
