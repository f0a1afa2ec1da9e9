"""The API as an OpenAPI 3.1 document, made from the types that the routes read and write.

python -m edgewit.coordinator.http.openapi > docs/openapi.json
"""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from ...federation.history import Round
from ...protocol import messages as wire
from ...protocol.version import PROTOCOL, PROTOCOL_HEADER
from ..reports import views
from ..reports.hardware import HardwareGroup
from ..reports.status import RunStatus
from ..store.costs import CostSoFar
from ..store.devices import DeviceStatus
from ..store.events import Event
from ..store.tokens import Role, TokenRecord
from . import operator_api as asked

_JSON, _BYTES = "application/json", "application/octet-stream"


class Health(msgspec.Struct, frozen=True):
    ok: bool


class UploadQuery(msgspec.Struct, frozen=True):
    examples: (
        Annotated[
            int, Meta(gt=-(10**18), lt=10**18, description="How many it rests on. A masked one has none.")
        ]
        | None
    ) = None


class Route(NamedTuple):
    """`answer` and `body` are each a message's type, or the media type of something that is not JSON."""

    request: str
    summary: str
    answer: Any
    body: Any = None
    query: Any = None
    errors: tuple[int, ...] = ()


# fmt: off
ROUTES: Mapping[Role | None, list[Route]] = {
    None: [Route("GET /healthz", "Whether the coordinator can reach its store", Health)],
    "enrol": [
        Route("POST /v1/enrol", "Join the run", wire.Admission, wire.Enrolment, errors=(409,)),
    ],
    "device": [
        Route("POST /v1/check-in", "Report, and ask for work", wire.Orders, wire.CheckIn),
        Route("POST /v1/heartbeat", "Say that a task is still in hand", wire.Receipt, wire.Heartbeat,
              errors=(404,)),
        Route("POST /v1/bench", "Send a benchmark's figures", wire.Receipt, wire.Bench),
        Route("POST /v1/leave", "Give up the enrolment, and free the name", wire.Receipt, wire.Departure),
        Route("GET /v1/blobs/{digest}", "A head or a bundle's file; takes a Range", _BYTES, errors=(416,)),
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
        Route("GET /v1/operator/history.csv", "Every event, for a spreadsheet", "text/csv"),
        Route("GET /v1/operator/rounds.csv", "Every round, for a spreadsheet", "text/csv"),
        Route("GET /v1/operator/devices.csv", "Every device, for a spreadsheet", "text/csv"),
        Route("GET /v1/operator/classifier.zip", "A head with its encoder, as ONNX", "application/zip",
              query=asked.ClassifierQuery, errors=(404,)),
        Route("GET /v1/operator/tokens", "Enrolment and operator tokens that work", list[TokenRecord]),
        Route("POST /v1/operator/tokens", "Make a token", asked.NewToken, asked.TokenRequest),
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


class _Schemas:
    """Gives a type's schema, and gathers the named ones that it refers to."""

    def __init__(self) -> None:
        self.named: dict[str, Any] = {}

    def of(self, kind: Any) -> dict[str, Any]:
        (schema,), named = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
        self.named |= named
        return schema

    def content(self, kind: Any) -> dict[str, Any]:
        if isinstance(kind, str):
            return {
                kind: {
                    "schema": {"type": "string"}
                    | ({} if "text/" in kind else {"format": "binary", "minLength": 1})
                }
            }
        return {_JSON: {"schema": self.of(kind)}}


def document() -> dict[str, Any]:
    schemas, paths = _Schemas(), {}
    for role, routes in ROUTES.items():
        for route in routes:
            method, path = route.request.split()
            paths.setdefault(path, {})[method.lower()] = _operation(route, role, schemas)
    schemas.named["Revocation"]["oneOf"] = [
        {"required": [name], "properties": {name: {"type": "string"}}} for name in ("device", "token")
    ]
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Edgewit coordinator",
            "version": str(PROTOCOL),
            "description": "Answers may gain fields, so a client passes over those that it does not know.",
        },
        "paths": paths,
        "components": {
            "securitySchemes": {
                role: {"type": "http", "scheme": "bearer", "description": f"A token with the role {role}."}
                for role in filter(None, ROUTES)
            },
            "responses": {
                str(status): {
                    "description": meaning,
                    "content": schemas.content(wire.TokenProblem if status == 401 else wire.Problem),
                }
                for status, meaning in _ERRORS.items()
            },
            "schemas": dict(sorted(schemas.named.items())),
        },
    }


def _operation(route: Route, role: Role | None, schemas: _Schemas) -> dict[str, Any]:
    in_path = re.findall(r"{(\w+)}", route.request)
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": schemas.of(_IN_PATHS[name])}
        for name in in_path
    ]
    for field in msgspec.structs.fields(route.query) if route.query else ():
        schema = schemas.of(field.type)
        schema = schema.get("anyOf", [schema])[0]  # a query has no null: the parameter is left out
        parameters.append({"name": field.name, "in": "query", "required": field.required, "schema": schema})
    is_devices = role in ("enrol", "device")
    if is_devices:
        schema = {"type": "integer", "const": PROTOCOL}
        parameters.append({"name": PROTOCOL_HEADER, "in": "header", "required": True, "schema": schema})

    errors = {503, *route.errors}
    for applies, statuses in (
        (role, {401, 403, 429}),
        (is_devices, {426}),
        (in_path, {404}),
        (route.query, {400}),
        (route.body, {400, 408, 413}),
    ):
        errors |= statuses if applies else set()
    responses: dict[str, Any] = {"200": {"description": "Done.", "content": schemas.content(route.answer)}}
    if 416 in errors:
        responses["206"] = {
            "description": "The range that was asked for.",
            "content": schemas.content(_BYTES),
        }
    responses |= {str(status): {"$ref": f"#/components/responses/{status}"} for status in sorted(errors)}

    operation = {
        "operationId": re.sub(r"\W+", "_", route.request.replace("/v1", "").lower()).strip("_"),
        "summary": route.summary,
        "security": [{role: []}] if role else [],
        "parameters": parameters,
        "responses": responses,
    }
    if route.body:
        operation["requestBody"] = {"required": True, "content": schemas.content(route.body)}
    return operation


def as_text() -> str:
    # JSON Schema's `$` is the very end of the text, which Python has to spell another way.
    return json.dumps(document(), indent=1).replace(r"(?![\\s\\S])", "$") + "\n"


if __name__ == "__main__":
    print(as_text(), end="")
