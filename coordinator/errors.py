"""Why a sound request is not carried out. Each has an HTTP status of its own."""

from ..protocol.errors import EdgewitError

NO_STORE = "The coordinator cannot use its store just now. Try again later."
"""What a request is told. The error itself says where the store is, which is the operator's business."""


class NotFound(EdgewitError):
    """There is no such thing, or it is not this caller's."""


class Conflict(EdgewitError):
    """The run's state rules it out."""


class CutShort(EdgewitError):
    """Only the start of an upload arrived, so the device should send it again."""


class Unwell(EdgewitError):
    """This process is stopping, or has failed through no fault of the request. Trying again may work."""
