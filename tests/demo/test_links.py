import math
import random
import socket
import socketserver
import threading
import time
from contextlib import suppress
from dataclasses import replace

import pytest

from edgewit.demo.links import LinkQuality, Relay
from edgewit.demo.profiles import PROFILES
from edgewit.protocol.errors import EdgewitError
from tests.rig import rated

DATA = random.Random(0).randbytes(200_000)


class Reverser(socketserver.StreamRequestHandler):
    """Answers only once the request has ended, so it needs a half-close to get through."""

    def handle(self):
        with suppress(OSError):
            self.wfile.write(self.rfile.read()[::-1])


@pytest.fixture
def target():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Reverser) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def connect(relay):
    return socket.create_connection(("127.0.0.1", int(relay.url.rpartition(":")[2])), 30)


def exchange(relay, data):
    """The answer, or as much of it as arrived."""
    answer = b""
    try:
        with connect(relay) as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            while block := connection.recv(65536):
                answer += block
    except OSError as error:
        assert not isinstance(error, TimeoutError)
    return answer


def test_a_relay_carries_counts_and_records_every_byte(target):
    with Relay(target, record=True) as relay:
        assert exchange(relay, DATA) == DATA[::-1]
        assert exchange(relay, b"abc") == b"cba"
    assert relay.bytes == {"up": len(DATA) + 3, "down": len(DATA) + 3}
    assert b"".join(c.data for c in relay.traffic if (c.connection, c.direction) == (1, "up")) == DATA
    assert [carried[1:] for carried in relay.traffic[-2:]] == [(2, "up", b"abc"), (2, "down", b"cba")]


@pytest.mark.parametrize(
    "conditions",
    [LinkQuality(delay_s=0.1), LinkQuality(up_bytes_per_s=1e6), LinkQuality(down_bytes_per_s=1e6)],
)
def test_nothing_arrives_sooner_than_the_link_allows(target, conditions):
    with Relay(target, conditions) as relay:
        started = time.monotonic()
        assert exchange(relay, DATA) == DATA[::-1]
        assert time.monotonic() - started >= 0.199


def test_a_seed_repeats_the_byte_at_which_the_link_is_cut(target):
    def carried(seed):
        with Relay(target, LinkQuality(mean_bytes_between_cuts=9000, outage_s=math.inf), seed=seed) as relay:
            assert exchange(relay, DATA) == exchange(relay, b"again") == b""
        assert (relay.cuts, relay.connections) == (1, 1)
        return relay.bytes["up"]

    assert carried(1) == carried(1) != carried(2)


def test_an_outage_ends_idle_connections_and_turns_new_ones_away_until_it_is_over(target):
    with Relay(target) as relay, connect(relay) as idle:
        assert exchange(relay, b"ab") == b"ba"
        relay.cut(math.inf)
        assert idle.recv(1) == exchange(relay, b"ab") == b""
        relay.cut(0)
        assert exchange(relay, b"ab") == b"ba"


def test_a_relay_leads_only_to_this_machine():
    with pytest.raises(EdgewitError, match="on this machine"):
        Relay("http://coordinator.invalid:8470")


def test_a_device_with_the_phone_profile_trains_through_cuts_and_says_that_it_is_emulated(rig, processes):
    phone, home = PROFILES[-1], rig.root / "device"
    rig.start(rounds=3, min_devices=1)
    with Relay(rig.url, record=True) as relay:
        device = rig.device(examples=rated(count=30), url=relay.url)
        relay.conditions = replace(phone.link, delay_s=0.005, mean_bytes_between_cuts=4000, outage_s=0.05)
        assert processes.agent(home, "--until-done", environment=phone.environment).wait(180) == 0
    assert relay.cuts
    assert (rig.run().round, device.status().head_sha256) == (3, rig.run().served)
    assert b'"emulated":"phone"' in b"".join(c.data for c in relay.traffic if c.direction == "up")
