"""Many devices at once: waiting costs no thread, and news is shared out."""

import asyncio
import json
import secrets
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from edgewit.coordinator import actions, tls, tokens
from edgewit.coordinator.enrolment import enrol
from edgewit.coordinator.errors import Unwell
from edgewit.coordinator.fleet import Fleet
from edgewit.coordinator.fleet.groups import Groups
from edgewit.coordinator.fleet.holds import Holds
from edgewit.coordinator.fleet.requests import Arrival
from edgewit.coordinator.http import calls
from edgewit.models.bundle import GRAPH
from edgewit.protocol.messages import CheckIn, Enrolment
from edgewit.protocol.version import PROTOCOL, PROTOCOL_HEADER
from edgewit.storage.database import StoreError
from edgewit.web import connection, server
from tests.rig import rated, until


def enrolled(rig, count):
    with rig.store.transaction():
        return [enrol(rig.store, Enrolment(f"d{n}", secrets.token_hex(16)), "").token for n in range(count)]


def begin(rig, line, token="", body=b"", *headers, length=None):
    sock = rig.enter_context(socket.create_connection(("127.0.0.1", rig.port), timeout=40))
    lines = (
        f"{line} HTTP/1.1",
        "Host: x",
        f"{PROTOCOL_HEADER}: {PROTOCOL}",
        f"Authorization: Bearer {token}",
        *headers,
    )
    sock.sendall("\r\n".join([*lines, f"Content-Length: {length or len(body)}", "", ""]).encode() + body)
    return sock


def answer_on(sock):
    with sock.makefile("rb") as stream:
        status, *headers = iter(stream.readline, b"\r\n")
        length = next(int(line.split()[1]) for line in headers if line.startswith(b"content-length"))
        return int(status.split()[1]), json.loads(stream.read(length))


def answered(socks):
    return select.select(socks, [], [], 0)[0]


@pytest.mark.by_hand
def test_hundreds_wait_with_no_thread_each_and_only_the_drawn_are_woken(rig):
    actions.pause(rig.create(cohort_size=3, min_devices=3).store)
    run, threads = rig.serve().run(), threading.active_count()
    message = msgspec.json.encode(CheckIn("ready", bundle=run.bundle, head=run.head, hold=True))
    socks = [begin(rig, "POST /v1/check-in", token, message) for token in enrolled(rig, 300)]
    until(lambda: rig.store.roster.count_by_state(0).get("ready") == 300)
    assert threading.active_count() < threads + 10 and not answered(socks)

    actions.resume(rig.store)
    until(lambda: len(answered(socks)) >= 3)
    assert [answer_on(sock)[1]["task"]["round"] for sock in answered(socks)] == [1, 1, 1]


@pytest.mark.by_hand
def test_slow_uploads_and_downloads_hold_up_no_one(rig):
    [puppet] = rig.start().puppets("quick")
    threads, graph = threading.active_count(), rig.bundle.manifest.files[GRAPH].sha256
    for token in enrolled(rig, 100):
        begin(rig, "PUT /v1/answers/1?examples=1", token, b"start", length=100_000)
        begin(rig, f"GET /v1/blobs/{graph}", token)
    assert puppet.check_in().head == rig.run().head and threading.active_count() < threads + 10


def test_a_slow_upload_counts_among_its_devices_requests_under_way(rig):
    [token] = enrolled(rig.start(), 1)
    socks = [begin(rig, "PUT /v1/answers/1?examples=1", token, b"start", length=100_000) for _ in range(9)]
    [refused] = until(lambda: answered(socks))
    assert answer_on(refused) == (429, {"error": "That is over the limit of 8 requests at once."})


def test_a_download_beyond_the_cap_is_told_to_come_back(rig, monkeypatch):
    monkeypatch.setattr(calls, "MAX_DOWNLOADS", 0)
    [token] = enrolled(rig.start(), 1)
    status, problem = answer_on(begin(rig, f"GET /v1/blobs/{rig.run().bundle}", token))
    assert status == 503 and "downloading" in problem["error"]


def test_connections_beyond_the_cap_and_idle_ones_are_closed(rig, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 2)
    monkeypatch.setattr(server, "_OTHER_FILES", 0)
    monkeypatch.setattr(connection, "IDLE_S", 2)
    rig.start()
    kept = [begin(rig, "GET /healthz") for _ in range(2)]
    assert [answer_on(sock)[0] for sock in kept] == [200, 200]
    with socket.create_connection(("127.0.0.1", rig.port), timeout=1.5) as third:
        assert third.recv(1) == b""
    assert [sock.recv(1) for sock in kept] == [b"", b""]


def test_a_client_may_ask_before_sending_and_may_close_its_own_side(rig):
    [token] = enrolled(rig.start(), 1)
    sock = begin(rig, "POST /v1/check-in", token, b"", "Expect: 100-continue", length=17)
    assert sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    sock.sendall(b'{"state":"ready"}')
    sock.shutdown(socket.SHUT_WR)
    assert answer_on(sock)[0] == 200

    cut = begin(rig, "PUT /v1/answers/1?examples=1", token, b"start", length=100_000)
    cut.shutdown(socket.SHUT_WR)
    assert answer_on(cut) == (408, {"error": "The body did not arrive whole. Send it again."})


def test_new_heads_reach_those_who_wait_in_turn_and_at_a_bounded_rate():
    holds = Holds()
    for device in range(1000):
        holds.keep(Arrival(device, None, CheckIn("ready"), None), is_behind=False)
    told = []
    for tenth in range(100):  # a new head on every tick, for ten seconds
        holds.note_news()
        told += [arrival.device for arrival in holds.next_in_turn(tenth / 10, in_rounds=True)]
    assert told == list(range(len(told))) and 400 < len(told) < 500


def test_those_who_come_while_a_group_is_taken_share_the_next():
    taken, entered, go_on = [], threading.Event(), threading.Event()
    groups = Groups(lambda group: (entered.set(), go_on.wait(), taken.append(group)))
    with ThreadPoolExecutor() as pool:
        pool.submit(groups.add, 0)
        entered.wait()
        for number in range(1, 50):
            groups.add(number)
        go_on.set()
    until(lambda: len(taken) == 2)
    groups.close()
    assert taken == [[0], list(range(1, 50))]


def test_no_one_in_a_group_is_acknowledged_if_its_commit_fails(rig, monkeypatch):
    store = rig.create(min_devices=1).store
    fleet, holder = Fleet(store), tokens.authenticate(store, enrolled(rig, 1)[0], "device")
    message = CheckIn("ready", bundle=rig.run().bundle)
    fleet.check_in(holder, message)
    fleet.tick()
    task = fleet.check_in(holder, message).result().task

    def fail(*_):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr("edgewit.coordinator.fleet.Dispatcher.dispatch", fail)
        with pytest.raises(Unwell, match="cannot use its store"):
            fleet.upload(holder.device, task.id, 1, b"spoilt").result()
    assert store.tasks.state(task.id, holder.device).status == "pending"


def test_a_fleet_trains_over_tls_on_asyncios_own_loop_as_on_windows(rig, monkeypatch):
    monkeypatch.setattr(server, "new_event_loop", asyncio.new_event_loop)
    tls.make_certificate(rig.create(min_devices=1, rounds=2).folder, ["127.0.0.1"])
    monkeypatch.setenv("SSL_CERT_FILE", str(rig.folder / tls.CERTIFICATE))
    rig.serve().train(rig.device(examples=rated()))


@pytest.mark.by_hand
def test_a_held_check_in_outlasts_a_store_that_fails_as_it_is_drawn(rig, monkeypatch):
    store = rig.create(min_devices=1).store
    fleet, holder = Fleet(store), tokens.authenticate(store, enrolled(rig, 1)[0], "device")
    held = fleet.check_in(holder, CheckIn("ready", bundle=rig.run().bundle, head=rig.run().head, hold=True))

    def fail(*_):
        raise StoreError("The connection was lost.")

    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(store.devices, "note_training", fail)
        fleet.tick()
    fleet.tick()
    assert held.result(0).task.round == 1


def test_handshakes_that_never_end_count_against_the_cap(rig, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 2)
    monkeypatch.setattr(server, "_OTHER_FILES", 0)
    tls.make_certificate(rig.create().folder, ["127.0.0.1"])
    address = "127.0.0.1", rig.serve().port
    silent = [rig.enter_context(socket.create_connection(address, timeout=5)) for _ in range(3)]
    assert silent[2].recv(1) == b"" and answered(silent) == [silent[2]]
