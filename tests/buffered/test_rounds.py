"""Buffered rounds over the store, a visit at a time. Each delta is one value everywhere."""

import math
from collections import Counter

import pytest
import time_machine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edgewit.coordinator import actions, labels
from edgewit.coordinator.errors import NotFound
from edgewit.coordinator.reconfigure import change_settings
from edgewit.coordinator.reports.status import run_status
from edgewit.coordinator.reports.views import timeline
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.settings import make_settings
from tests.federation.drivers import InStore
from tests.rig import Rig, metrics

pytestmark = pytest.mark.by_hand

FIXED = {"schedule": "buffered", "rounds": 100, "clip_norm": 0, "evaluate_every": 0, "patience_s": 10_000}
BETTER, WORSE = metrics(0.4, 0.5), metrics(0.6, 0.5)


class Visits(InStore):
    """Only one device is ever online, since each visit comes after the last one's presence has lapsed."""

    def __init__(self, rig, clock, devices, **chosen):
        self.store, self._clock = rig.create(**FIXED | chosen).store, clock
        super().__init__(self.store, devices)

    def wait(self, seconds):
        self._clock.shift(seconds)
        self.restart()  # or the runner would take the jump for a freeze, and stop the run's clock
        self._fleet.tick()

    def ask(self, name):
        """The task that the device is given now, if any."""
        self.tasks = []
        self.check_in(name)
        self._fleet.tick()
        self.check_in(name)
        return self.tasks[-1] if self.tasks else None

    def arrive(self, name):
        self.wait(200)
        return self.ask(name)

    def visit(self, name, value=1.0, found=BETTER):
        """Validate if asked to, and train once. Returns the receipt, if there was a turn for it."""
        task = self.arrive(name)
        if task and task.kind == "evaluate":
            self.report(task, found)
            task = self.ask(name)
        return task and self.upload(task, value)

    def weight(self):
        return float(self.head().tensors["bias"][0])


@pytest.fixture
def fleet(rig):
    with time_machine.travel(1e9, tick=False) as clock:
        yield lambda devices="abc", **chosen: Visits(rig, clock, devices, **chosen)


@pytest.mark.both_databases
def test_a_stale_update_counts_for_less_and_one_beyond_the_bound_not_at_all(fleet):
    visits = fleet("abcd", max_staleness=3, keep_rounds=2)
    slow, slower = visits.arrive("c"), visits.arrive("d")
    for name in "ababab":
        visits.visit(name)
    assert (visits.run().round, visits.weight()) == (3, 3)
    assert visits.upload(slow, 8.0) == "accepted"
    assert "has 1 of 2 updates" in (why := run_status(visits.store).why) and "1 came from an older" in why
    assert timeline(visits.store, 4, 1).counts == {"accepted": 1, "pending": 2}
    visits.visit("a", 2.0)
    assert visits.weight() == 3 + (8 / math.sqrt(1 + 3) + 2) / 2
    assert visits.upload(slower, 1.0) == "late"
    assert (visits.records[4].accepted, visits.records[4].late) == (2, 1)


def test_a_device_that_comes_back_without_a_delta_trains_on_the_latest_head(fleet):
    visits = fleet()
    forgotten = visits.arrive("c")
    visits.visit("a"), visits.visit("b")
    fresh = visits.arrive("c")
    assert (forgotten.round, fresh.round) == (1, 2)
    with pytest.raises(NotFound):
        visits.upload(forgotten, 100.0)
    visits.upload(fresh, 3.0), visits.visit("a")
    assert visits.weight() == 1 + (3 + 1) / 2


def test_one_device_never_moves_the_head_however_long_it_waits(fleet):
    visits = fleet()
    assert [visits.visit("a") for _ in range(3)] == ["accepted", None, None]
    visits.wait(10**6)
    assert not visits.visit("a") and visits.run().round == 0
    assert "waits for 2 however long" in run_status(visits.store).why
    change_settings(visits.store, {"min_devices": 1})
    visits.wait(1)
    assert visits.run().round == 1


def test_an_eager_device_waits_until_half_of_the_fleet_has_had_a_turn(fleet):
    visits, turns = fleet("abcdefghijkl", cohort_size=2), Counter()
    for name in "bcdefghijk":
        turns.update(each for each in ("a", "a", name) if visits.visit(each))
    assert visits.run().round == 6
    assert turns["a"] == 2  # in rounds 1 and 4


def test_a_round_that_is_out_of_patience_makes_do_with_those_who_are_there(fleet):
    visits = fleet("abcdefghijkl", cohort_size=3)
    for name in "abc":
        visits.visit(name)
    assert not visits.visit("a")
    assert "makes do with 2 (patience_s)" in run_status(visits.store).why
    change_settings(visits.store, {"patience_s": 100})
    assert visits.visit("a") and visits.visit("b")
    assert [record.accepted for record in visits.records.values()] == [3, 2]


def test_a_device_whose_updates_are_refused_does_not_waste_the_others(fleet):
    visits = fleet()
    assert [visits.visit("a", math.nan), visits.visit("b"), visits.run().round] == ["refused", "accepted", 0]
    visits.visit("c", 3.0)
    assert (visits.weight(), visits.records[1].refused) == (2, 1)


def test_no_more_devices_are_asked_at_a_time_than_concurrency(fleet):
    visits = fleet("abcd", concurrency=2)
    assert [bool(visits.ask(name)) for name in "abc"] == [True, True, False]
    assert visits.arrive("c")  # the first two have had their deadline


@pytest.mark.both_databases
def test_those_who_train_on_a_head_validate_it_and_the_last_is_validated_too(fleet):
    visits = fleet(rounds=3, evaluate_every=1)
    for name, found in zip("abcabc", [BETTER] * 4 + [WORSE] * 2, strict=True):
        visits.visit(name, found=found)
    heads = [record.head for record in visits.records.values()]
    assert (visits.run().best, visits.run().phase.kind, visits.run().done) == (heads[0], "evaluate", False)
    visits.visit("a"), visits.visit("b")
    assert visits.run().done and visits.run().served == heads[2]
    assert [record.validation.devices for record in visits.records.values()] == [2, 2, 2]


def test_a_device_too_slow_to_validate_in_time_still_gets_to_train(fleet):
    visits = fleet(evaluate_every=1)
    visits.visit("a"), visits.visit("b")
    validating = visits.arrive("c")
    visits.visit("a"), visits.visit("b")
    visits.report(validating, BETTER)
    following = visits.ask("c")
    assert (validating.kind, following.kind, following.round) == ("evaluate", "train", 3)


def test_a_revoked_devices_update_leaves_the_buffer(fleet):
    visits = fleet()
    visits.visit("a", 100.0)
    actions.revoke_device(visits.store, "a")
    visits.visit("b"), visits.visit("c")
    assert visits.weight() == 1


@pytest.mark.both_databases
def test_a_rollback_calls_off_the_buffer_and_what_was_carried(fleet):
    visits = fleet()
    carried = visits.arrive("c")
    for name in "aba":
        visits.visit(name, 50.0)
    actions.roll_back(visits.store, "0")
    assert visits.upload(carried, 50.0) == "late"
    visits.visit("a"), visits.visit("b")
    assert visits.weight() == 1


def test_a_paused_run_takes_updates_and_moves_its_head_once_resumed(fleet):
    visits = fleet()
    tasks = [visits.arrive(name) for name in "ab"]
    actions.pause(visits.store)
    assert [visits.upload(task, 1.0) for task in tasks] == ["accepted"] * 2
    assert not visits.arrive("c") and visits.run().round == 0
    actions.resume(visits.store)
    assert visits.arrive("c").round == 2


def test_the_buffer_outlasts_a_new_label(fleet):
    visits = fleet()
    visits.visit("a", 4.0)
    labels.add_labels(visits.store, ["dry"])
    new_bias = visits.head().tensors["bias"][2]
    visits.visit("b", 2.0)
    assert visits.head().tensors["bias"].tolist() == [3, 3, new_bias + 1]


def test_the_schedule_changes_both_ways_between_rounds(fleet):
    visits = fleet()
    unfinished = visits.arrive("c")
    visits.visit("a")
    change_settings(visits.store, {"schedule": "synchronous"})
    visits.visit("b")
    assert visits.run().round == 1 and visits.upload(unfinished, 50.0) == "late"
    assert not visits.visit("a")  # it is alone
    change_settings(visits.store, {"schedule": "buffered"})
    visits.visit("a"), visits.visit("b")
    assert visits.weight() == 2


def test_a_task_is_not_carried_into_another_codec(fleet):
    visits = fleet()
    unfinished = visits.arrive("c")
    change_settings(visits.store, {"codec": "int8"})
    visits.visit("a"), visits.visit("b")
    assert visits.upload(unfinished, 1.0) == "late"


def test_it_is_refused_where_it_would_break_a_guarantee():
    with pytest.raises(EdgewitError, match=r"at random.*schedule=synchronous"):
        make_settings({"schedule": "buffered", "dp_noise": 1})


# A device either appears, or sends the delta of the task that it was last given.
EVENTS = st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from([None, 1.0, -2.0, 8.0])), min_size=25)


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(events=EVENTS, most=st.integers(0, 2))
def test_the_head_is_what_the_acknowledged_updates_add_up_to(tmp_path_factory, bundle, events, most):
    with (
        Rig(tmp_path_factory.mktemp("run"), bundle, by_hand=True) as rig,
        time_machine.travel(1e9, tick=False) as clock,
    ):
        visits = Visits(rig, clock, "abcde", cohort_size=2, max_staleness=most, patience_s=10**6)
        in_hand, buffer, expected = {}, {}, 0.0
        for name, value in events:
            if value is None or not in_hand.get(name):
                in_hand[name] = visits.arrive(name)
                continue
            task = in_hand.pop(name)
            behind = visits.run().round + 1 - task.round
            assert visits.upload(task, value) == ("accepted" if behind <= most else "late")
            if behind <= most:
                assert name not in buffer
                buffer[name] = value / math.sqrt(1 + behind)
            if len(buffer) == 2:
                expected, buffer = expected + sum(buffer.values()) / 2, {}
            assert visits.weight() == pytest.approx(expected, abs=1e-4)
