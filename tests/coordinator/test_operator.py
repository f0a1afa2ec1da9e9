"""The operator's routes and commands, against a real coordinator."""

import csv
import io
import json
import zipfile

import pytest
import urllib3
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from edgewit.cli.coordinator import coordinator
from edgewit.coordinator.fleet import Fleet
from edgewit.coordinator.http.app import create_app
from edgewit.coordinator.reports import views
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.messages import Energy
from edgewit.protocol.version import PROTOCOL, PROTOCOL_HEADER
from tests.coordinator.eventful import SCRIPT, eventful, report_cost
from tests.rig import edgewit_json, metrics


def call(rig, path, body=None, token=None):
    url = rig.url + (path if path.startswith("/") else f"/v1/operator/{path}")
    headers = {"Authorization": f"Bearer {rig.keys.operator_token if token is None else token}"}
    headers |= {PROTOCOL_HEADER: str(PROTOCOL)} if path == "/v1/check-in" else {}
    return urllib3.request("GET" if body is None else "POST", url, json=body, headers=headers, retries=False)


def ask(rig, path, body=None):
    response = call(rig, path, body)
    assert response.status == 200, response.data
    return response.json()


def command(rig, name, *arguments):
    result = CliRunner().invoke(
        coordinator, [name, str(rig.folder), *map(str, arguments)], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout_bytes


def sheet(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"))))


@pytest.mark.by_hand
def test_every_route_but_the_shell_needs_an_operator(rig):
    [device] = rig.start().puppets("one")
    rules = [
        r for r in create_app(Fleet(rig.store)).url_map.iter_rules() if r.endpoint.startswith("operator.")
    ]
    assert len(rules) > 10
    for rule in rules:
        values = {"number": 1, "device": 1, "action": "stop", "table": "devices"}
        _, path = rule.build({name: values[name] for name in rule.arguments})
        body = {} if "POST" in rule.methods else None
        statuses = [call(rig, path, body, token).status for token in ("", rig.keys.token, device.token)]
        assert statuses == [401, 403, 403], path
    assert not rig.run().stopped
    shell = call(rig, "/", token="")
    assert shell.status == 200
    assert "default-src 'self'" in shell.headers["Content-Security-Policy"]
    assert call(rig, "/static/..%2fschema.sql", token="").status == 404


def test_another_site_has_no_cookie_to_ride_and_no_leave_to_send_the_header(rig):
    assert "Set-Cookie" not in call(rig.start(), "status").headers
    preflight = {"Origin": "https://elsewhere.example", "Access-Control-Request-Headers": "authorization"}
    response = urllib3.request("OPTIONS", f"{rig.url}/v1/operator/stop", headers=preflight)
    assert not [name for name in response.headers if name.lower().startswith("access-control")]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("devices?page=0", None, 400),
        ("devices?order=name;drop", None, 400),
        (f"devices/{10**30}", None, 404),
        ("devices/7", None, 404),
        ("rounds/7", None, 404),
        ("classifier.zip?head=zzzz", None, 404),
        ("add-rounds", {"count": 10**30}, 409),
        ("tokens", {"role": "device"}, 400),
        ("tokens", {"days": 0}, 400),
        ("revoke", {}, 400),
        ("revoke", {"device": "nobody"}, 404),
    ],
)
def test_bad_input_is_explained(rig, path, body, status):
    response = call(rig.start(), path, body)
    assert (response.status, bool(response.json()["error"])) == (status, True)


@pytest.mark.by_hand
@pytest.mark.both_databases
def test_a_timeline_puts_trouble_first(rig):
    eventful(rig)
    timeline = ask(rig, "rounds/1")
    tasks = timeline["tasks"]["items"]
    assert [(task["name"], task["status"]) for task in tasks[:3]] == [
        (SCRIPT, "refused"),
        ("sleepy", "late"),
        ("Émile", "declined"),
    ]
    assert tasks[0]["reason"] == "The answer cannot be used: it claims fewer than one example."
    assert (timeline["stragglers"], timeline["counts"]["accepted"]) == (1, 2)


@pytest.mark.by_hand
def test_an_open_round_that_was_called_off_shows_only_its_new_tasks(rig):
    first, _ = rig.start().puppets("a", "b")
    first.train()
    ask(rig, "rollback", {"head": "0"})
    first.task()
    timeline = ask(rig, "rounds/1")
    assert (timeline["closed"], timeline["counts"]) == (None, {"pending": 2})


@pytest.mark.by_hand
@pytest.mark.both_databases
def test_devices_are_searched_as_text_filtered_and_paged(rig):
    rig.start(min_devices=99).puppets("Émile", "100%", *(f"pi-{n:02}" for n in range(28)))[1].check_in(
        "sitting_out", reason="On battery."
    )

    def names(query):
        return [device["name"] for device in ask(rig, f"devices?{query}")["items"]]

    assert names("search=%C3%A9MI") == ["Émile"]
    assert names("search=%25") == names("state=sitting_out") == ["100%"]
    assert names("search=pi&page=2") == names("search=pi&page=9") == ["pi-25", "pi-26", "pi-27"]


@given(st.lists(st.integers(), max_size=120))
def test_pages_hold_every_item_once(items):
    pages = [views.paged(items, page + 1) for page in range(views.paged(items, 1).pages)]
    assert [item for page in pages for item in page.items] == items


@pytest.mark.by_hand
@pytest.mark.both_databases
def test_unlike_energy_and_emulated_devices_stay_apart(rig):
    readings = [Energy(2, "rapl", "package"), Energy(4, "rapl", "package"), Energy(50, "rapl", "board")]
    readings += [Energy(90, "rapl", "package", estimated=True), None, None]
    puppets = rig.start(min_devices=6).puppets(*"abcdef")
    for puppet, energy in zip(puppets, readings, strict=True):
        report_cost(puppet, puppet.task(), energy, emulated="pi" if puppet.name == "f" else None)
    real, emulated = ask(rig, "hardware")["items"]
    assert {
        (e["scope"], e["estimated"], e["devices"], e["energy_j"]["median"]) for e in real["rounds"]["energy"]
    } == {("package", False, 2, 3), ("board", False, 1, 50), ("package", True, 1, 90)}
    assert (real["devices"], emulated["hardware"]["emulated"], emulated["rounds"]["energy"]) == (5, "pi", [])


@pytest.mark.by_hand
@pytest.mark.both_databases
def test_spreadsheets_hold_no_formula_and_no_invented_zero(rig):
    eventful(rig)
    rig.puppets(" @x", "a;=2", "-3")
    data = call(rig, "devices.csv").data
    devices = {row["name"]: row for row in sheet(data)}
    assert {"'=1+1", "' @x", "a;'=2", "'-3", SCRIPT, "Émile"} < set(devices)
    energy = [devices["'=1+1"][f"energy_{part}"] for part in ("j", "source", "scope", "estimated")]
    assert energy == ["2.5", "stated watts", "device", "True"]
    assert devices["steady"]["energy_j"] == ""
    assert sheet(command(rig, "csv", "devices")) == sheet(data)
    [first] = sheet(call(rig, "rounds.csv").data)
    assert (first["round"], first["refused"], first["loss_median"]) == ("1", "1", "0.5")


@pytest.mark.by_hand
@pytest.mark.both_databases
def test_metrics_parse_and_name_no_device(rig):
    eventful(rig)
    text = call(rig, "/metrics").data.decode()
    samples = {
        (s.name, *s.labels.values()): s.value for f in text_string_to_metric_families(text) for s in f.samples
    }
    assert samples["edgewit_round",] == samples["edgewit_phase", "done"] == 1
    assert samples["edgewit_tasks_total", "accepted"] == 2
    assert samples["edgewit_validation_loss", "shared"] == 0.5
    assert "steady" not in text


@pytest.mark.by_hand
def test_the_classifier_is_the_same_from_the_route_and_the_command(rig, tmp_path):
    eventful(rig)
    assert command(rig, "classifier", "--out", tmp_path / "out", "--json")["head_sha256"] == rig.run().served
    with zipfile.ZipFile(io.BytesIO(call(rig, "classifier.zip").data)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert any(name.endswith(".onnx") for name in files)
    assert files == {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}


@pytest.mark.both_databases
def test_commands_steer_a_run_that_is_not_served(rig, tmp_path):
    rig.create(rounds=3)
    assert edgewit_json("coordinator", "pause", rig.folder)["phase"] == "paused"
    assert command(rig, "resume", "--json")["phase"] == "waiting"
    assert command(rig, "add-rounds", 4, "--json")["last_round"] == 7
    assert command(rig, "stop", "--json")["phase"] == "stopped"
    (tmp_path / "mine.csv").write_text("mine")
    with pytest.raises(EdgewitError, match="already exists"):
        command(rig, "csv", "rounds", "--out", tmp_path / "mine.csv")
    assert (tmp_path / "mine.csv").read_text() == "mine"


@pytest.mark.by_hand
@pytest.mark.both_databases
def test_commands_reach_a_run_that_is_served(rig):
    [device] = rig.start(rounds=1, min_devices=1).puppets("one")
    first = rig.run().head
    device.train()
    device.evaluate(metrics())
    assert ask(rig, "status")["served_sha256"] != first
    command(rig, "rollback", "0")
    assert ask(rig, "heads")["items"][0]["sha256"] == first
    command(rig, "revoke", "one")
    assert call(rig, "/v1/check-in", {"state": "ready"}, device.token).status == 401

    made = command(rig, "token", "--role", "operator", "--days", "0.5", "--json")
    assert made["expires_at"] - rig.store.rounds()[0].closed_at == pytest.approx(43_200, abs=600)
    assert call(rig, "status", token=made["token"]).status == 200
    listed = command(rig, "tokens")
    assert made["id"].encode() in listed and made["token"].encode() not in listed
    command(rig, "revoke", "--token", made["id"])
    assert call(rig, "status", token=made["token"]).status == 401
