"""Pages in the Chromium on PATH, watched for errors and for requests that leave this machine."""

from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from benchmarks.harness.phones import chromium_program
from edgewit.protocol.addresses import is_loopback

PHONE = {"width": 375, "height": 740}


@contextmanager
def browsing(expected=(), **options):
    """Yield a page. `expected` holds parts of console errors to let pass, such as "401".

    `options` are those of Playwright's `new_context`, such as `viewport=PHONE` or `color_scheme="dark"`.
    """
    program = chromium_program()
    if program is None:
        pytest.skip("Chromium is not on PATH")
    faults = []

    def screen(route):
        if is_loopback(urlsplit(route.request.url).hostname or ""):
            return route.continue_()
        faults.append(f"a request to {route.request.url}")
        return route.abort()

    def note(message):
        if message.type == "error" and not any(part in message.text for part in expected):
            faults.append(f"a console error: {message.text}")

    def dismiss(dialog):
        faults.append(f"a script's {dialog.type}: {dialog.message}")
        dialog.dismiss()

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        context = browser.new_context(**options)
        context.route("**/*", screen)
        page = context.new_page()
        page.set_default_timeout(30_000)
        page.on("console", note)
        page.on("dialog", dismiss)
        page.on("pageerror", lambda error: faults.append(f"an exception: {error}"))
        try:
            yield page
        finally:
            context.unroute_all(behavior="ignoreErrors")
            assert not faults, faults


def overflows(page):
    """Whether the page scrolls sideways."""
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
