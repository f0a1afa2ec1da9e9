"""What is kept in memory about the fleet is what plain SQL finds, whoever wrote and whatever was undone."""

import random
import statistics
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from edgewit.coordinator.reports.hardware import hardware_groups
from edgewit.coordinator.reports.views import PAGE_SIZE, find_devices
from edgewit.coordinator.store import Store, mirror
from edgewit.coordinator.store.devices import Presence
from edgewit.federation.ledger import Candidates, Invitation
from edgewit.federation.schedules.drawing import first_drawn
from edgewit.protocol.messages import CheckIn, Cost, Energy, Hardware, Receipt
from tests.rig import metrics

NOW, DEADLINE_S = 1e9, 20
KEPT_S = 90 * 86_400
TIMES = (NOW - 2 * KEPT_S, NOW - 1, NOW, NOW + 1, NOW + 1, NOW + DEADLINE_S)
ORDERS = {
    "name": "lower(name)",
    "lowest_f1": "CAST(json_extract(metrics, '$.personal_f1') AS DOUBLE PRECISION) NULLS LAST",
    "slowest": "CAST(json_extract(cost, '$.train_s') AS DOUBLE PRECISION) DESC NULLS LAST",
    "most_missed": "refused + late DESC",
}


def change(store, rng):
    """Any one of the things that happen to a device."""
    devices, run = store.devices, store.run()
    device, name = rng.randint(1, devices.count()), f"{rng.choice('dD')}{rng.randrange(30)}"
    phase = run.new_phase("train", 1, 1, 1, NOW)
    presence = Presence(*rng.choices(TIMES, k=3))
    message = CheckIn(
        rng.choice(("ready",) * 6 + ("enrolled", "preparing", "no_examples", "sitting_out")),
        bundle=rng.choice((run.bundle,) * 4 + ("0" * 64, None)),
        hardware=Hardware("Linux", "arm", "A", rng.randint(1, 2), device, rng.choice((None, "pi"))),
        news=rng.random() < 0.5,
    )
    energy = rng.choice((None, Energy(rng.random(), "rapl", "package", rng.random() < 0.5)))
    cost = Cost(0, rng.randint(1, 4), 0, 0, 0, 0, rng.choice((None, rng.random())), energy)

    def upload(receipt, examples):
        devices.note_presence(device, presence)
        devices.note_update(device, receipt, examples)

    changes = {
        lambda: devices.note_check_ins([(device, message, rng.choice(("",) * 5 + ("No.",)), presence)]): 20,
        lambda: upload(Receipt("accepted"), 5): 4,
        lambda: upload(Receipt("refused"), None): 2,
        lambda: devices.note_training(device, NOW - 5, rng.choice((1, 9))): 2,
        lambda: devices.save_report(device, "cost", cost): 6,
        lambda: devices.save_report(device, "metrics", rng.choice((None, metrics()))): 2,
        lambda: devices.enrol(name, "", NOW): 5,
        lambda: devices.note_departure(device): 1,
        lambda: devices.revoke(name): 1,
        lambda: store.tasks.issue(Invitation(phase, [name]), NOW): 3,
        lambda: devices.note_missed_deadline(phase, NOW): 0.5,
        lambda: devices.note_asked(phase): 1,
        lambda: store.sums.charge({name: 1}): 2,
    }
    rng.choices(list(changes), list(changes.values()))[0]()


def check_roster(store):
    roster, run = store.roster, store.run()
    ready = (
        f"(revoked = 0 AND state = 'ready' AND bundle = '{run.bundle}' "
        f"AND gone_at > {NOW} AND due_at < {NOW + DEADLINE_S} AND bundle IS NOT NULL)"
    )
    known = f"(revoked = 0 AND state != 'no_examples' AND accepted > 0 AND seen_at > {NOW - KEPT_S})"
    preparing = f"gone_at > {NOW} AND (state = 'preparing' OR state = 'ready' AND bundle != '{run.bundle}')"

    def names(where):
        return [row[0] for row in store.rows(f"SELECT name FROM devices WHERE {where} ORDER BY id")]

    def counts(*conditions):
        return tuple(len(names(f"revoked = 0 AND {each}")) for each in conditions)

    found = roster.ready(run, NOW)
    assert found.names == names(ready) and roster.count_ready(run, NOW) == len(found.names)
    assert found.keys.tolist() == Candidates.of(found.names).keys.tolist()
    spare = roster.ready(run, NOW, beside=run.new_phase("train", 1, 1, 1, NOW))
    assert spare.names == names(f"{ready} AND id NOT IN (SELECT device FROM tasks)")
    assert roster.with_news(run, NOW).names == names(f"{ready} AND news = 1")
    assert roster.arrivals(run, NOW) == counts(preparing, "state = 'enrolled'")
    gone = names("(revoked = 1 OR state = 'no_examples') AND accepted > 0")
    assert roster.attendance(run, NOW).gone == len(gone)
    assert roster.attendance(run, NOW)[:4] == counts(
        *(known, f"{known} AND NOT {ready}", f"{ready} AND NOT {known}"),
        f"{ready} AND news = 1",
    )
    assert roster.untrained() == names("state = 'ready' AND accepted = 0 AND revoked = 0")[::-1]
    charges = store.rows("SELECT name, noisy_sums FROM devices WHERE noisy_sums > 0")
    assert roster.charges() == dict(map(tuple, charges))
    [totals] = store.rows("SELECT sum(accepted), sum(refused), sum(late) FROM devices")
    assert roster.outcomes() == tuple(totals)
    shown = store.rows(
        "SELECT id, CASE WHEN state = 'left' THEN state WHEN revoked = 1 THEN 'revoked' "
        f"WHEN state = 'enrolled' THEN state WHEN max(gone_at, training_until) <= {NOW} THEN 'away' "
        "WHEN training_until > 0 THEN 'training' ELSE state END FROM devices"
    )
    assert {each.id: each.state for each in store.devices.statuses(NOW)} == dict(map(tuple, shown))
    assert roster.count_by_state(NOW) == Counter(state for _, state in shown)
    assert store.devices.count_staying(up_to=20) == len(names("id <= 20 AND state != 'left'"))


def check_pages(store, rng):
    statuses = {each.id: each for each in store.devices.statuses(NOW)}
    for order, (state, search) in product(ORDERS, (("", ""), (rng.choice(("ready", "away", "?")), "D1"))):
        rows = store.rows(f"SELECT id FROM devices ORDER BY {ORDERS[order]}, id")
        listed = [statuses[row[0]] for row in rows]
        wanted = [each for each in listed if state in ("", each.state) and search in each.name.upper()]
        page = find_devices(store, search, state, order, rng.randint(1, 2), NOW)
        assert page.total == len(wanted)
        assert page.items == wanted[(page.page - 1) * PAGE_SIZE :][:PAGE_SIZE]


def check_hardware(store):
    kinds = defaultdict(list)
    for each in sorted(store.devices.statuses(NOW), key=lambda each: each.id):
        if each.hardware and each.state != "revoked":
            kinds[each.hardware.emulated, each.hardware.cores].append(each)
    wanted = sorted(kinds.values(), key=lambda kind: (bool(kind[0].hardware.emulated), -len(kind)))
    for group, kind in zip(hardware_groups(store, 1).items, wanted, strict=True):
        assert (group.hardware, group.devices) == (kind[0].hardware, len(kind))
        costs = [each.cost for each in kind if each.cost]
        assert (group.rounds.devices if group.rounds else 0) == len(costs)
        if len(peaks := [cost.peak_rss_mb for cost in costs if cost.peak_rss_mb]) > 1:
            deciles = statistics.quantiles(peaks, n=10, method="inclusive")
            assert astuple(group.rounds.figures["peak_rss_mb"]) == pytest.approx(deciles[::4])
            ways = Counter(cost.energy and cost.energy.estimated for cost in costs)
            assert group.rounds.unmeasured == ways.pop(None, 0)
            assert {each.estimated: each.devices for each in group.rounds.energy} == ways


@pytest.mark.both_databases
@pytest.mark.parametrize("seed", range(2))
def test_memory_agrees_with_sql_through_other_writers_and_undone_transactions(rig, monkeypatch, seed):
    monkeypatch.setattr(mirror, "_ROWS_AT_ONCE", 7)
    rng, rig = random.Random(seed), rig.create(deadline_s=DEADLINE_S)
    stores = [rig.enter_context(Store(rig.folder)) for _ in range(2)]
    for number in range(24):
        stores[0].devices.enrol(f"d{number}", "", NOW)

    def check(store):
        check_roster(store)
        check_pages(store, rng)
        check_hardware(store)

    for _ in range(15):
        writer = rng.choice(stores)
        with suppress(InterruptedError), writer.transaction(durable=False):
            for _ in range(rng.randint(1, 30)):
                change(writer, rng)
            if rng.random() < 0.6:
                check(rng.choice((writer, *stores)))
            if rng.random() < 0.3:
                raise InterruptedError
        if rng.random() < 0.6:
            check(rng.choice(stores))
    check(stores[0])


@pytest.mark.both_databases
def test_a_change_that_takes_the_revision_of_an_undone_one_is_seen(rig):
    store = rig.create().store
    for name in "ab":
        store.devices.enrol(name, "", NOW)
    with suppress(InterruptedError), store.transaction():
        store.devices.revoke("a")
        store.devices.enrol("c", "", NOW)
        assert store.roster.count_by_state(NOW) == {"enrolled": 2, "revoked": 1}
        raise InterruptedError
    with Store(rig.folder) as another:
        another.devices.note_departure(2)
    assert store.roster.count_by_state(NOW) == {"enrolled": 1, "left": 1}


@given(st.integers(0, 300), st.integers(0, 310), st.integers(0, 99))
def test_a_cohort_is_the_start_of_the_whole_fleets_order(size, count, round):
    candidates = Candidates.of([f"device-{number}" for number in range(size)])
    everyone = first_drawn(candidates, size, 0, round)
    assert first_drawn(candidates, count, 0, round) == everyone[:count]
