"""Edgewit: on-device federated learning of personal text classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .classifier import Classifier
    from .device_app import Device
    from .protocol.errors import EdgewitError

__all__ = ["Classifier", "Device", "EdgewitError"]

_HOMES = {"Classifier": ".classifier", "Device": ".device_app", "EdgewitError": ".protocol.errors"}


def __getattr__(name: str) -> object:
    """Import on first use, since every command passes through here."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
