"""A device: its private examples, its personal model and the agent that trains with the fleet."""

from ..protocol.errors import EdgewitError
from ..texts.reading.tables import Columns
from .device import Device
from .enrolment.participation import Participation
from .examples.adding import Added
from .model import Prediction
from .status import DeviceStatus, Left
from .store.listing import Example
from .trust.evaluating import Evaluation

__all__ = [
    "Added",
    "Columns",
    "Device",
    "DeviceStatus",
    "EdgewitError",
    "Evaluation",
    "Example",
    "Left",
    "Participation",
    "Prediction",
]
