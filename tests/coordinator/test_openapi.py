"""The OpenAPI file, against the code and against a running coordinator."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from edgewit.coordinator import tokens
from edgewit.coordinator.fleet import Fleet
from edgewit.coordinator.http import access, device_api, openapi
from edgewit.coordinator.http.app import create_app
from edgewit.coordinator.http.throttle import Throttle
from edgewit.protocol.messages import Cost, Energy, Hardware, Receipt, Report
from tests.rig import metrics

FILE = Path(__file__).parents[2] / "docs" / "openapi.json"


def operations():
    for path, methods in json.loads(FILE.read_text(encoding="utf-8"))["paths"].items():
        for method, operation in methods.items():
            yield (
                f"{method.upper()} {path}",
                next((role for need in operation["security"] for role in need), None),
            )


def test_the_file_is_what_the_code_generates():
    assert FILE.read_text(encoding="utf-8") == openapi.as_text(), f"Write it again:\n{openapi.__doc__}"


def test_the_file_lists_exactly_the_routes_that_are_served(rig):
    served = {f"{method} {each.path}" for each in device_api.ROUTES for method in each.methods - {"HEAD"}}
    for rule in create_app(Fleet(rig.create().store)).url_map.iter_rules():
        if not rule.endpoint.startswith(("dashboard.", "join.")):
            choice = re.search(r"<any\((.*?)\):\w+>", rule.rule)
            paths = (
                [rule.rule.replace(choice[0], c) for c in choice[1].split(", ")] if choice else [rule.rule]
            )
            for method in rule.methods - {"HEAD", "OPTIONS"}:
                served |= {re.sub(r"<(?:[^>]*:)?(\w+)>", r"{\1}", f"{method} {path}") for path in paths}
    assert served == {request for request, _ in operations()}


SETTINGS = """
seed = 1
[generation]
max-examples = 15
database = "none"
[phases.stateful]
enabled = false
[checks.missing_required_header]
expected-statuses = [401, 426]
[checks.negative_data_rejection]
expected-statuses = [400, 401, 403, 404, 426]
[checks.positive_data_acceptance]
expected-statuses = [200, 404, 409]
"""


@pytest.mark.by_hand
def test_schemathesis_finds_no_answer_that_the_file_does_not_allow(rig, monkeypatch, tmp_path):
    monkeypatch.setattr(access, "Throttle", lambda **_: Throttle(1e9, 10**9))  # or 429 would hide the rest
    monkeypatch.setattr("edgewit.coordinator.fleet.intake.MAX_WAIT_S", 0.01)
    # A device that had really left would get 401 for all the rest.
    monkeypatch.setattr("edgewit.coordinator.enrolment.leave", lambda *_: Receipt("accepted"))
    fuzzed, other = rig.start(rounds=5).puppets("the device that is fuzzed", "the other device")
    for puppet in (fuzzed, other):
        task = puppet.task()
        puppet.train(task=task)
        cost = Cost(1, 1, 1, 1, 1, 1, 1, Energy(1, "rapl", "package"))
        puppet.check_in(report=Report(task.id, cost), hardware=Hardware("Linux", "aarch64", "A72", 4, 4000))
    fuzzed.evaluate(metrics()), other.evaluate(metrics())

    keys = {"enrol": rig.keys.token, "device": fuzzed.token, "operator": rig.keys.operator_token}
    auth = "".join(f'[auth.openapi.{role}]\nbearer = "{token}"\n' for role, token in keys.items())
    # Generated ids would only ever get 404, so the file is given real ones as examples.
    real = {"digest": rig.run().head, "task": fuzzed.task().id, "number": 1, "device": 1}
    document = json.loads(FILE.read_text(encoding="utf-8"))
    for operation in (operation for methods in document["paths"].values() for operation in methods.values()):
        for parameter in operation["parameters"]:
            if parameter["name"] in real:
                parameter["example"] = real[parameter["name"]]
    (tmp_path / "openapi.json").write_text(json.dumps(document))
    (tmp_path / "schemathesis.toml").write_text(SETTINGS + auth)

    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        "openapi.json",
        "--url",
        rig.url,
        "--no-color",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Tested: {len(list(operations()))}" in done.stdout
    for role, token in keys.items():  # so no request was turned away for a token that the run had revoked
        tokens.authenticate(rig.store, token, role)
