"""The routes that devices use."""

import re

from flask import Blueprint, Response, request, send_file

from ...protocol.errors import EdgewitError
from ...protocol.messages import (
    MAX_ANSWER_BYTES,
    Bench,
    CheckIn,
    Departure,
    Enrolment,
    Heartbeat,
)
from ...web.exchange import answer, answer_later, bearer, read_body, read_message
from .. import enrolment
from .access import caller, fleet, take_download_turn
from .problems import explain

api = Blueprint("api", __name__, url_prefix="/v1")

QUICK_PATHS = ("/v1/check-in", "/v1/answers/", "/v1/blobs/", "/v1/heartbeat")
"""Those of a round, whose views never wait for long."""

_BYTES = "application/octet-stream"


@api.post("/enrol")
def enrol() -> Response:
    caller("enrol")
    return answer(enrolment.enrol(fleet().store, read_message(Enrolment), bearer()))


@api.post("/leave")
def leave() -> Response:
    device = caller("device").device
    assert device is not None
    read_message(Departure)
    return answer(enrolment.leave(fleet().store, device))


@api.post("/check-in")
def check_in() -> Response:
    holder = caller("device")
    return answer_later(fleet().check_in(holder, read_message(CheckIn)), explain)


@api.post("/heartbeat")
def heartbeat() -> Response:
    device = caller("device").device
    assert device is not None
    return answer_later(fleet().heartbeat(device, read_message(Heartbeat).task), explain)


@api.post("/bench")
def bench() -> Response:
    device = caller("device").device
    assert device is not None
    return answer(fleet().keep_bench(device, read_message(Bench)))


@api.get("/blobs/<digest>")
def download(digest: str) -> Response:
    caller("device")
    blob = fleet().blobs.find(digest)
    if isinstance(blob, bytes):
        return Response(blob, mimetype=_BYTES).make_conditional(request, True, len(blob))  # type: ignore[return-value]
    take_download_turn()
    return send_file(blob.resolve(), _BYTES, etag=digest)


@api.put("/answers/<task>")
def upload(task: str) -> Response:
    device = caller("device").device
    assert device is not None
    body = read_body(MAX_ANSWER_BYTES)
    if not body:
        raise EdgewitError("The request has no body. Send the answer as safetensors.")
    examples = request.args.get("examples")
    if examples is not None and not re.fullmatch(r"-?[0-9]{1,18}", examples):
        raise EdgewitError("Give the number of examples as a whole number, such as ?examples=200.")
    return answer_later(
        fleet().upload(device, task, None if examples is None else int(examples), body), explain
    )
