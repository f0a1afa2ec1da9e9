"""Browser devices in Chromium with a phone's screen, worked through their page as an owner would."""

import csv
import io
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, BrowserContext, Error, Page, sync_playwright

NETWORK_NAME = "coordinator.test"
"""It leads to loopback, but a browser treats it as it does any address on the network."""

PHONE = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True}

_ONLY_LOOPBACK = f"--host-resolver-rules=MAP {NETWORK_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
# The last is how Chromium reports that the request for a service worker's script was cut off.
_FAILED_REQUEST = re.compile("Failed to load resource|SSL certificate|unknown error .* fetching the script")


def chromium_program() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium_program(), args=[_ONLY_LOOPBACK]) as browser,
    ):
        yield browser


@contextmanager
def lasting_profile(folder: Path, *arguments: str) -> Iterator[BrowserContext]:
    """A whole browser whose store and cache are on the disk, and outlive it."""
    with sync_playwright() as playwright:
        options: dict[str, Any] = {
            "executable_path": chromium_program(),
            "args": [_ONLY_LOOPBACK, *arguments],
        }
        with playwright.chromium.launch_persistent_context(folder, **options, **PHONE) as context:
            yield context


def as_table(examples: Iterable[Sequence[str]]) -> bytes:
    out = io.StringIO()
    csv.writer(out).writerows([("text", "label"), *examples])
    return out.getvalue().encode()


class Phone:
    """One tab. `faults` gathers its exceptions and console errors, but for requests that failed."""

    def __init__(self, context: BrowserContext, address: str, timeout_s: float = 60) -> None:
        self.page: Page = context.new_page()
        self.page.set_default_timeout(1000 * timeout_s)
        self.faults: list[str] = []
        self.allows_any_budget: Callable[[], bool] = lambda: False
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("console", self._note)
        try:
            self.page.goto(address)
        except Error as error:
            if "ERR_CERT_AUTHORITY_INVALID" not in error.message:
                raise
            self.page.click("#details-button")  # the browser's warning about a self-signed certificate
            self.page.click("#proceed-link")

    def _note(self, message: Any) -> None:
        if message.type == "error" and not _FAILED_REQUEST.search(message.text):
            self.faults.append(message.text)

    def agree(self, name: str = "") -> None:
        if self.allows_any_budget():
            self.page.get_by_label("Take part even with less noise").check()
        self.page.get_by_label("A name for this device").fill(name)
        self.page.get_by_role("button", name="Agree and join").click()

    def join(self, name: str = "", any_budget: bool = False) -> "Phone":
        if any_budget:
            self.allows_any_budget = lambda: True
        self.agree(name)
        self.page.locator("#consent").wait_for(state="hidden")
        self.page.locator("#views").wait_for()
        return self

    def view(self, name: str) -> None:
        self.page.locator("#views").get_by_role("button", name=name).click()

    def add_file(self, data: bytes, name: str = "mine.csv") -> str:
        """What the page says of it."""
        self.view("Examples")
        self.page.evaluate(
            "for (const id of ['added', 'problem']) document.getElementById(id).textContent = ''"
        )
        self.page.set_input_files("#file", {"name": name, "mimeType": "text/csv", "buffer": data})
        return self.page.locator("#added:has-text('Added'), #problem:not(:empty)").inner_text()

    def predict(self, text: str) -> str:
        """The label that the page shows."""
        self.view("Rate")
        self.page.fill("#text", "")
        self.page.locator("#guess bdi").wait_for(state="detached")
        self.page.fill("#text", text)
        return self.page.locator("#guess bdi").inner_text()

    def wait_for_state(self, word: str) -> None:
        self.page.locator("#state-word", has_text=word).wait_for()

    def call(self, name: str, *given: object) -> Any:
        """One of the functions that the page itself calls, for what is too much to type."""
        script = """async ([name, given]) => {
          const { device } = await import(new URL("dom.js", document.scripts[0].src));
          return device.call(name, ...given);
        }"""
        return self.page.evaluate(script, [name, given])

    def wait_until_fitted(self, head: str, examples: int) -> None:
        """Until it predicts with that head, and a personal part from so many examples."""
        for _ in range(3000):
            if self.call("status")["model"] == f"{head} {examples}":
                return
            self.page.wait_for_timeout(50)
        raise TimeoutError(f"The page never got there: {self.call('status')}")
