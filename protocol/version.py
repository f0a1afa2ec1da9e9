"""The version of the wire. A device and a coordinator work together only if theirs are the same."""

PROTOCOL = 2
PROTOCOL_HEADER = "Edgewit-Protocol"
"""Every request of a device has this header, and so does every answer of a coordinator."""


def stated_protocol(header: str | None) -> int:
    """The version that the header states. The wire had no header while its version was 1."""
    return int(header) if header and header.isdecimal() and len(header) < 10 else 1
