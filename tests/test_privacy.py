"""Real processes over HTTP, with every byte that they exchange recorded."""

import json
import re
import socket
import socketserver
import threading
from contextlib import suppress

import safetensors.numpy

from tests.rig import edgewit_json, rated

PLANTED = "zebrafish marmalade 7731"

ALLOWED_HEADERS = {
    "host",
    "accept-encoding",
    "content-length",
    "content-type",
    "authorization",
    "user-agent",
    "edgewit-protocol",
    "range",
}
ALLOWED_FIELDS = {
    "POST /v1/enrol": {"name", "nonce"},
    "POST /v1/heartbeat": {"task"},
    "POST /v1/check-in": {
        *("state", "reason", "bundle", "head", "done", "hold", "report.task"),
        *("news", "period", "waiting", "resting", "agent", "moved", "keys", "floor"),
        *(f"hardware.{name}" for name in ("system", "machine", "processor", "cores", "memory_mb")),
        *(f"report.cost.{name}" for name in ("encode_s", "train_s", "transfer_s", "cpu_s")),
        *(f"report.cost.{name}" for name in ("bytes_up", "bytes_down", "peak_rss_mb")),
        *(f"report.cost.energy.{name}" for name in ("energy_j", "source", "scope", "estimated")),
    },
}


class Recorder(socketserver.ThreadingTCPServer):
    """Passes connections on to `port`, and keeps what each client sent."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.streams = port, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _):
        def pump(source, sink, record):
            with suppress(OSError):
                while data := source.recv(65536):
                    record += data
                    sink.sendall(data)

        self.streams.append(sent := bytearray())
        with socket.create_connection(("127.0.0.1", self.port)) as server:
            threading.Thread(target=pump, args=(server, client, bytearray()), daemon=True).start()
            pump(client, server, sent)


def requests_in(stream):
    while stream:
        head, _, rest = bytes(stream).partition(b"\r\n\r\n")
        line, *header_lines = head.decode().split("\r\n")
        headers = {name.lower(): value for name, _, value in (h.partition(": ") for h in header_lines)}
        length = int(headers.get("content-length", 0))
        yield line.removesuffix(" HTTP/1.1"), headers, rest[:length]
        stream = rest[length:]


def leaves(value, path=""):
    if not isinstance(value, dict):
        assert not isinstance(value, list)
        return {path[1:]}
    return {leaf for key, inner in value.items() for leaf in leaves(inner, f"{path}.{key}")}


def test_only_allowed_fields_leave_a_device_and_no_text_reaches_the_coordinator(tmp_path, bundle, processes):
    run = tmp_path / "run"
    keys = edgewit_json(
        "coordinator",
        "init",
        run,
        "--bundle",
        bundle.path,
        "--labels",
        "not_funny,funny",
        "--set",
        "rounds=3",
    )
    coordinator, url = processes.coordinator(run)
    recorder = Recorder(int(url.rpartition(":")[2]))
    texts, agents = [], []
    for name, alpha in (("easy", 0.3), ("hard", 1.8)):
        examples = [(f"{text} {PLANTED}", label) for text, label in rated(alpha)]
        texts += [text for text, _ in examples]
        (tmp_path / "mine.json").write_text(
            json.dumps([{"text": t, "label": label} for t, label in examples])
        )
        home = ("--home", tmp_path / name)
        edgewit_json(
            "device",
            "join",
            f"http://127.0.0.1:{recorder.server_address[1]}",
            "--token",
            keys["token"],
            *home,
        )
        edgewit_json("device", "add", tmp_path / "mine.json", *home)
        agents.append(processes.agent(tmp_path / name, "--until-done"))
    assert [agent.wait(120) for agent in agents] == [0, 0], agents[0].output()
    status = edgewit_json("coordinator", "status", run)
    assert (status["round"], status["done"], len(status["devices"])) == (3, True, 2)
    assert edgewit_json("device", "status", *home)["head_sha256"] == status["served_sha256"]
    recorder.shutdown()

    uploads = []
    for line, headers, body in (request for stream in recorder.streams for request in requests_in(stream)):
        assert headers.keys() <= ALLOWED_HEADERS
        if re.fullmatch(r"PUT /v1/answers/[0-9a-f]{32}", line):
            figures = safetensors.numpy.load(body)
            assert len(body) <= sum(value.nbytes for value in figures.values()) + 500
            uploads.append({name: value.size for name, value in figures.items()})
        elif re.fullmatch(r"GET /v1/blobs/[0-9a-f]{64}", line):
            assert not body
        else:
            assert leaves(json.loads(body)) <= ALLOWED_FIELDS[line]
    survey = {"features": 2 * 96, "counts": 2, "examples": 1, "power": 1, "by_block": 3}
    scores = {"examples": 1, "loss": 1, "right": 1, "gain": 1, "hits": 2, "missed": 2, "mistaken": 2}
    assert sorted(uploads, key=len) == [{"descent": 97 * 2, "present": 2}] * 6 + [survey] * 2 + [scores] * 2
    assert [device["cost"]["peak_rss_mb"] for device in status["devices"]] == [None] * 2

    traffic = b"".join(recorder.streams)
    held = (
        b"".join(path.read_bytes() for path in run.rglob("*") if path.is_file())
        + coordinator.log.read_bytes()
    )
    assert PLANTED.encode() in b"".join(path.read_bytes() for path in (tmp_path / "easy").glob("*.sqlite3*"))
    for secret in (PLANTED, *(text[:30] for text in texts)):
        assert secret.encode() not in traffic and secret.encode() not in held
    assert b"funny" not in traffic
    for token in (keys["token"], keys["operator_token"]):
        assert token.rpartition("_")[2].encode() not in held
