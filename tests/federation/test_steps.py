"""Rounds under answers that are late, doubled, missing or out of order, in memory and in the store."""

import math
import statistics
from collections import defaultdict
from contextlib import contextmanager

import pytest
import time_machine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edgewit.federation.ledger import Batch, Candidates, Tally
from edgewit.federation.run import Phase, Run
from edgewit.federation.schedules import synchronous
from edgewit.protocol.settings import make_settings
from tests.federation.drivers import InMemory, InStore
from tests.rig import Rig, metrics

DEVICES = list("abcde")
FIXED = {"automatic": "none", "rounds": 3, "deadline_s": 2, "clip_norm": 0, "text_privacy": "off"}

CHOICES = st.fixed_dictionaries(
    {
        "min_devices": st.integers(1, 3),
        "cohort_size": st.integers(3, 5),
        "over_selection": st.sampled_from([0, 0.5]),
        "quorum": st.sampled_from([0, 0.5, 1]),
        "evaluate_every": st.integers(0, 2),
    }
)
# Either a second passes, or a task is answered, counting back from the newest. NaN is an answer to refuse.
ANSWERS = st.tuples(st.integers(0, 7), st.sampled_from([1.0, 2.0, -4.0, 8.0, math.nan]))
EVENTS = st.lists(st.one_of(st.none(), ANSWERS, ANSWERS), min_size=15, max_size=50)


@pytest.fixture(params=["memory", "store"])
def driving(request, tmp_path_factory, bundle):
    @contextmanager
    def drive(**chosen):
        with (
            Rig(tmp_path_factory.mktemp("steps"), bundle, by_hand=True) as rig,
            time_machine.travel(1e9, tick=False) as clock,
        ):
            if request.param == "memory":
                yield InMemory(make_settings(chosen), DEVICES), clock
            else:
                yield InStore(rig.create(**chosen).store, DEVICES), clock

    return drive


class Witness:
    """Gives answers, and works out from what it gave alone what the run must have made of them."""

    def __init__(self, driver):
        self.driver, self.receipts = driver, {}
        self.counted, self.losses = defaultdict(list), defaultdict(list)

    def is_open(self, task):
        phase = self.driver.run().phase
        return task not in self.receipts and phase and (phase.round, phase.kind) == (task.round, task.kind)

    def answer(self, task, value):
        first = self.is_open(task)
        if first and task.kind == "train":
            self.receipts[task] = "refused" if math.isnan(value) else "accepted"
            self.counted[task.round] += [] if math.isnan(value) else [value]
        if task.kind == "train":
            receipt = self.driver.upload(task, value)
            assert isinstance(self.driver, InMemory) or receipt == self.receipts.get(task, "late")
            return
        results = None if math.isnan(value) else metrics(abs(value), rival_loss=3)
        if first:
            self.receipts[task] = "accepted"
            self.losses[task.round] += [results.loss] if results else []
        self.driver.report(task, results)


@given(CHOICES, EVENTS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_head_is_the_mean_of_the_first_timely_answers_and_the_run_always_ends(driving, chosen, events):
    with driving(**FIXED, **chosen) as (driver, clock):
        witness = Witness(driver)
        driver.tick()
        for event in events:
            if event is None:
                clock.shift(1)
            else:
                witness.answer(driver.tasks[-1 - event[0] % len(driver.tasks)], event[1])
            driver.tick()
        while not driver.run().done:  # from here on, everyone answers
            witness.answer(next(filter(witness.is_open, driver.tasks)), 1.0)
            driver.tick()

        records, counted = driver.records, [witness.counted[number] for number in (1, 2, 3)]
        assert list(records) == [1, 2, 3]
        assert [record.accepted for record in records.values()] == list(map(len, counted))
        published = [values for values in counted if len(values) >= chosen["min_devices"]]
        assert driver.head().tensors["bias"][0] == pytest.approx(
            sum(map(statistics.mean, published)), abs=1e-5
        )
        for number, record in records.items():
            assert record.accepted + record.refused + record.late == record.invited
            losses = witness.losses[number]
            assert (record.validation and record.validation.loss.median) == (
                statistics.median(losses) if losses else None
            )


@given(st.permutations(range(5)), st.sampled_from(["fedavg", "fedadam"]))
def test_the_order_of_answers_does_not_change_the_run(order, strategy):
    def run(order):
        driver = InMemory(
            make_settings({"automatic": "none", "text_privacy": "off", "rounds": 2, "strategy": strategy}),
            DEVICES,
        )
        while driver.tick() or not driver.run().done:
            for task in [driver.tasks[-1 - place] for place in order]:
                value = 10.0 ** -DEVICES.index(task.device)
                driver.upload(task, value) if task.kind == "train" else driver.report(
                    task, metrics(value, 0.05)
                )
        return driver.run()

    assert run(order) == run(range(5))


def test_with_no_one_to_ask_nothing_is_drawn_until_the_deadline(monkeypatch):
    class NoOneSpare:
        def candidates(self, beside):
            return Candidates.of([])

    chosen, draws = make_settings({"text_privacy": "off"}), []
    monkeypatch.setattr(synchronous, "first_drawn", lambda *arguments: draws.append(arguments) or [])
    phase = Phase(kind="train", round=1, settings=chosen, invited=2, wanted=2, started_at=0, deadline_at=120)
    run = Run(id="", settings=chosen, labels=("a", "b"), bundle="", head="", phase=phase)
    early, late = (Batch(run, phase, Tally(accepted=1, declined=1), NoOneSpare(), now) for now in (119, 121))
    assert phase.schedule.advance(early) is None and not draws
    assert phase.schedule.advance(late).run.phase.deadline_at == 241
