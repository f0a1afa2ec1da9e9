"""Three agents that are never online together, one a release's, in a buffered run that sets itself."""

import threading
from contextlib import contextmanager
from itertools import cycle, islice

from msgspec.structs import replace

from edgewit.coordinator.reports.status import all_devices
from edgewit.federation import resting
from edgewit.federation.schedules.buffered import part_of
from tests.rig import rated, until


def test_they_learn_validate_rest_and_wake(release, rig, monkeypatch):
    monkeypatch.setattr(resting, "last_round_of_spell", lambda run: run.spell.after_round + 3)  # for speed
    rig.start(automatic=None, schedule="buffered", rounds=0, deadline_s=0.5, patience_s=600)
    devices = {name: rig.device(name, rated(start=120 * place)) for place, name in enumerate("ab")}
    old_home = release.join(rig.root / "old", rig.url, rig.keys.token, rated(start=240))

    @contextmanager
    def online(name):
        if name == "old":
            with release.agent(old_home):
                yield
            return
        stop = threading.Event()
        agent = threading.Thread(target=devices[name].run, kwargs={"until_done": True, "stop": stop})
        agent.start()
        try:
            yield
        finally:
            stop.set()
            agent.join()

    def has_done_its_part(name):
        with rig.store.snapshot():
            run = rig.run()
            phase = run.phase
            if phase and phase.kind == "survey" and run.tuning:  # it trains beside any but the first
                phase = part_of(run, phase, "train")
            turns = rig.store.tasks.turns(phase) if phase else ()
        answered = [turn.status for turn in turns if turn.device == name]
        return run.resting or (answered and "pending" not in answered)

    def updates():
        return {device.name: device.accepted for device in all_devices(rig.store)}

    def visit_until_it_rests(names):
        for name in islice(names, 200):
            with online(name):
                until(lambda name=name: has_done_its_part(name))
            if rig.run().resting:
                return
        raise AssertionError("it never rested")

    visit_until_it_rests(cycle(["a", "b", "old"]))
    rested, before = rig.run(), updates()
    assert rested.label_means and rig.store.head(rested.served).round > 0
    assert all(closed.accepted == 2 for closed in rig.store.rounds())
    assert all(closed.validation.devices >= 2 for closed in rig.store.rounds())
    assert all(device.accepted and device.metrics for device in all_devices(rig.store))

    with rig.store.transaction():
        rig.store.save_run(rig.run(), spell=replace(rested.spell, rested_at=rested.spell.rested_at - 60))
    devices["a"].feedback("A text that is new", "funny")
    with online("a"):
        until(lambda: updates()["a"] > before["a"])  # it woke the run alone, and did not wait for the survey
    visit_until_it_rests(cycle("ba"))
    assert rig.run().round > rested.round
    rig.train(devices["a"], ends="resting")  # with no news, `until_done` ends at once
    assert rig.run().served == devices["a"].status().head_sha256
