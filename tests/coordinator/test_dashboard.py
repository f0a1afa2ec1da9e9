"""The dashboard, in Chromium."""

import shlex

import pytest
from flask import Flask
from playwright.sync_api import expect
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from edgewit.coordinator.fleet import Fleet
from edgewit.coordinator.http.app import create_app
from edgewit.device_app import Device
from edgewit.web.server import listening
from tests.browser import PHONE, browsing, overflows
from tests.coordinator.eventful import SCRIPT, eventful

expect.set_options(timeout=30_000)


def enter(page, rig, url=None):
    page.goto(f"{url or rig.url}/#token={rig.keys.operator_token}")
    expect(page.locator("#why")).to_be_visible()


def go(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).press("Enter")


def confirm(page, name):
    press(page.get_by_role("dialog"), name)


def test_signing_in_and_out_and_joining_with_the_offered_command(rig, tmp_path):
    rig.start()
    with browsing(expected=["401", "403"], permissions=["clipboard-read", "clipboard-write"]) as page:
        page.goto(rig.url)
        field = page.get_by_label("Operator token")
        expect(field).to_be_focused()
        field.fill(rig.keys.token)
        field.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("needs the role operator")
        field.fill(f" {rig.keys.operator_token} ")
        field.press("Enter")
        expect(page.locator("#why")).to_contain_text("No device has joined yet")

        press(page, "Copy")
        expect(page.get_by_text("Copied.")).to_be_visible()
        line = page.evaluate("navigator.clipboard.readText()")
        *start, url, _, token = shlex.split(line)
        assert start == ["edgewit", "device", "join"]
        expect(page.locator(".join-link a")).to_have_attribute("href", f"{url}/join/#token={token}")
        assert page.get_by_alt_text("QR code").evaluate("image => image.decode().then(() => true)")
        page.reload()
        expect(page.locator("pre")).to_have_text(line)
        with Device.join(url, token, home=tmp_path / "new", name="newcomer"):
            expect(page.get_by_role("link", name="newcomer")).to_be_visible()

        press(page, "Sign out")
        expect(field).to_be_visible()
        assert page.evaluate("sessionStorage.length") == 0
        assert not page.context.cookies()

        enter(page, rig)
        assert "token" not in page.url
        go(page, "Tokens")
        press(page.get_by_role("row").filter(has_text="yours"), "Revoke")
        confirm(page, "Revoke the token")
        expect(field).to_be_visible()


@pytest.mark.by_hand
def test_every_view_shows_what_happened_as_text_and_fits_a_phone(rig):
    eventful(rig)
    shown = {
        "": ["The one round is done.", SCRIPT, "=1+1", "Personal 50.0"],
        "rounds": ["1 refused", "1 late", "best"],
        "rounds/1": [
            SCRIPT,
            "The answer cannot be used: it claims fewer than one example.",
            "The battery is at 12%.",
            "emulated",
        ],
        "devices": [SCRIPT, "sitting out", "The battery is at 12%.", "emulated"],
        "devices/1": ["<b>Chip</b>", "not measured", "3.25 ms", "12 mJ", "rapl · package"],
        "devices/2": ["=1+1", "emulated", "estimated", "2.5 J", "stated watts · device"],
        "devices/3": [SCRIPT, "refused"],
        "hardware": ["3.25 ms", "not measured", "estimated", "The devices below are emulated"],
        "heads": ["best", "served", "Before training"],
        "tokens": ["Enrols devices"],
    }
    with browsing(viewport=PHONE, color_scheme="dark") as page:
        enter(page, rig)
        for view, texts in shown.items():
            page.goto(f"{rig.url}/#/{view}")
            for text in texts:
                expect(page.get_by_role("main")).to_contain_text(text)
            assert not overflows(page), view


@pytest.mark.by_hand
def test_the_keyboard_steers_the_run_and_news_disturbs_nothing(rig):
    eventful(rig)
    with browsing() as page:
        enter(page, rig)
        press(page, "Add rounds")
        page.get_by_label("Further rounds").fill("3")
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_contain_text("of 4")
        press(page, "Pause")
        expect(page.get_by_role("button", name="Resume")).to_be_focused()
        assert rig.run().paused
        press(page, "Stop")
        expect(page.get_by_role("button", name="Cancel")).to_be_focused()
        page.keyboard.press("Escape")
        expect(page.get_by_role("button", name="Stop", exact=True)).to_be_focused()
        assert not rig.run().stopped
        press(page, "Stop")
        confirm(page, "Stop the run")
        expect(page.locator("#why")).to_contain_text("stopped")

        go(page, "Heads")
        press(page.get_by_role("row").filter(has_text="Before training"), "Roll back")
        confirm(page, "Roll back")
        expect(page.get_by_role("row").filter(has_text="served")).to_contain_text("Before training")
        assert rig.head().round == 0

        go(page, "Devices")
        search = page.get_by_role("searchbox")
        search.press_sequentially("SCRIPT")
        expect(page.locator("tbody tr")).to_have_count(1)
        rig.puppets("a-script")
        expect(page.locator("tbody tr")).to_have_count(2)
        expect(search).to_be_focused()
        page.get_by_role("link", name=SCRIPT).select_text()
        rig.puppets("0-script")
        expect(page.locator("tbody tr")).to_have_count(3)
        assert page.evaluate("String(getSelection())") == SCRIPT

        with page.expect_download() as saving:
            press(page, "Download CSV")
        assert saving.value.suggested_filename == "devices.csv"
        assert "'=1+1" in saving.value.path().read_text(encoding="utf-8-sig")
        press(page, "Add a device")
        confirm(page, "Make the token")
        expect(page.get_by_role("dialog")).to_contain_text("edgewit device join")
        confirm(page, "Close")
        page.get_by_role("link", name=SCRIPT).press("Enter")
        press(page, "Revoke")
        confirm(page, "Revoke the device")
        expect(page.get_by_role("heading", level=1)).to_contain_text("revoked")


@pytest.mark.by_hand
def test_a_simulation_behind_a_path_prefix_can_be_read_but_not_steered(rig):
    eventful(rig, rounds=2)
    rig.halt()
    with rig.store.transaction():
        rig.store.save_run(rig.run(), simulated=True, phase=None)
        rig.store.execute("DELETE FROM tasks")
        rig.store.execute(
            "UPDATE devices SET state = 'simulated', hardware = NULL, cost = NULL, bench = NULL"
        )
    proxy = Flask("proxy", static_folder=None)
    proxy.wsgi_app = DispatcherMiddleware(proxy.wsgi_app, {"/fleet": create_app(Fleet(rig.store))})
    with browsing(expected=["ERR_"]) as page:
        with listening(proxy, "127.0.0.1", 0, 4) as url:
            enter(page, rig, f"{url}/fleet")
            expect(page.locator("canvas")).to_have_count(2)
            expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
            page.get_by_role("link", name="updates accepted").click()
            expect(page.get_by_role("main")).to_contain_text("A simulated round has no timeline.")
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
