"""The API as an OpenAPI 3.1 document, made from the types that the routes read and write.

python -m edgewit.device_app.api.openapi > docs/device-openapi.json
"""

import json
from typing import Any

import msgspec

from ...protocol.messages import Problem
from . import DEFAULT_PORT
from .messages import MAX_BODY_BYTES, MAX_TEXTS
from .routes import ROUTES, AppRoute
from .token import TOKEN_FILE

_ERRORS = {
    400: "The request is not valid, or names a label or a text that the device does not have.",
    401: "The token is missing or wrong.",
    403: "The request came from a web page, or by another host name.",
    408: "The body came too slowly, or was cut short. Send it again.",
    413: f"The body is over {MAX_BODY_BYTES:,} bytes, or has over {MAX_TEXTS:,} texts.",
    415: "The body's type is not application/json.",
    503: "The device cannot use its store, as when the disk is full.",
}
_ONLY_WITH_A_BODY = {408, 413, 415}


def document() -> dict[str, Any]:
    kinds = [Problem, *(kind for route in ROUTES for kind in (route.asked, route.answer) if kind)]
    found, named = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schemas, paths = dict(zip(kinds, found, strict=True)), {}
    for route in ROUTES:
        operation = paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
        if route.asked and route.method == "GET":
            operation["parameters"] = _parameters(named.pop(route.asked.__name__))
    token = {
        "type": "http",
        "scheme": "bearer",
        "description": f"It is in {TOKEN_FILE}, in the device's home.",
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Edgewit device",
            "version": "1",
            "description": "Answers may gain fields, so a client passes over those that it does not know.",
        },
        "servers": [
            {"url": "http://127.0.0.1:{port}", "variables": {"port": {"default": str(DEFAULT_PORT)}}}
        ],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": token},
            "responses": {
                str(status): {"description": meaning, "content": _json(schemas[Problem])}
                for status, meaning in _ERRORS.items()
            },
            "schemas": dict(sorted(named.items())),
        },
    }


def _operation(route: AppRoute, schemas: dict[Any, dict[str, Any]]) -> dict[str, Any]:
    has_body = route.method == "POST"
    responses: dict[str, Any] = {"200": {"description": "Done.", "content": _json(schemas[route.answer])}}
    for status in _ERRORS:
        if has_body or status not in _ONLY_WITH_A_BODY:
            responses[str(status)] = {"$ref": f"#/components/responses/{status}"}
    operation = {"operationId": route.handle.__name__, "summary": route.summary, "responses": responses}
    if has_body:
        operation["requestBody"] = {"required": True, "content": _json(schemas[route.asked])}
    return operation


def _parameters(query: dict[str, Any]) -> list[dict[str, Any]]:
    """A query has no null: the parameter is left out."""
    return [
        {"name": name, "in": "query", "required": False, "schema": schema.get("anyOf", [schema])[0]}
        for name, schema in query["properties"].items()
    ]


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}


def as_text() -> str:
    return json.dumps(document(), indent=1) + "\n"


if __name__ == "__main__":
    print(as_text(), end="")
