"""Two coordinators that serve one run, each from a folder of its own."""

import copy
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.fleet.takeover import freeze, takeovers
from benchmarks.harness import proxy
from edgewit.coordinator import actions, tls
from edgewit.coordinator.moving import attach
from edgewit.coordinator.reports.status import run_status
from edgewit.coordinator.server import serving
from edgewit.device_app import Device
from edgewit.device_app.client import Client, Refused, Unreachable
from edgewit.protocol.errors import EdgewitError
from tests.rig import Puppet, rated, until

pytestmark = pytest.mark.by_hand


@pytest.fixture
def database(empty_database):
    return empty_database


def through(rig, url):
    """The rig as it is for devices that reach the run at `url`."""
    other = copy.copy(rig)
    other.url = url
    return other


def second_server(rig):
    attach(rig.root / "second", rig.database)
    return through(rig, rig.enter_context(serving(rig.root / "second")))


def ready(*puppets):
    for puppet in puppets:
        puppet.check_in()
    return puppets


def redirect(puppet, url):
    puppet.client = Client(url, puppet.token, lambda *_: None)
    puppet.rig.callback(puppet.client.close)


def test_an_upload_sent_to_both_at_once_counts_once_and_each_round_closes_once(rig):
    second = second_server(
        rig.start(rounds=4, evaluate_every=0, strategy="fedavg", server_schedule="constant")
    )
    puppets = ready(Puppet(rig, "a"), Puppet(second, "b"))
    twins = [copy.copy(puppet) for puppet in puppets]
    for twin, url in zip(twins, (second.url, rig.url), strict=True):
        redirect(twin, url)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            tasks = [puppet.task() for puppet in puppets] * 2
            receipts = pool.map(lambda puppet, task: puppet.train(task=task), [*puppets, *twins], tasks)
            assert [receipt.status for receipt in receipts] == ["accepted"] * 4
    until(lambda: rig.run().done)
    assert [(each.number, each.accepted) for each in rig.store.rounds()] == [(n, 2) for n in (1, 2, 3, 4)]
    assert rig.head().tensors["bias"] == pytest.approx(0.04)


def test_a_revocation_and_max_devices_hold_on_both(rig):
    servers = rig.start(max_devices=3, min_devices=3), second_server(rig)

    def join(number):
        try:
            return Puppet(servers[number % 2], f"device-{number}")
        except Refused as refusal:
            assert "The run is full" in str(refusal)

    with ThreadPoolExecutor(8) as pool:
        puppet, *others = filter(None, pool.map(join, range(8)))
    assert len(others) == 2 and rig.store.devices.count() == 3
    for server in servers:
        redirect(puppet, server.url)
        puppet.check_in()
    actions.revoke_device(rig.store, puppet.name)
    for server in servers:
        redirect(puppet, server.url)
        with pytest.raises(Refused) as refused:
            puppet.check_in()
        assert refused.value.status == 401


def test_the_privacy_budget_ends_the_run_at_the_same_round_across_a_takeover(rig):
    second = second_server(rig.start(dp_noise=2.0, evaluate_every=0, dp_population=2, dp_epsilon=4.5))
    puppets = ready(Puppet(rig, "a"), Puppet(second, "b"))
    for puppet in puppets * 2:
        puppet.train()
    rig.halt()
    redirect(puppets[0], second.url)
    for puppet in puppets:
        puppet.train()
    until(lambda: rig.run().done)
    status = run_status(rig.store)
    assert status.round == 3 and "privacy budget" in status.why and status.privacy.epsilon <= 4.5


def test_a_database_that_is_away_is_a_503_and_the_retry_is_accepted(rig, postgres, caplog):
    first, second = rig.start(rounds=1, evaluate_every=0).puppets("a", "b")
    first.train()
    task = second.task()
    postgres.kill()
    try:
        with pytest.raises(Unreachable, match=r"503|cannot use its store"):
            second.train(task=task)
    finally:
        postgres.start()

    def retried(action):
        try:
            return action()
        except EdgewitError:
            return None

    assert until(lambda: retried(lambda: second.train(task=task))).status == "accepted"
    assert until(lambda: retried(rig.store.rounds))[0].accepted == 2
    assert "postgresql://edgewit@" in caplog.text and postgres.password not in caplog.text


@pytest.mark.usefixtures("nginx")
def test_behind_the_documented_proxy_a_run_outlives_a_frozen_leader_and_a_killed_one(
    rig, processes, postgres
):
    rig.create(rounds=3, evaluate_every=0)
    first, first_url = processes.coordinator(rig.folder)
    second, second_url = processes.coordinator(rig.root / "second", 0, "--database", rig.database)
    puppets = ready(*(Puppet(through(rig, second_url), name) for name in "ab"))
    puppets[0].train()
    freeze(first, rig.database, in_transaction=True)
    try:
        until(lambda: takeovers(second))
        puppets[1].train()
        until(lambda: rig.run().round == 1)
    finally:
        first.send_signal(signal.SIGCONT)
    until(lambda: "Connected to" in first.output())
    assert not takeovers(first)

    with proxy.proxy(rig.root / "proxy", [first_url, second_url], with_tls=True) as url:
        pin = tls.fingerprint(rig.root / "proxy")
        for puppet in puppets:
            puppet.client = Client(url, puppet.token, lambda *_: None, pin)
            rig.callback(puppet.client.close)
        puppets[0].train()
        second.kill()
        for puppet in (puppets[1], *puppets):
            puppet.train()
        until(lambda: rig.run().done)
        with Device.join(
            url, rig.keys.token, home=rig.root / "late", fingerprint=pin, **rig.consent
        ) as device:
            device.add(rated(count=5))
            assert device.status().head_sha256 == rig.run().served
    assert [each.accepted for each in rig.store.rounds()] == [2, 2, 2] and takeovers(first) == 1
    assert postgres.password not in first.output() + second.output()
