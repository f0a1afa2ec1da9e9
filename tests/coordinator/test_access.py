"""TLS, tokens, and the limits on size, rate and slow clients, against a real server on loopback."""

import hashlib
import json
import re
import socket
import stat
import time

import pytest
import urllib3

from edgewit.coordinator import tls, tokens
from edgewit.coordinator.fleet import Fleet
from edgewit.coordinator.http import device_api
from edgewit.coordinator.http.app import create_app
from edgewit.device_app import Device, EdgewitError
from edgewit.models.bundle import GRAPH
from edgewit.protocol.messages import MAX_ANSWER_BYTES, MAX_MESSAGE_BYTES
from edgewit.protocol.version import PROTOCOL, PROTOCOL_HEADER
from edgewit.web import connection
from tests.rig import edgewit, edgewit_json, rated

VERSION = f"{PROTOCOL_HEADER}: {PROTOCOL}"


def ask(rig, method, path, token, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return urllib3.request(
        method, rig.url + path, headers=headers | {PROTOCOL_HEADER: str(PROTOCOL)}, retries=False, **options
    )


def raw(rig, *lines):
    sock = rig.enter_context(socket.create_connection(("127.0.0.1", rig.port), timeout=20))
    sock.sendall("\r\n".join(lines).encode())
    return sock


def reply(sock):
    return b"".join(iter(lambda: sock.recv(65536), b""))


@pytest.mark.by_hand
def test_every_route_but_the_health_check_the_certificate_and_the_empty_page_needs_its_role(rig):
    [puppet] = rig.start().puppets("device")
    held = {"enrol": rig.keys.token, "device": puppet.token, "operator": rig.keys.operator_token}
    routes = [
        (re.sub(r"{\w+}", "1", route.path), route.methods, "enrol" if "enrol" in route.path else "device")
        for route in device_api.ROUTES
    ]
    for rule in create_app(Fleet(rig.store)).url_map.iter_rules():
        if rule.rule not in ("/healthz", "/root.crt") and not rule.endpoint.startswith(
            ("dashboard.", "join.")
        ):
            values = {"action": "pause", "table": "rounds"}
            path = rule.build({name: values.get(name, 1) for name in rule.arguments})[1]
            routes.append((path, rule.methods, "operator"))
    for path, methods, needed in routes:
        [method] = methods - {"HEAD", "OPTIONS"}
        assert ask(rig, method, path, None).status == 401, path
        assert {ask(rig, method, path, held[role]).status for role in held if role != needed} == {403}, path
    assert len(routes) > 15 and ask(rig, "GET", "/healthz", None).status == 200


def test_a_token_that_has_expired_or_is_nearly_right_is_refused(rig):
    rig.start()
    brief = tokens.issue(rig.store, "operator", lifetime_s=0.2)
    time.sleep(0.3)
    assert "expired" in ask(rig, "GET", "/v1/operator/status", brief).json()["error"]
    assert ask(rig, "GET", "/v1/operator/status", rig.keys.operator_token[:-1] + "x").status == 401


def test_a_fleet_trains_over_tls_by_fingerprint_and_tokens_stay_out_of_the_log(tmp_path, bundle, processes):
    run = tmp_path / "run"
    init = ("coordinator", "init", run, "--bundle", bundle.path, "--labels", "not_funny,funny")
    keys = edgewit_json(*init, "--tls", "localhost", "--set", "rounds=2", "--set", "min_devices=1")
    coordinator, url = processes.coordinator(run)
    port = int(url.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port)):  # a client that never shakes hands holds up no one
        with pytest.raises(EdgewitError, match=r"not trusted.*--fingerprint"):
            Device.join(url, keys["token"], home=tmp_path / "home")
        with pytest.raises(EdgewitError, match="does not have the fingerprint"):
            Device.join(url, keys["token"], home=tmp_path / "home", fingerprint="0" * 64)
        with Device.join(
            url, keys["token"], home=tmp_path / "home", fingerprint=keys["fingerprint"]
        ) as device:
            device.add(rated())
            device.run(until_done=True)
            assert device.status().round == 2
    assert "ew_" not in coordinator.output()
    for private in (
        run,
        run / tls.KEY,
        *run.glob("*.sqlite3*"),
        tmp_path / "home",
        tmp_path / "home/device.sqlite3",
    ):
        assert not stat.S_IMODE(private.stat().st_mode) & 0o077, private


def test_a_certificate_for_another_name_is_named_with_the_remedy(rig, tmp_path, monkeypatch):
    tls.make_certificate(rig.create().folder, ["localhost"])
    monkeypatch.setenv("SSL_CERT_FILE", str(rig.folder / tls.CERTIFICATE))
    with pytest.raises(EdgewitError, match=r"another name.*127\.0\.0\.1.*Use the name"):
        rig.serve().device()
    assert rig.device(url=rig.url.replace("127.0.0.1", "localhost")).status().name == "device"


def test_plain_http_beyond_loopback_needs_a_flag_on_both_sides(rig, tmp_path):
    # Both refuse before any socket is opened, and the name is one that can never resolve.
    assert (
        "--allow-http" in edgewit("coordinator", "serve", rig.create().folder, "--host", "hub.invalid").stderr
    )
    with pytest.raises(EdgewitError, match="--allow-http"):
        Device.join("http://hub.invalid", rig.keys.token, home=tmp_path / "home")


@pytest.mark.by_hand
@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(
    ("method", "path", "cap"),
    [("POST", "/v1/check-in", MAX_MESSAGE_BYTES), ("PUT", "/v1/answers/1?examples=1", MAX_ANSWER_BYTES)],
)
def test_a_body_one_byte_over_the_cap_gets_413_and_the_cap(rig, chunked, method, path, cap):
    [puppet] = rig.start().puppets("device")
    at_cap, over = (
        ask(rig, method, path, puppet.token, body=iter([b" " * n]) if chunked else b" " * n)
        for n in (cap, cap + 1)
    )
    assert at_cap.status in (400, 404)
    assert over.status == 413 and f"{cap:,}" in over.json()["error"]


@pytest.mark.by_hand
@pytest.mark.parametrize(
    ("signed_in", "framing", "status"),
    [
        (True, "Content-Length: 99999999999\r\n\r\n", b"413"),
        (False, "Content-Length: 99999999999\r\n\r\n", b"401"),
        (True, "Transfer-Encoding: chunked\r\n\r\nfffffffff\r\n" + " " * 100_000, b"413"),
        (True, "Content-Length: -5\r\n\r\n", b"400"),
        (True, "Padding: " + "x" * 40_000, b"413"),
    ],
    ids=["length", "stranger", "chunk", "negative", "headers"],
)
def test_a_huge_request_is_answered_before_it_has_arrived(rig, signed_in, framing, status):
    [puppet] = rig.start().puppets("device")
    token = puppet.token if signed_in else "none"
    sock = raw(
        rig, "POST /v1/check-in HTTP/1.1", "Host: x", VERSION, f"Authorization: Bearer {token}", framing
    )
    assert sock.recv(12).split()[1] == status


@pytest.mark.by_hand
def test_slow_and_silent_clients_take_no_thread_and_are_dropped(rig, monkeypatch):
    monkeypatch.setattr(connection, "HEADER_DEADLINE_S", 1.0)
    monkeypatch.setattr(connection, "BODY_GRACE_S", 1.0)
    [puppet] = rig.start().puppets("device")
    slow = [raw(rig, "POST /v1/check-in HTTP/1.1", "X: ") for _ in range(150)]
    for _ in range(150):
        raw(rig)
    assert (
        ask(rig, "GET", "/healthz", None, timeout=20).status == 200
    )  # well before the 40 s that frees a thread
    body = raw(
        rig,
        "POST /v1/check-in HTTP/1.1",
        "Host: x",
        VERSION,
        f"Authorization: Bearer {puppet.token}",
        "Content-Length: 900",
        "",
        "{",
    )
    assert b" 408 " in reply(body)
    slow[0].sendall(b"x")
    assert reply(slow[0]) == b""


def test_requests_sent_back_to_back_or_in_pieces_are_each_answered(rig):
    sock = raw(
        rig.start(), "GET /healthz HTTP/1.1", "Host: x", "", "GET /healthz HTTP/1.1", "Host: x", "Conn"
    )
    time.sleep(0.2)
    sock.sendall(b"ection: close\r\n\r\n")
    assert reply(sock).count(b"200 OK") == 2


@pytest.mark.by_hand
def test_guessing_tokens_is_throttled_without_shutting_out_the_fleet(rig):
    [puppet] = rig.start().puppets("device")
    answers = [ask(rig, "POST", "/v1/check-in", "ew_wrong") for _ in range(400)]
    refused = next(answer for answer in answers if answer.status == 429)
    assert (
        answers[0].status == 401
        and refused.headers["Retry-After"]
        and "a second" in json.loads(refused.data)["error"]
    )
    assert puppet.check_in().head == rig.run().head


@pytest.mark.by_hand
def test_a_head_or_a_bundles_file_is_sent_whole_or_from_where_it_was_cut(rig):
    [puppet] = rig.start().puppets("device")

    def fetch(digest, **headers):
        headers |= {"Authorization": f"Bearer {puppet.token}", PROTOCOL_HEADER: str(PROTOCOL)}
        return urllib3.request("GET", f"{rig.url}/v1/blobs/{digest}", headers=headers)

    for digest in (rig.run().head, rig.bundle.manifest.files[GRAPH].sha256):
        whole, rest = fetch(digest).data, fetch(digest, Range="bytes=100-")
        assert hashlib.sha256(whole).hexdigest() == digest
        assert (rest.status, rest.data) == (206, whole[100:])
        assert rest.headers["Content-Range"] == f"bytes 100-{len(whole) - 1}/{len(whole)}"
        beyond = fetch(digest, Range=f"bytes={len(whole)}-")
        assert beyond.status == 416 and "range" in beyond.json()["error"]


@pytest.mark.by_hand
def test_an_upload_that_finds_no_room_to_wait_in_is_told_to_come_back(rig, monkeypatch, tmp_path):
    [puppet] = rig.start().puppets("device")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    answer = ask(rig, "PUT", "/v1/answers/1?examples=1", puppet.token, body=b" " * MAX_ANSWER_BYTES)
    assert answer.status == 503 and "no room" in answer.json()["error"]


@pytest.mark.by_hand
def test_many_downloads_in_turn_never_use_up_the_slots(rig):
    [puppet] = rig.start().puppets("device")
    assert {ask(rig, "GET", f"/v1/blobs/{rig.run().bundle}", puppet.token).status for _ in range(40)} == {200}


def test_a_full_run_refuses_new_devices(rig):
    rig.start(max_devices=1).device("first")
    with pytest.raises(EdgewitError, match="max_devices"):
        rig.device("second")
    assert rig.store.value("SELECT count(*) FROM devices") == 1
