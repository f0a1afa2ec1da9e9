"""A round counts only the time in which devices could answer."""

import pytest
import time_machine

from edgewit.coordinator import actions
from edgewit.federation.schedules.synchronous import QUORUM_PATIENCE
from tests.federation.drivers import InStore

pytestmark = pytest.mark.by_hand

DEADLINE_S = 4


@pytest.fixture
def clock():
    with time_machine.travel(1e9, tick=False) as frozen:
        yield frozen


def open_round(rig, updates):
    """A round of ten devices, with a quorum of five and so many updates."""
    driver = InStore(rig.create(deadline_s=DEADLINE_S, evaluate_every=0).store, list("abcdefghij"))
    driver.tick()
    for task in driver.tasks[:updates]:
        driver.upload(task, 0.01)
    return driver


def seconds_to_close(driver, clock):
    for waited_s in range(100):
        driver.tick()
        if driver.run().round:
            return waited_s
        clock.shift(1)


def pause(rig, driver, clock, seconds):
    actions.pause(rig.store)
    for _ in range(seconds):
        clock.shift(1)
        driver.tick()
    actions.resume(rig.store)


def stop_serving(rig, driver, clock, seconds):
    clock.shift(seconds)
    rig.serve().halt()
    driver.restart()


def freeze(rig, driver, clock, seconds):
    clock.shift(seconds)


def set_the_clock_back(rig, driver, clock, seconds):
    clock.shift(-seconds)


@pytest.mark.parametrize("absence", [pause, stop_serving, freeze, set_the_clock_back])
@pytest.mark.parametrize(
    ("updates", "deadlines"), [(2, QUORUM_PATIENCE), (5, 1)], ids=["no-quorum", "quorum"]
)
def test_time_without_a_coordinator_does_not_count(rig, clock, absence, updates, deadlines):
    driver = open_round(rig, updates)
    absence(rig, driver, clock, 2 * QUORUM_PATIENCE * DEADLINE_S)
    assert seconds_to_close(driver, clock) == deadlines * DEADLINE_S
    assert driver.records[1].accepted == updates


def test_no_wait_is_long_enough_to_publish_one_devices_delta(rig, clock):
    driver = open_round(rig, 1)
    assert seconds_to_close(driver, clock) is None
    assert not driver.head().tensors["bias"].any()
