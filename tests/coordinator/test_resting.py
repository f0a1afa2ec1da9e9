"""A served run that rests and wakes."""

import time

import pytest

from edgewit.coordinator import actions
from edgewit.coordinator.reconfigure import change_settings
from edgewit.coordinator.reports.status import run_status
from edgewit.federation import resting
from tests.rig import Puppet, rated, until


@pytest.fixture(autouse=True)
def short_rests(monkeypatch):
    monkeypatch.setattr(resting, "LEAST_REST_S", 0.2)


def rests(rig):
    return sum(event.kind == "rest" for event in rig.store.events.all())


def train_until_rest(rig, *puppets):
    before = rests(rig)

    def turn():
        for puppet in puppets:
            if task := puppet.check_in().task:
                puppet.train(task=task)
        return rests(rig) > before

    until(turn)


def resting_with(rig, **settings):
    rig.start(rounds=0, evaluate_every=0, **settings)
    puppets = [Puppet(rig, name) for name in "ab"]
    train_until_rest(rig, *puppets)
    return puppets


def test_real_agents_rest_say_so_and_wake_for_feedback_and_for_a_joiner(rig):
    rig.start(rounds=0, automatic=None)
    first, second = (rig.device(name, rated(start=start)) for name, start in (("a", 0), ("b", 120)))
    for device in (first, second):
        rig.agent(device, until_done=False)
    until(lambda: first.status().state == second.status().state == "resting", 120)
    status = run_status(rig.store)
    assert status.phase == "resting" and status.round <= 40 and "new or changed examples" in status.why
    assert "new or changed examples" in first.status().reason

    first.feedback("A text that no one has seen", "funny")
    until(lambda: rests(rig) == 2, 120)
    first.add(rated(start=400, count=100))  # one text does not stand out from the noise, but these do
    until(lambda: rig.run().resting and status.round < rig.run().round, 120)
    rig.train(rig.device("c", rated(start=240)), ends="resting")
    assert rig.store.devices.statuses(0)[2].accepted


@pytest.mark.by_hand
@pytest.mark.both_databases
def test_news_wakes_it_and_the_clock_does_not(rig):
    a, b = resting_with(rig, rest_s=0.3)
    reply = a.check_in()
    assert reply.resting and not reply.task
    rig.halt()
    rig.serve()
    until(lambda: b.check_in().resting and time.time() > rig.run().period.rested_at + 1)
    assert rig.run().round == 40
    until(lambda: a.check_in(news=True).task)
    train_until_rest(rig, a, b)
    assert rig.run().round == 42


@pytest.mark.by_hand
@pytest.mark.parametrize(
    "change",
    [lambda store: change_settings(store, {"batch_size": 16}), lambda store: actions.roll_back(store, "3")],
)
def test_the_operator_wakes_it(rig, change):
    a, _ = resting_with(rig)
    change(rig.store)
    assert a.task().round == 41


def test_a_device_that_left_as_the_run_rested_does_not_hold_up_its_next_survey(rig, monkeypatch):
    monkeypatch.setattr("edgewit.coordinator.fleet.intake.MAX_WAIT_S", 1)
    rig.start(rounds=0, automatic=None, min_devices=1, deadline_s=3600)
    first, second = (rig.device(name, rated(start=start)) for name, start in (("a", 0), ("b", 120)))
    rig.train(first, second, ends="resting")
    first.add(rated(start=400, count=120))
    rig.train(first, ends="resting")
    assert rig.store.rounds()[-1].accepted == 1
