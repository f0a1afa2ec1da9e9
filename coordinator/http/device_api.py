"""The routes that devices use. They run on the event loop, and leave each write to a thread."""

import re
from io import BytesIO

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.routing import Route

from ...protocol.errors import EdgewitError
from ...protocol.messages import MAX_ANSWER_BYTES, Bench, CheckIn, Departure, Enrolment, Heartbeat
from .. import enrolment
from .calls import Call, Endpoint, answer, answer_with_range, answer_with_result


async def enrol(call: Call) -> Response:
    message = await call.read_message(Enrolment)
    return answer(await run_in_threadpool(enrolment.enrol, call.fleet.store, message, call.token))


async def leave(call: Call) -> Response:
    await call.read_message(Departure)
    return answer(await run_in_threadpool(enrolment.leave, call.fleet.store, call.device))


async def check_in(call: Call) -> Response:
    return await answer_with_result(call.fleet.check_in(call.holder, await call.read_message(CheckIn)))


async def heartbeat(call: Call) -> Response:
    message = await call.read_message(Heartbeat)
    return await answer_with_result(call.fleet.heartbeat(call.device, message.task))


async def bench(call: Call) -> Response:
    message = await call.read_message(Bench)
    return answer(await run_in_threadpool(call.fleet.keep_bench, call.device, message))


async def download(call: Call) -> Response:
    blob = await call.gate.read(call.fleet.blobs.find, call.path_params["digest"])
    source = BytesIO(blob) if isinstance(blob, bytes) else call.open_until_answered(blob)
    return answer_with_range(source, call.headers.get("range"))


async def known_text(call: Call) -> Response:
    bundle = await call.gate.read(call.fleet.blobs.served_bundle)
    return answer(await run_in_threadpool(call.fleet.blobs.known_text, bundle))


async def upload(call: Call) -> Response:
    body = await call.read_body(MAX_ANSWER_BYTES)
    if not body:
        raise EdgewitError("The request has no body. Send the answer as safetensors.")
    examples = call.query_params.get("examples")
    if examples is not None and not re.fullmatch(r"-?[0-9]{1,18}", examples):
        raise EdgewitError("Give the number of examples as a whole number, such as ?examples=200.")
    count = None if examples is None else int(examples)
    return await answer_with_result(call.fleet.upload(call.device, call.path_params["task"], count, body))


ROUTES = [
    Route("/v1/check-in", Endpoint("device", check_in), methods=["POST"]),
    Route("/v1/answers/{task}", Endpoint("device", upload), methods=["PUT"]),
    Route("/v1/blobs/{digest}", Endpoint("device", download), methods=["GET"]),
    Route("/v1/known-text", Endpoint("device", known_text), methods=["GET"]),
    Route("/v1/heartbeat", Endpoint("device", heartbeat), methods=["POST"]),
    Route("/v1/bench", Endpoint("device", bench), methods=["POST"]),
    Route("/v1/enrol", Endpoint("enrol", enrol), methods=["POST"]),
    Route("/v1/leave", Endpoint("device", leave), methods=["POST"]),
]
