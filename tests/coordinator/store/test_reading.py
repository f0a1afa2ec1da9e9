"""Cost follows the cohort: SQLite takes as many steps in a large fleet as in a small one."""

import secrets
import time
from contextlib import closing

import numpy as np
import pytest

from edgewit.coordinator import tokens
from edgewit.coordinator.enrolment import enrol, leave
from edgewit.coordinator.errors import Conflict
from edgewit.coordinator.fleet import Fleet
from edgewit.coordinator.http.app import create_app
from edgewit.coordinator.store import Store
from edgewit.coordinator.store.devices import Presence
from edgewit.federation.queries.validation import tensors_of
from edgewit.protocol.messages import CheckIn, Cost, Enrolment, Hardware
from edgewit.protocol.tensors import pack
from tests.rig import Rig, metrics

COHORT = 4
COST = Cost(0, 1, 0, 1, 100, 100, 50)
VIEWS = (
    *("status", "hardware", "tokens", "heads", "costs", "rounds", "rounds/1", "devices/1"),
    *("devices?page=2", "devices?state=unable", "devices?search=device-3&order=most_missed&state=away"),
    *("devices?order=slowest", "devices?order=lowest_f1"),
)


class Steps:
    """Counts the instructions that SQLite runs, which is at least one for each row that it passes."""

    def __init__(self, store):
        self.taken, self._count = {}, 0
        store.database._connection.set_progress_handler(self._step, 1)

    def _step(self):
        self._count += 1

    def end(self, stage):
        self.taken[stage], self._count = self._count, 0


def steps_taken(rig, size, **settings):
    rig.create(cohort_size=COHORT, max_devices=size, **settings)
    store = rig.enter_context(Store(rig.folder))
    fleet, run, now = rig.enter_context(closing(Fleet(store))), store.run(), time.time()
    hardware = Hardware("Linux", "arm", "A", 4, 512)
    ready = {"bundle": run.bundle, "hardware": hardware}
    with store.transaction():
        keys = [enrol(store, Enrolment(f"device-{n}", secrets.token_hex(16)), "").token for n in range(size)]
        holders = {each.device: each for each in (tokens.authenticate(store, key, "device") for key in keys)}
        for device in holders:
            store.devices.save_report(device, "cost", COST)
    client = create_app(fleet).test_client()
    headers = {"Authorization": f"Bearer {rig.keys.operator_token}"}

    def view(path):
        with client.get(path, headers=headers) as answer:
            assert answer.status_code == 200, answer.text

    def check_in(device, **fields):
        return fleet.check_in(holders[device], CheckIn("ready", **ready, **fields)).result()

    def asked():
        return [row[0] for row in rig.store.rows("SELECT device FROM tasks WHERE status = 'pending'")]

    with store.transaction():
        presence = Presence(now, now, now + 600)
        store.devices.note_check_ins((device, CheckIn("ready", **ready), "", presence) for device in holders)
    view("/v1/operator/hardware")  # the first look at each reads every device
    view("/v1/operator/status")
    steps = Steps(store)
    fleet.tick()
    steps.end("a draw")
    fleet.tick()
    steps.end("a tick")
    delta = pack({name: np.full_like(each, 0.01) for name, each in rig.head().tensors.items()})
    for device in asked():
        if task := check_in(device).task:
            fleet.upload(device, task.id, 10, delta).result()
    for device in asked():
        if (task := check_in(device).task) and task.kind == "evaluate":
            fleet.upload(device, task.id, None, pack(tensors_of(metrics()))).result()
    assert rig.run().round == 1
    steps.end("a round")
    idle = next(device for device in holders if device not in asked())
    check_in(idle)
    steps.end("a check-in")
    with pytest.raises(Conflict, match="full"):
        enrol(store, Enrolment("late", secrets.token_hex(16)), "")
    leave(store, idle)
    enrol(store, Enrolment("late", secrets.token_hex(16)), "")
    steps.end("enrolments")
    for path in ("/metrics", *(f"/v1/operator/{each}" for each in VIEWS)):
        view(path)
        steps.end(path)
    return steps.taken


@pytest.mark.parametrize(
    "settings",
    [{"rounds": 1}, {"rounds": 0}, {"rounds": 5, "schedule": "buffered", "concurrency": COHORT}],
    ids=["ending", "endless", "buffered"],
)
def test_nothing_that_recurs_reads_the_whole_fleet(tmp_path, bundle, settings):
    small, large = 60, 1060
    taken = []
    for size in (small, large):
        with Rig(tmp_path / str(size), bundle, by_hand=True) as rig:
            taken.append(steps_taken(rig, size, evaluate_every=1, **settings))
    assert all(taken[0].values())
    # Which devices are drawn and shown differs a little. Any scan would add over a step for each device.
    grown = {stage: (few, taken[1][stage]) for stage, few in taken[0].items()}
    assert not {stage: pair for stage, pair in grown.items() if pair[1] - pair[0] >= large - small}
