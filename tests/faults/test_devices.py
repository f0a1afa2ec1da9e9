"""Agents that are killed, revoked or doubled, with wrong clocks and broken torches."""

import os
import time

import pytest
import time_machine

from edgewit.coordinator import actions, tls
from edgewit.coordinator.reports.status import all_devices
from edgewit.demo.links import Relay
from edgewit.device_app import Device
from edgewit.protocol.errors import EdgewitError
from tests.rig import edgewit, rated, until


def row_of(rig, name="device"):
    return next(device for device in all_devices(rig.store) if device.name == name)


def test_a_killed_agent_comes_back_as_itself_and_a_revoked_one_ends_with_the_remedy(rig, processes):
    device, home = rig.start(min_devices=1, rounds=10_000).device(examples=rated()), rig.root / "device"
    first = processes.agent(home)
    until(lambda: row_of(rig).accepted, 120)
    doubled = edgewit("device", "run", "--home", home)
    assert (doubled.returncode, first.poll()) == (1, None)
    assert doubled.stderr.startswith("Error: Another agent is already running")

    first.kill()
    first.wait()
    before = row_of(rig)
    second = processes.agent(home)
    until(lambda: row_of(rig).accepted > before.accepted + 2, 120)
    assert [row.id for row in all_devices(rig.store)] == [before.id]

    actions.revoke_device(rig.store, "device")
    assert second.wait(60) == 1
    last_words = second.output().splitlines()[-1]
    assert last_words.startswith("Error: ") and "revoked" in last_words and "examples stay" in last_words
    assert "Traceback" not in second.output()
    assert device.status().examples == 120 and device.predict("Still here").label in device.labels


@pytest.mark.by_hand
def test_devices_come_and_go_in_a_run_with_no_last_round(rig):
    rig.start(min_devices=2, rounds=0, deadline_s=1, evaluate_every=0)
    stays, leaves = rig.puppets("stays", "leaves")
    stays.train(), leaves.train()
    [newcomer] = rig.puppets("newcomer")

    def next_cohort(*present):
        """The first round that opens from now on, as those who are present answer every task."""
        number = rig.run().round + 2
        while rig.run().round < number:
            for puppet in present:
                if task := puppet.check_in().task:
                    puppet.train(task=task)
        sql = "SELECT name FROM tasks JOIN devices ON devices.id = device WHERE round = ?"
        return {row[0] for row in rig.store.rows(sql, number)}

    assert next_cohort(stays, newcomer) == {"stays", "newcomer"}
    assert row_of(rig, "leaves").state == "away"
    leaves.check_in()
    assert next_cohort(stays, newcomer, leaves) == {"stays", "newcomer", "leaves"}
    assert not rig.run().done


@pytest.mark.by_hand
def test_a_round_whose_cohort_has_mostly_left_for_good_closes_in_the_end(rig):
    actions.pause(rig.start(min_devices=2, rounds=0, deadline_s=0.2, evaluate_every=0).store)
    puppets = rig.puppets(*"abcdef")
    actions.resume(rig.store)
    puppets[0].train(), puppets[1].train()
    [closed] = until(rig.store.rounds)
    assert (closed.invited, closed.accepted, closed.late) == (6, 2, 4)
    assert closed.closed_at - closed.started_at >= 10 * 0.2


SHIFTED_CLOCK = """
import os, time, time_machine
time_machine.travel(eval(os.environ["CLOCK"], {"now": time.time()})).start()
"""


def test_a_wrong_clock_does_not_matter_even_over_pinned_tls(rig, processes, tmp_path, monkeypatch):
    clocks = {"a-second-ahead": "now + 1", "a-day-ahead": "now + 86400", "in-1970": "0"}
    tls.make_certificate(rig.create(min_devices=3, rounds=2).folder, ["127.0.0.1"])
    rig.serve()
    (tmp_path / "sitecustomize.py").write_text(SHIFTED_CLOCK)
    agents = []
    for name, clock in clocks.items():
        environment = {"PYTHONPATH": str(tmp_path), "CLOCK": clock, "TZ": "UTC"}
        join = "join", rig.url, "--token", rig.keys.token, "--fingerprint", tls.fingerprint(rig.folder)
        done = edgewit(
            "device", *join, "--name", name, "--home", tmp_path / name, env=os.environ | environment
        )
        assert done.returncode == 0, done.stderr
        with Device.open(tmp_path / name) as device:
            device.add(rated(count=20))
        agents.append(processes.agent(tmp_path / name, "--until-done", environment=environment))
    assert [agent.wait(180) for agent in agents] == [0, 0, 0]
    assert agents[-1].output().startswith("00:0")  # its log is dated by the wrong clock
    for row in all_devices(rig.store):
        assert (row.accepted, row.late) == (2, 0) and rig.store.rounds()[
            0
        ].started_at < row.seen_at < time.time()


def test_a_pinned_certificate_is_trusted_before_its_first_day(rig, monkeypatch):
    """OpenSSL's clock cannot be moved from Python, so the certificate is dated ahead instead."""
    with time_machine.travel(time.time() + 56 * 365 * 86400):
        tls.make_certificate(rig.create().folder, ["127.0.0.1"])
    join = rig.serve().url, rig.keys.token
    with monkeypatch.context() as patch, pytest.raises(EdgewitError, match="not yet valid"):
        patch.setenv("SSL_CERT_FILE", str(rig.folder / tls.CERTIFICATE))
        Device.join(*join, home=rig.root / "home")
    with Device.join(*join, home=rig.root / "home", fingerprint=tls.fingerprint(rig.folder)) as device:
        assert device.status().head_sha256 == rig.run().head


IN_WORKERS = "import sys\nif any(word.endswith('.worker') for word in sys.orig_argv): {}"
KILLED = "import os; os.write(2, b'private'); os.kill(os.getpid(), 9)"


@pytest.mark.parametrize(
    ("torch", "cause"),
    [("raise ImportError('no /home/private/libtorch.so')", "private/libtorch.so"), (KILLED, "signal 9")],
    ids=["fails-at-import", "kills-its-process"],
)
def test_with_a_broken_torch_a_device_trains_on_numpy_and_says_why(rig, processes, tmp_path, torch, cause):
    relay = rig.enter_context(Relay(rig.start(min_devices=1, rounds=2).url, record=True))
    device = rig.device(examples=rated(), url=relay.url)
    (tmp_path / "torch.py").write_text(torch)
    agent = processes.agent(tmp_path / "device", "--until-done", environment={"PYTHONPATH": str(tmp_path)})
    assert agent.wait(60) == 0 and agent.output().count(cause) == 1 and row_of(rig).accepted == 2
    assert device.status().library == "numpy" and cause in device.status().library_note
    assert b"private" not in b"".join(block.data for block in relay.traffic if block.direction == "up")
    device.run(until_done=True)
    assert device.status().library == "torch"


@pytest.mark.parametrize(
    ("fault", "owner_reads", "operator_reads"),
    [
        ("sys.exit('no /home/private/lib.so')", "/home/private/lib.so", "process failed"),
        (KILLED, "signal 9", "signal 9"),
    ],
    ids=["fails", "is-killed"],
)
def test_where_no_worker_can_train_a_device_predicts_and_says_why(
    rig, processes, tmp_path, fault, owner_reads, operator_reads
):
    long_rounds = {"local_epochs": 100, "batch_size": 1}  # so that NumPy needs a worker too
    relay = rig.enter_context(Relay(rig.start(min_devices=1, **long_rounds).url, record=True))
    device, broken = rig.device(examples=rated(), url=relay.url), {"PYTHONPATH": str(tmp_path)}
    (tmp_path / "sitecustomize.py").write_text(IN_WORKERS.format(fault))
    agent = processes.agent(tmp_path / "device", environment=broken)
    until(lambda: row_of(rig).state == device.status().state == "sitting_out")
    assert "cannot train" in device.status().reason and owner_reads in device.status().reason
    assert operator_reads in row_of(rig).reason and device.status().library == "torch"
    sent = b"".join(block.data for block in relay.traffic if block.direction == "up")
    assert operator_reads.encode() in sent and b"private" not in sent
    predicted = edgewit(
        "device", "predict", "Still here", "--home", tmp_path / "device", env=os.environ | broken
    )
    assert "funny" in predicted.stdout and agent.poll() is None
