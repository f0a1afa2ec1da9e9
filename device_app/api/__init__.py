"""A device over loopback HTTP, for apps in any language."""

from typing import NamedTuple

DEFAULT_PORT = 8472


class Serving(NamedTuple):
    """Where a device answers apps, and the bearer token that they need."""

    url: str
    token: str
