"""The keys that a release's commands printed with --json, and that its routes answered with."""

import json

import pytest

from tests.releases.history import latest_only
from tests.releases.inside.commands import describe_commands
from tests.releases.openapi import APPS, operations
from tests.releases.tour import Tour

pytestmark = latest_only

NEEDS_THE_NETWORK = {"data fetch"}
NEEDS_POSTGRES = {"coordinator move"}
KEYED_BY_DATA = {"device_counts", "uploads_to"}
"""Their keys are the states that devices are in at the moment, and coordinators' addresses."""


def keys(value, path=""):
    """The path of every key, at any depth. A list has those of all its items."""
    if isinstance(value, list):
        return {found for item in value for found in keys(item, f"{path}[]")}
    if not isinstance(value, dict):
        return set()
    inner = [keys(item, f"{path}.{key}") for key, item in value.items() if key not in KEYED_BY_DATA]
    return {f"{path}.{key}" for key in value}.union(*inner)


def lost_keys(old, new):
    assert all(map(keys, old.values()))
    lost = {name: keys(answer) - keys(new[name]) for name, answer in old.items()}
    return {name: sorted(paths) for name, paths in lost.items() if paths}


@pytest.fixture
def tours(release, today, once, old_bundle, tiny_model, ratings):
    routes = [request.removeprefix("GET ") for request in operations(release) if request.startswith("GET ")]

    def visit(code, folder):
        tour = Tour(code, folder)
        tour.visit_live(old_bundle, tour.visit_offline(old_bundle, tiny_model, ratings), routes)
        return {"commands": tour.commands, "routes": tour.routes}

    return [
        once(f"tour-{code.name}", lambda folder, code=code: visit(code, folder)) for code in (release, today)
    ]


def test_every_json_key_of_a_command_is_still_printed(release, tours):
    old, new = (tour["commands"] for tour in tours)
    with_json = {path for path, each in release.call(describe_commands).items() if "--json" in each["flags"]}
    assert old.keys() == with_json - NEEDS_THE_NETWORK - NEEDS_POSTGRES - {"demo"}
    assert "[].devices[].cost.energy.energy_j" in keys(old["coordinator status"])
    assert new.pop("coordinator labels list") == old.pop("coordinator labels list")
    assert lost_keys(old, new) == {}


def test_every_route_still_answers_with_its_media_type_and_its_keys(release, tours):
    old, new = (tour["routes"] for tour in tours)
    assert old.keys() == operations(release).keys() | operations(release, APPS).keys()
    assert {route: media for route, (media, _) in new.items()} == {r: media for r, (media, _) in old.items()}
    assert "[].bench.predict_energy.energy_j" in keys(old["GET /v1/operator/devices/{device}"])
    assert lost_keys(old, new) == {}


def test_every_json_key_of_the_demo_is_still_printed(release, today, old_bundle, tmp_path):
    def demo(code):
        with code.start(tmp_path / "demo", "demo", "--exit", "--json", "--bundle", old_bundle) as process:
            return {"demo": json.loads(process.finish())}

    assert lost_keys(demo(release), demo(today)) == {}
