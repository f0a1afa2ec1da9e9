"""Every route of a release's OpenAPI document, with what it took and what it answered."""

import math
import re
from collections import defaultdict

import pytest

from tests.releases.fleets import FIRST_RELEASE
from tests.releases.openapi import APPS, COORDINATOR, fields, operations


@pytest.fixture
def routes(release, today):
    """The (request, old operation, new operation) of each of the operator's routes, and of the apps'."""
    found = []
    for document in (COORDINATOR, APPS) if release.name != FIRST_RELEASE else (COORDINATOR,):
        old, new = operations(release, document), operations(today, document)
        assert old and old.keys() <= new.keys()
        found += [(request, old[request], new[request]) for request in old]
    return found


def by_path(schemas):
    found = defaultdict(list)
    for place, schema in schemas.items():
        for path, member in fields(schema, place):
            found[path].append(member)
    return dict(found)


def inputs(operation):
    """A request as one object, whose fields are its parameters and its body."""
    parts = {f"{each['in']}:{each['name']}": each for each in operation.get("parameters", ())}
    body = operation.get("requestBody", {})
    for media, content in body.get("content", {}).items():
        parts[media] = {**content, "required": body.get("required")}
    properties = {name: part["schema"] for name, part in parts.items()}
    required = [name for name, part in parts.items() if part.get("required")]
    return by_path({"request": {"type": "object", "properties": properties, "required": required}})


def outputs(operation):
    return by_path(
        {
            f"{status} {media}": content["schema"]
            for status, response in operation["responses"].items()
            for media, content in response["content"].items()
        }
    )


def kind(schema):
    return schema.get("type", "string")  # an enum has no type, and all of ours are of strings


def takes_all_of(new, old):
    if "enum" in new and not set(old.get("enum", [None])) <= set(new["enum"]):
        return False
    return (
        kind(new) in (kind(old), "number" if kind(old) == "integer" else None)
        and set(new.get("required", ())) <= set(old.get("required", ()))
        and all(new.get(bound, -math.inf) <= old.get(bound, -math.inf) for bound in ("minimum", "minLength"))
        and all(new.get(bound, math.inf) >= old.get(bound, math.inf) for bound in ("maximum", "maxLength"))
    )


def test_every_route_is_still_documented_and_takes_the_same_token(release, today):
    old, new = (
        {request: each["security"] for request, each in operations(code).items()} for code in (release, today)
    )
    assert {request: new.get(request) for request in old} == old


def test_every_route_is_still_served(release, today, old_bundle, tmp_path):
    """A route that is there asks for a token, where one that is gone would be a 404 or a 405."""
    expected = {request: 401 if each["security"] else 200 for request, each in operations(release).items()}
    with today.serve(today.init(tmp_path / "run", old_bundle)) as coordinator:
        found = {
            request: coordinator.request(*re.sub(r"{\w+}", "1", request).split(), token="ew_unknown").status
            for request in expected
        }
        assert coordinator.request("GET", "/v1/operator/no-such-route", token="ew_unknown").status == 404
    assert found == expected


def test_every_request_that_it_took_is_still_valid(routes):
    problems = []
    for request, old, new in routes:
        now = inputs(new)
        for path, members in inputs(old).items():
            for member in members:
                if not any(takes_all_of(candidate, member) for candidate in now.get(path, ())):
                    problems.append(f"{request}: {path} is gone, takes less or requires more")
    assert problems == []


def test_every_field_of_an_answer_is_still_there_with_its_type(routes):
    problems = []
    for request, old, new in routes:
        now = outputs(new)
        for path, members in outputs(old).items():
            kinds = [{kind(each) for each in side} - {"null"} for side in (members, now.get(path, ()))]
            always = [
                {n for each in side for n in each.get("required", ())}
                for side in (members, now.get(path, ()))
            ]
            if kinds[0] != kinds[1]:
                problems.append(f"{request}: {path} is gone, or has another type")
            elif lost := always[0] - always[1]:
                problems.append(f"{request}: {path} may now lack {sorted(lost)}")
    assert problems == []
