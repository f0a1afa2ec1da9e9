"""Why a sound request is not carried out. Each has an HTTP status of its own."""

from ..protocol.errors import EdgewitError


class NotFound(EdgewitError):
    """There is no such thing, or it is not this caller's."""


class Conflict(EdgewitError):
    """The run's state rules it out."""


class CutShort(EdgewitError):
    """Only the start of an upload arrived, so the device should send it again."""


class Unwell(EdgewitError):
    """This process is stopping, or has failed through no fault of the request. Trying again may work."""
