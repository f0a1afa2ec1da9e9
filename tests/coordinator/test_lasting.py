"""Real agents in a run with no settings, which learns from them whenever they come."""

import pytest

from edgewit.coordinator import actions
from edgewit.coordinator.reports.status import run_status
from edgewit.device_app.limits import Limits
from edgewit.federation import resting
from edgewit.texts.datasets.sample import load_sample
from tests.rig import edgewit, edgewit_json, rated, until

TOPICS = ("rain", "music", "money")


@pytest.fixture(autouse=True)
def short_rests(monkeypatch):
    monkeypatch.setattr(resting, "LEAST_REST_S", 0.2)


def about_topics(start, count, shift=0):
    """Texts that a tiny encoder can tell apart. Their labels are moved on by `shift`."""
    words = [item.text.split()[0] for item in load_sample()]
    return [
        (f"{' '.join([TOPICS[n % 3]] * 6)} {words[n % len(words)]} {n}", TOPICS[(n + shift) % 3])
        for n in range(start, start + count)
    ]


def light(device):
    device._store.save(Limits(torch=False))
    return device


def test_it_reports_done_at_rest_and_trains_again_for_a_latecomer(rig):
    rig.start(automatic=None)
    first, second = (light(rig.device(name, rated(start=start))) for name, start in (("a", 0), ("b", 120)))
    rig.train(first, second)
    status = run_status(rig.store)
    assert (status.phase, status.done, status.resting, status.last_round) == ("done", True, True, 0)

    for device in (first, second):
        rig.agent(device, until_done=False)
    until(lambda: first.status().state == "done" and "new or changed examples" in first.status().reason)
    rig.train(light(rig.device("late", rated(start=240, count=200))))
    assert rig.store.rounds()[-1].accepted == 3 and rig.run().round > status.round


def test_added_rounds_wake_a_resting_run_and_until_done_returns_when_only_absent_devices_are_awaited(rig):
    rig.start(automatic=None, deadline_s=2)
    first, second = (light(rig.device(name, rated(start=start))) for name, start in (("a", 0), ("b", 120)))
    done = edgewit("device", "run", "--until-done", "--home", rig.root / "a")
    assert done.returncode == 0 and "devices that are away" in done.stdout + done.stderr
    assert not rig.run().reports_done

    rig.train(first, second)
    before = rig.run().round
    actions.add_rounds(rig.store, 3)
    rig.train(first, second)
    assert rig.run().round == before + 3 and rig.run().resting


def test_a_device_whose_labels_are_shifted_holds_them_back_until_its_owner_shares_them(rig):
    rig.start(TOPICS, automatic=None)
    honest = [light(rig.device(name, about_topics(start, 150))) for name, start in (("a", 0), ("b", 150))]
    rig.train(*honest)
    careless = light(rig.device("c", about_topics(300, 150, shift=1)))
    for device in honest:
        rig.agent(device, until_done=False)
    rig.train(careless)
    status = careless.status()
    assert status.held_back and "edgewit device share" in status.reason
    assert [honest[0].predict(text).label for text, _ in about_topics(500, 3)] == [*TOPICS[2:], *TOPICS[:2]]
    assert not any(device.status().held_back for device in honest)

    before = rig.run().round
    assert edgewit_json("device", "share", "--home", rig.root / "c") == {"shares_anyway": True}
    rig.train(careless)
    until(lambda: rig.run().round > before)
    assert not careless.status().held_back
