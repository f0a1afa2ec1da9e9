"""Describing routes as an OpenAPI 3.1 document, from the types that they read and write."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from ..protocol.messages import Problem


class Route(NamedTuple):
    """`answer` and `body` are each a message's type, or the media type of something that is not JSON."""

    request: str
    summary: str
    answer: Any
    body: Any = None
    query: Any = None
    errors: tuple[int, ...] = ()


class Document:
    """Gathers operations, and the named schemas that they refer to. `errors` says what each status means."""

    def __init__(self, title: str, version: str, errors: Mapping[int, str]) -> None:
        advice = "Answers may gain fields, so a client passes over those that it does not know."
        self._info = {"title": title, "version": version, "description": advice}
        self._paths: dict[str, Any] = {}
        self.schemas: dict[str, Any] = {}
        self.errors = {
            str(status): {"description": meaning, "content": self.content(Problem)}
            for status, meaning in errors.items()
        }

    def schema(self, kind: Any) -> dict[str, Any]:
        (schema,), named = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
        self.schemas |= named
        return schema

    def content(self, kind: Any) -> dict[str, Any]:
        if not isinstance(kind, str):
            return {"application/json": {"schema": self.schema(kind)}}
        binary = {} if kind.startswith("text/") else {"format": "binary", "minLength": 1}
        return {kind: {"schema": {"type": "string"} | binary}}

    def add(self, route: Route, name: str, errors: Iterable[int], **more: object) -> dict[str, Any]:
        """Return the route's operation, which can fail with its own errors and with these."""
        responses: dict[str, Any] = {"200": {"description": "Done.", "content": self.content(route.answer)}}
        for status in sorted({*route.errors, *errors}):
            responses[str(status)] = {"$ref": f"#/components/responses/{status}"}
        fields = msgspec.structs.fields(route.query) if route.query else ()
        operation = {"operationId": name, "summary": route.summary, **more}
        operation |= {"parameters": [self._parameter(field) for field in fields], "responses": responses}
        if route.body:
            operation["requestBody"] = {"required": True, "content": self.content(route.body)}
        method, path = route.request.split()
        self._paths.setdefault(path, {})[method.lower()] = operation
        return operation

    def _parameter(self, field: msgspec.structs.FieldInfo) -> dict[str, Any]:
        schema = self.schema(field.type)
        schema = schema.get("anyOf", [schema])[0]  # a query has no null: the parameter is left out
        if field.default not in (None, msgspec.NODEFAULT):
            schema["default"] = field.default
        return {"name": field.name, "in": "query", "required": field.required, "schema": schema}

    def whole(self, tokens: Mapping[str, str], **more: object) -> dict[str, Any]:
        """`tokens` describes each kind of bearer token, by its name."""
        schemes = {
            name: {"type": "http", "scheme": "bearer", "description": about} for name, about in tokens.items()
        }
        schemas = dict(sorted(self.schemas.items()))
        components = {"securitySchemes": schemes, "responses": self.errors, "schemas": schemas}
        about = {"openapi": "3.1.0", "info": self._info, **more}
        return about | {"paths": self._paths, "components": components}


def as_json(document: Mapping[str, Any]) -> str:
    # JSON Schema's `$` is the very end of the text, which Python has to spell another way.
    return json.dumps(document, indent=1).replace(r"(?![\\s\\S])", "$") + "\n"
