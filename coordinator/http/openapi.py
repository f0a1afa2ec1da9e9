"""The API as an OpenAPI 3.1 document, made from the types that the routes read and write.

python -m edgewit.coordinator.http.openapi > docs/openapi.json
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ...federation.history import Round
from ...protocol import messages as wire
from ...protocol.version import PROTOCOL, PROTOCOL_HEADER
from ...web.openapi import Document, Route, as_json
from ..reports import views
from ..reports.hardware import HardwareGroup
from ..reports.status import RunStatus
from ..store.costs import CostSoFar
from ..store.devices import DeviceStatus
from ..store.events import Event
from ..store.tokens import Role, TokenRecord
from . import operator_api as asked

_BYTES = "application/octet-stream"


class Health(msgspec.Struct, frozen=True):
    ok: bool


class UploadQuery(msgspec.Struct, frozen=True):
    examples: (
        Annotated[
            int, Meta(gt=-(10**18), lt=10**18, description="How many it rests on. A masked one has none.")
        ]
        | None
    ) = None


# fmt: off
ROUTES: Mapping[Role | None, list[Route]] = {
    None: [
        Route("GET /healthz", "Whether the coordinator can reach its store", Health),
        Route("GET /root.crt", "Its own root certificate, for a phone to install",
              "application/x-x509-ca-cert", errors=(404,)),
    ],
    "enrol": [
        Route("POST /v1/enrol", "Join the run", wire.Admission, wire.Enrolment, errors=(409,)),
    ],
    "device": [
        Route("POST /v1/check-in", "Report, and ask for work", wire.CheckInReply, wire.CheckIn),
        Route("POST /v1/heartbeat", "Say that a task is still in hand", wire.Receipt, wire.Heartbeat,
              errors=(404,)),
        Route("POST /v1/bench", "Send a benchmark's figures", wire.Receipt, wire.Bench),
        Route("POST /v1/leave", "Give up the enrolment, and free the name", wire.Receipt, wire.Departure),
        Route("GET /v1/blobs/{digest}", "A file, by its hash; takes a Range", _BYTES, errors=(416,)),
        Route("GET /v1/known-text", "A text's features, to check an encoder by", wire.KnownText),
        Route("PUT /v1/answers/{task}", "Upload a task's answer, masked or not, as safetensors", wire.Receipt,
              _BYTES, UploadQuery),
    ],
    "operator": [
        Route("GET /metrics", "The run, for Prometheus", "text/plain"),
        Route("GET /v1/operator/status", "Where the run stands", RunStatus),
        Route("GET /v1/operator/rounds", f"Up to {asked.MAX_ROUNDS:,} closed rounds", list[Round],
              query=asked.RoundQuery),
        Route("GET /v1/operator/rounds/{number}", "One round's tasks", views.Timeline, query=asked.PageQuery),
        Route("GET /v1/operator/devices", "Find devices", views.Page[DeviceStatus], query=asked.DeviceQuery),
        Route("GET /v1/operator/devices/{device}", "One device and its tasks", views.DeviceDetail),
        Route("GET /v1/operator/hardware", "Costs by kind of hardware", views.Page[HardwareGroup],
              query=asked.PageQuery),
        Route("GET /v1/operator/heads", "The kept heads", views.Page[views.KeptHead], query=asked.PageQuery),
        Route("GET /v1/operator/costs", "Scores against the costs so far, for some rounds", list[CostSoFar]),
        Route("GET /v1/operator/history", "The run's events", views.Page[Event], query=asked.HistoryQuery),
        Route("GET /v1/operator/marks", "The operator's latest changes", list[Event]),
        Route("GET /v1/operator/costs.csv", "Scores against the costs so far, for every round", "text/csv"),
        Route("GET /v1/operator/labels.csv", "The served head's scores by label", "text/csv"),
        Route("GET /v1/operator/history.csv", "Every event, for a spreadsheet", "text/csv"),
        Route("GET /v1/operator/rounds.csv", "Every round, for a spreadsheet", "text/csv"),
        Route("GET /v1/operator/devices.csv", "Every device, for a spreadsheet", "text/csv"),
        Route("GET /v1/operator/classifier.zip", "A head with its encoder, as ONNX", "application/zip",
              query=asked.ClassifierQuery, errors=(404,)),
        Route("GET /v1/operator/tokens", "Enrolment and operator tokens that work", list[TokenRecord]),
        Route("POST /v1/operator/tokens", "Make a token", asked.NewToken, asked.TokenRequest),
        Route("POST /v1/operator/join-token", "The overview's token", asked.NewToken, asked.JoinRequest),
        Route("POST /v1/operator/pause", "Hand out no more tasks", RunStatus, errors=(409,)),
        Route("POST /v1/operator/resume", "Go on after a pause or a stop", RunStatus, errors=(409,)),
        Route("POST /v1/operator/stop", "End the run now", RunStatus, errors=(409,)),
        Route("POST /v1/operator/add-rounds", "Run more rounds", RunStatus, asked.MoreRounds, errors=(409,)),
        Route("POST /v1/operator/rollback", "Serve a kept head, and train on from it", RunStatus,
              asked.Rollback, errors=(404, 409)),
        Route("POST /v1/operator/revoke", "Shut out a device, or withdraw a token", RunStatus,
              asked.Revocation, errors=(404,)),
    ],
}
# fmt: on

_IN_PATHS = {"digest": wire.Sha256, "task": wire.Id, "number": asked.Ordinal, "device": asked.Ordinal}
_ERRORS = {
    400: "The request is not valid.",
    401: "The token is missing, unknown, revoked or out of date.",
    403: "The token has another role.",
    404: "There is no such thing, or it is not this caller's.",
    408: "The body came too slowly, or was cut short. Send it again.",
    409: "The run's state rules it out.",
    413: f"The body is over {wire.MAX_MESSAGE_BYTES:,} bytes, or for an upload {wire.MAX_ANSWER_BYTES:,}.",
    416: "The range lies outside the blob.",
    426: "The device and the coordinator speak different versions. The answer says which to upgrade.",
    429: "The caller is over its rate limit. Wait for Retry-After.",
    503: "The coordinator is busy, or cannot use its store. Try later.",
}


def document() -> dict[str, Any]:
    api = Document("Edgewit coordinator", str(PROTOCOL), _ERRORS)
    api.errors["401"]["content"] = api.content(wire.TokenProblem)
    for role, routes in ROUTES.items():
        for route in routes:
            _add(api, route, role)
    api.schemas["Revocation"]["oneOf"] = [
        {"required": [name], "properties": {name: {"type": "string"}}} for name in ("device", "token")
    ]
    return api.whole({role: f"A token with the role {role}." for role in ROUTES if role})


def _add(api: Document, route: Route, role: Role | None) -> None:
    in_path, is_devices = re.findall(r"{(\w+)}", route.request), role in ("enrol", "device")
    errors = {503}
    for applies, statuses in (
        (role, {401, 403, 429}),
        (is_devices, {426}),
        (in_path, {404}),
        (route.query, {400}),
        (route.body, {400, 408, 413}),
    ):
        errors |= statuses if applies else set()
    title = re.sub(r"\W+", "_", route.request.replace("/v1", "").lower()).strip("_")
    operation = api.add(route, title, errors, security=[{role: []}] if role else [])
    operation["parameters"][:0] = [
        {"name": name, "in": "path", "required": True, "schema": api.schema(_IN_PATHS[name])}
        for name in in_path
    ]
    if is_devices:
        schema = {"type": "integer", "const": PROTOCOL}
        header = {"name": PROTOCOL_HEADER, "in": "header", "required": True, "schema": schema}
        operation["parameters"].append(header)
    if 416 in route.errors:
        partial = {"description": "The range that was asked for.", "content": api.content(_BYTES)}
        operation["responses"]["206"] = partial


def as_text() -> str:
    return as_json(document())


if __name__ == "__main__":
    print(as_text(), end="")
