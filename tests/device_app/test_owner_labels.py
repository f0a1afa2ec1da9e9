"""Own labels on the owner's page, in Chromium."""

from playwright.sync_api import expect

from edgewit import Device
from edgewit.coordinator.labels import add_labels
from tests.browser import overflows
from tests.device_app.owner import SCRIPT, TEXTS, button, labelled, offered, opened


def make_label(page, name):
    button(page, "New label…").click()
    page.get_by_label("Its name").fill(name)
    button(page, "Make it").click()


def test_a_device_with_no_fleet_and_no_label_gets_its_first_on_the_page(tmp_path, bundle):
    with (
        Device.create(bundle.path, home=tmp_path / "device") as device,
        opened(device, expected=["400"]) as page,
    ):
        expect(page.locator("#tally")).to_contain_text("There are no labels yet")
        expect(page.locator("#agent")).to_have_text("No fleet")
        make_label(page, SCRIPT)
        first = offered(page)
        button(page, SCRIPT).click()
        assert offered(page, first) in TEXTS
        make_label(page, SCRIPT.upper())
        expect(page.locator("dialog")).to_contain_text("already has the label")
        button(page, "Cancel").click()
        button(page, "Undo").click()
        expect(page.locator("#text")).to_have_value(first)
        assert (device.labels, labelled(device)) == ((SCRIPT,), []) and not overflows(page)
        page.get_by_role("link", name="Your examples").click()
        expect(page.locator("#enrolment")).to_contain_text("has no fleet")
        page.get_by_role("link", name="What has left").click()
        expect(page.locator("#uploads")).to_have_text("0")


def test_the_page_asks_before_an_own_labels_examples_are_shared(rig):
    device = rig.start(rounds=1, min_devices=1).device(examples=[("A text", "funny")])
    with opened(device) as page:
        make_label(page, "pun")
        first = offered(page)
        button(page, "pun").click()
        assert offered(page, first) in TEXTS
        add_labels(rig.store, ["pun"])
        rig.train(device)
        expect(page.locator("#questions")).to_contain_text("kept apart as “pun (own)”")
        assert device.participation().examples == 1 and not overflows(page)
        button(page, "Share my examples…").click()
        button(page, "Share my examples").click()
        expect(page.locator("#questions")).to_be_hidden()
    assert labelled(device)[0] == (first, "pun") and device.participation().examples == 2
