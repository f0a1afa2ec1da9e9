"""Reading a live fleet's uploads from the bytes that a relay has carried."""

import re
from collections import Counter, defaultdict

from edgewit.demo.links import Carried

_UPLOAD = re.compile(rb"PUT /v1/answers/([0-9a-f]{32})")
_INPUT = re.compile(rb'PUT .*?Bearer (\S+).*?"(?:masked|features|descent|hits)".*?}} *(.{24})', re.DOTALL)


class Wiretap:
    """The uploads and receipts that crossed the link, so that the audit does not take the store's word."""

    def __init__(self, traffic: list[Carried]) -> None:
        self._traffic = traffic
        self._asked: dict[int, tuple[str, bytes]] = {}  # by connection: the task, and the answer so far
        self.sent: Counter[str] = Counter()
        self.acknowledged: set[str] = set()
        self.inputs = defaultdict[str, set[bytes]](set)
        """By a device's token, the start of each different input that it has begun to send."""
        self._requests: dict[int, bytes] = {}  # by connection, until an input's start has been seen

    def uploads(self) -> int:
        """Read what is new, and return how many uploads have begun."""
        while self._traffic:
            _, connection, direction, data = self._traffic.pop(0)
            if direction == "up":
                self._note_input(connection, data)
                if found := _UPLOAD.match(data):
                    self._asked[connection] = found[1].decode(), b""
                    self.sent[found[1].decode()] += 1
                elif data.startswith((b"GET /", b"POST /")):  # the upload's answer was a proxy's own page
                    self._asked.pop(connection, None)
            elif connection in self._asked:
                task, answer = self._asked.pop(connection)
                if b"}" not in (answer := answer + data):
                    self._asked[connection] = task, answer
                elif b'"accepted"' in answer:
                    self.acknowledged.add(task)
        return self.sent.total()

    def _note_input(self, connection: int, data: bytes) -> None:
        request = data if _UPLOAD.match(data) else self._requests.pop(connection, b"") + data
        if found := _INPUT.match(request):
            self.inputs[found[1].decode()].add(found[2])
        elif _UPLOAD.match(request):
            self._requests[connection] = request
