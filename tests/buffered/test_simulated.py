"""The simulator's clock, under both schedules."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewit.cli.main import main
from edgewit.coordinator.reports.status import all_devices
from edgewit.coordinator.store import Store
from edgewit.protocol.errors import EdgewitError
from edgewit.simulation import Layout, Timetable, simulate
from edgewit.simulation.timed.timetable import Hours
from tests.simulation.test_simulate import DATA, SAID, Interrupted, steps_of

APART = Timetable(online=0.01)
TWELVE = Layout(partition="iid", devices=12)


@given(st.floats(0.05, 1), st.floats(0, 10_000), st.integers(1, 500), st.integers(0, 100))
def test_work_takes_as_many_seconds_online_as_the_device_needs(online, start, train_s, seed):
    hours = Hours(Timetable(online=online, cycle_h=0.1, train_s=train_s, speed_spread=0), ["a"], seed)
    took_s = hours.done_at("a", "train", start) - start
    worked_s = sum(bool(hours.online(start + second)) for second in range(round(took_s)))
    assert worked_s == pytest.approx(train_s, abs=took_s / 360 + 2)  # each stay may round by a second
    assert sum(bool(hours.online(start + second)) for second in range(360)) == pytest.approx(
        360 * online, abs=1
    )


def test_a_clock_changes_no_head_while_every_device_is_on_time(bundle):
    untimed = simulate(DATA, bundle, {"rounds": 3})
    timed = simulate(DATA, bundle, {"rounds": 3}, timetable=Timetable(train_s=10, speed_spread=0))
    assert (timed.head_sha256, untimed.simulated_s) == (untimed.head_sha256, None)
    # The survey, three rounds and a validation. Signing a sum's list and opening it take two more answers.
    assert timed.simulated_s == (2 + 3 * 10 + 2) + 5 * 2 * 2


def test_devices_that_are_never_together_learn_only_when_buffered(bundle):
    with pytest.raises(EdgewitError, match="Set schedule=buffered"):
        simulate(DATA, bundle, timetable=APART)
    result, steps = steps_of(DATA, bundle, {"schedule": "buffered"}, timetable=APART)
    assert result.chosen["start"] == "label_means" and result.round > 0
    assert result.rounds == steps[-1].run.last_round and steps[-1].run.best == steps[-1].run.head
    assert {name for step in steps for name in step.cohort} == {"easy", "middling", "hard"}
    assert all(len(set(step.cohort)) == step.record.accepted == 3 for step in steps)
    assert result.simulated_s > 86_400 * result.rounds / 4  # three visits a day


@pytest.mark.parametrize("schedule", ["buffered", "synchronous"])
def test_an_interrupted_run_resumes_to_the_same_head_and_time(bundle, tmp_path, schedule):
    settings = {"schedule": schedule, "rounds": 8, "cohort_size": 3, "deadline_s": 30}
    timetable = Timetable(online=0.6, cycle_h=0.02, speed_spread=1)
    arguments, options = (DATA, bundle, settings, TWELVE), {"timetable": timetable, "out": tmp_path / "run"}
    whole, expected = steps_of(*arguments, timetable=timetable)

    def interrupt(step):
        if step.state.round == 4:
            raise Interrupted

    with pytest.raises(Interrupted):
        simulate(*arguments, **options, on_round=interrupt)
    resumed, steps = steps_of(*arguments, **options)
    assert [step.record for step in steps] == [step.record for step in expected[4:]]
    for result in (resumed, simulate(*arguments, **options)):
        assert (result.head_sha256, result.simulated_s) == (whole.head_sha256, whole.simulated_s)
    with Store(tmp_path / "run") as store:
        assert sum(each.accepted for each in all_devices(store)) == sum(r.accepted for r in store.rounds())
        assert any(closed.validation for closed in store.rounds(1, 7))
    with pytest.raises(EdgewitError, match="holds a different run"):
        simulate(*arguments, timetable=APART, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"timetable": Timetable(online=0)}, "online"),
        ({"timetable": Timetable(train_s=float("nan"))}, "train_s"),
        ({"timetable": APART, "mode": "central"}, "no rounds to time"),
    ],
)
def test_a_timetable_that_cannot_be_played_names_its_cause(bundle, options, cause):
    with pytest.raises(EdgewitError, match=cause):
        simulate(DATA, bundle, **options)


def test_the_command_takes_speeds_and_hours(bundle, tmp_path, monkeypatch, capsys):
    file = tmp_path / "said.jsonl"
    file.write_text("\n".join(json.dumps({"text": e.text, "label": e.label, "user": e.user}) for e in SAID))
    options = ["--set=schedule=buffered", "--set=rounds=2", "--online=0.01", "--cycle-h=48", "--json"]
    monkeypatch.setattr(
        sys, "argv", ["edgewit", "simulate", str(file), "--bundle", str(bundle.path), *options]
    )
    with pytest.raises(SystemExit, match="0"):
        main()
    settings, timetable = {"schedule": "buffered", "rounds": 2}, Timetable(online=0.01, cycle_h=48)
    expected = simulate(DATA, bundle, settings, timetable=timetable).simulated_s
    assert json.loads(capsys.readouterr().out)["simulated_s"] == expected > 3600
