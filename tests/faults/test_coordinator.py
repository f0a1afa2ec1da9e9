"""A coordinator that is killed, doubled, copied, or left to run for long."""

import gc
import sys

import pytest

from edgewit.coordinator import tokens
from edgewit.coordinator.http import access
from edgewit.coordinator.http.throttle import Throttle
from edgewit.coordinator.reports.status import all_devices, run_status
from edgewit.coordinator.store import STORE, Store
from edgewit.protocol.tensors import pack
from tests.rig import Rig, edgewit, metrics, until

pytestmark = pytest.mark.by_hand


def three_rounds(root, bundle, processes, kill, **settings):
    """With `kill`, the coordinator dies in round 2 after two of three uploads, and one is sent again."""
    root.mkdir()
    with Rig(root, bundle, by_hand=True) as rig:
        rig.create(min_devices=3, rounds=3, evaluate_every=0, **settings)
        server, rig.url = processes.coordinator(rig.folder)
        puppets = rig.puppets("a", "b", "c")
        for number in (1, 2, 3):
            tasks = until(lambda: all(found := [p.check_in().task for p in puppets]) and found)
            puppets[0].train(0.01 * number, task=tasks[0])
            puppets[1].train(-0.003 * number, task=tasks[1])
            if kill and number == 2:
                rig.store.close()  # so that the next to open the store must recover it from its log
                server.kill()
                server.wait()
                server, _ = processes.coordinator(rig.folder, int(rig.url.rpartition(":")[2]))
                rig.store = Store(rig.folder)
                assert puppets[1].train(0.5, task=tasks[1]).status == "accepted"
            puppets[2].train(0.002, task=tasks[2])
        with rig.store as store:
            assert rig.run().done and [device.accepted for device in all_devices(store)] == [3, 3, 3]
            return (
                store.checkpoint(rig.run(), rig.run().settings.strategy),
                store.rounds(),
                run_status(store).privacy,
            )


def test_a_kill_between_uploads_changes_neither_head_nor_momentum_nor_history(tmp_path, bundle, processes):
    (whole, history, _), (broken, resumed, _) = (
        three_rounds(tmp_path / str(kill), bundle, processes, kill, strategy="fedadam")
        for kill in (False, True)
    )
    assert broken.head.sha256 == whole.head.sha256
    assert pack(broken.strategy_state) == pack(whole.strategy_state) and whole.strategy_state["mean"].all()
    assert [(r.number, r.head, r.accepted) for r in resumed] == [(r.number, r.head, 3) for r in history]
    assert len(history) == 3


def test_a_kill_between_uploads_does_not_change_the_privacy_spend(tmp_path, bundle, processes):
    (_, _, whole), (_, history, broken) = (
        three_rounds(tmp_path / str(kill), bundle, processes, kill, dp_noise=2, dp_population=3)
        for kill in (False, True)
    )
    assert broken == whole and whole.epsilon > 0
    assert [r.accepted for r in history] == [3, 3, 3]


def test_init_refuses_a_head_that_no_upload_could_carry(tmp_path, bundle):
    labels = ",".join(f"label{number}" for number in range(500))
    init = "coordinator", "init", tmp_path / "run", "--bundle", bundle.path, "--labels", labels
    done = edgewit(*init, "--set", "taste_rank=64")
    assert done.returncode == 1 and "cap of 12,582,912 bytes. Use fewer labels" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_second_coordinator_on_a_folder_is_refused_and_the_round_goes_on(rig):
    first, second = rig.start(rounds=1, evaluate_every=0).puppets("first", "second")
    first.train()
    before, done = rig.run(), edgewit("coordinator", "serve", rig.folder, "--port", 0)
    assert done.returncode == 1 and done.stderr.startswith("Error: Another coordinator is already running")
    assert rig.run() == before
    second.train()
    assert rig.store.rounds()[0].accepted == 2


def test_a_backup_taken_in_mid_round_finishes_that_round_as_the_original_does(rig):
    first, second = rig.start(rounds=2, evaluate_every=0, strategy="fedavgm").puppets("first", "second")
    first.train(0.01), second.train(0.02), first.train(0.03)
    assert edgewit("coordinator", "backup", rig.folder, rig.root / "copy").returncode == 0
    second.train(0.04)
    original = rig.run()
    rig.halt()
    rig.folder.rename(rig.root / "lost")
    rig.folder = rig.root / "copy"
    rig.store = rig.enter_context(Store(rig.folder))
    assert rig.serve().run().round == 1
    second.train(0.04)
    assert rig.run().done and rig.run().head == original.head
    rig.keys = rig.keys._replace(token=tokens.issue(rig.store, "enrol"))
    assert rig.device().status().head_sha256 == original.head


def test_five_hundred_rounds_leave_disk_and_memory_flat(rig, monkeypatch):
    monkeypatch.setattr(
        access, "Throttle", lambda **_: Throttle(1e9, 10**9)
    )  # puppets outrun any real device
    rig.start(rounds=10**9, keep_rounds=10, strategy="fedadam")
    puppets = rig.puppets("a", "b")

    def after(rounds):
        while rig.run().round < rounds:
            for puppet in puppets:
                puppet.train(0.001)
            for puppet in puppets:
                puppet.evaluate(metrics())
        gc.collect()
        tables = ("heads", "tasks", "uploads", "tokens", "devices", "momentum", "run")
        rows = {table: rig.store.value(f"SELECT count(*) FROM {table}") for table in tables}
        size = rig.store.value("PRAGMA page_count") * rig.store.value("PRAGMA page_size")
        return rows, size, len(gc.get_objects()), sys.getallocatedblocks()

    (rows, size, objects, blocks), late = after(100), after(500)
    assert late[0] == rows and len(rig.store.rounds()) == 500
    assert late[1] - size < 400 * 700  # a round's summary is kept for good
    assert (rig.folder / f"{STORE}-wal").stat().st_size <= 8 * 2**20
    assert late[2] - objects < 400 and late[3] - blocks < 4 * 400
