"""Refusing a device that speaks another version of the wire."""

from collections.abc import Mapping

from ...protocol.version import PROTOCOL, PROTOCOL_HEADER, stated_protocol

_HEADER = PROTOCOL_HEADER.lower().encode()
_UPGRADE_DEVICE = (
    "This device runs an older Edgewit than its coordinator. Upgrade Edgewit on the device, and start "
    "it again. Its examples and its enrolment stay, and it still predicts."
)
_RELOAD_PAGE = "This page is older than its coordinator. Reload it. Your examples stay."
_UPGRADE_COORDINATOR = "The coordinator runs an older Edgewit than this device. Upgrade the coordinator."


def refusal(headers: Mapping[bytes, bytes]) -> tuple[int, str] | None:
    """The status and the words for a request with these headers, or None if the version is ours."""
    header = headers.get(_HEADER, b"").decode("latin-1")
    version = stated_protocol(header)
    if version == PROTOCOL:
        return None
    if version > PROTOCOL:
        return 426, _UPGRADE_COORDINATOR
    if b"sec-fetch-site" in headers:  # which only browsers send
        # A page that states no version would hide the words of a 426, and would give up its enrolment.
        return 426 if header else 400, _RELOAD_PAGE
    return 426, _UPGRADE_DEVICE
