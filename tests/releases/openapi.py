"""Reading a side's OpenAPI document. The coordinator's own tests hold that document to its code."""

import json

COORDINATOR, APPS = "openapi.json", "device-openapi.json"


def read_document(code, name=COORDINATOR):
    """With every reference replaced by what it refers to, so that a schema's name does not matter."""
    document = json.loads((code.source / "docs" / name).read_text(encoding="utf-8"))

    def resolved(value):
        if isinstance(value, list):
            return [resolved(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "$ref" in value:
            _, _, section, name = value["$ref"].split("/")
            return resolved(document["components"][section][name])
        return {key: resolved(item) for key, item in value.items()}

    return resolved(document)


def operations(code, document=COORDINATOR):
    """By request, such as "GET /healthz". The devices' routes are left out, since they have a version."""
    paths = read_document(code, document)["paths"]
    found = {f"{method.upper()} {path}": paths[path][method] for path in paths for method in paths[path]}
    return {request: each for request, each in found.items() if not _is_for_devices(each)}


def _is_for_devices(operation):
    return any(role in ("enrol", "device") for choice in operation.get("security", ()) for role in choice)


def fields(schema, path=""):
    """Yield the (path, schema) of a value and of all that is in it. A union gives one for each member."""
    for member in schema.get("anyOf", ()):
        yield from fields(member, path)
    if "anyOf" not in schema:
        yield path, schema
    for name, inner in schema.get("properties", {}).items():
        yield from fields(inner, f"{path}.{name}")
    for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(keyword), dict):
            yield from fields(schema[keyword], path + step)
