"""Showing the link that a browser joins by."""

from urllib.parse import urlsplit

from ...browser import runtime as browser_runtime
from ...protocol.addresses import is_loopback
from ..output import say, show_qr


def present_link(link: str, for_phones: str) -> None:
    """Its QR code, and what still keeps it from working. `for_phones` says how to get beyond loopback."""
    show_qr(link)
    if is_loopback(urlsplit(link).hostname or ""):
        say(f"That link works only on this machine. For phones, {for_phones}.")
    if not browser_runtime.is_intact(browser_runtime.served_folder()):
        say(f"Before a browser can join, run: edgewit data fetch {browser_runtime.NAME}")
