"""The owner's page, served for a test's device, and opened in Chromium."""

from contextlib import contextmanager

import urllib3
from playwright.sync_api import expect

from edgewit.device_app.owner_page.app import serving_page
from tests.browser import PHONE, browsing
from tests.rig import rated

TEXTS = [text for text, _ in rated(start=200, count=60)]
SCRIPT = "<script>alert(1)</script>"
HOSTILE = ['<img src=x onerror="alert(1)">', "=1+1", "w" * 400, "Senate passes <budget/sandwich>"]

expect.set_options(timeout=30_000)


class Api:
    def __init__(self, address):
        self.url, _, self.key = address.partition("/#key=")

    def __call__(self, route, message=None, **headers):
        headers = {"Authorization": f"Bearer {self.key}"} | headers
        return urllib3.request(
            "POST" if message else "GET", self.url + route, json=message, headers=headers, timeout=60
        )


@contextmanager
def page_of(device, texts=TEXTS, port=0):
    with serving_page(device._store.home, texts, port) as address:
        yield address, Api(address)


@contextmanager
def opened(device, texts=TEXTS, viewport=PHONE, **options):
    with page_of(device, texts) as (address, _), browsing(viewport=viewport, **options) as page:
        page.goto(address)
        expect(page.locator("#content")).to_be_visible()
        yield page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def offered(page, *earlier):
    """The text that the page offers to rate, once that is none of the earlier ones."""
    for text in ("", *earlier):
        expect(page.locator("#text")).not_to_have_value(text)
    return page.locator("#text").input_value()


def labelled(device, search=None):
    return [(example.text, example.label) for example in device.examples(search)]
