"""A run with no last round, on a clock that the test sets, over made-up features."""

import numpy as np
import pytest

from edgewit.federation.labels import change_labels
from edgewit.federation.ledger import Checkpoint
from edgewit.federation.memory_ledger import MemoryLedger
from edgewit.federation.resting import LEAST_REST_S
from edgewit.models.head import Head
from edgewit.models.shard import Shard
from edgewit.protocol.settings import make_settings
from edgewit.simulation.fleet import SimulatedFleet
from tests.federation.test_tuning import made_up
from tests.tiny_model import WIDTH

DAY_S = 86_400


class Life:
    """Each device holds the labels that `holdings` gives it, and the run knows the first `labels`."""

    def __init__(self, holdings, labels=6, spread=0.5, **settings):
        self.data, self.features = made_up([1] * 6, spread, 2400)
        self.holdings, self.now = holdings, 0.0
        self.fleet = SimulatedFleet(
            self.features, self.shards(), make_settings({"rounds": 0, "text_privacy": "off", **settings})
        )
        first = Checkpoint(0, Head.blank(self.data.labels[:labels], "f", WIDTH))
        self.ledger = MemoryLedger(self.fleet.run_at(first, None), first, list(holdings))

    def shards(self):
        train, shards = self.data.train, []
        for place, (name, labels) in enumerate(self.holdings.items()):
            own = train[place :: len(self.holdings)]
            own = own[np.isin(own.labels, labels)]
            shards.append(Shard(name, own.rows, own.labels, self.data.sides[own.rows]))
        return shards

    def wait(self, seconds, news=()):
        """Returns the cohort of each round that then runs."""
        self.now += seconds
        self.ledger.news |= set(news)
        self.fleet.replace_examples(self.shards())
        return [result.cohort for result in self.fleet.play(self.ledger, lambda: self.now)]

    def recall(self, *labels):
        scored = self.data.scored[np.isin(self.data.scored.labels, labels)]
        said = self.ledger.head(self.ledger.run.served).logits(self.features[scored.rows]).argmax(axis=1)
        return np.mean(said == scored.labels)


ALL = list(range(6))


@pytest.mark.parametrize("settings", [{}, {"automatic": "none"}, {"evaluate_every": 0}, {"keep_best": False}])
def test_it_rests_on_unchanged_data_and_wakes_for_news_but_not_at_once(settings):
    life = Life({"a": ALL, "b": ALL}, **settings)
    first = life.wait(0)
    assert 4 < len(first) <= 40 and life.ledger.run.resting and life.recall(*ALL) > 0.75
    assert not life.wait(30 * DAY_S)
    assert 2 <= len(life.wait(1, news="a")) < 10 and life.ledger.run.resting
    assert not life.wait(LEAST_REST_S - 1, news="a")
    assert life.wait(1) and life.recall(*ALL) > 0.75


def test_a_run_with_a_number_of_rounds_does_not_rest():
    life = Life({"a": ALL, "b": ALL}, rounds=70)
    assert len(life.wait(0)) == 70 and life.ledger.run.done and not life.wait(DAY_S, news="a")


def test_news_does_not_wake_it_until_enough_devices_are_ready():
    life = Life({"a": ALL, "b": ALL})
    life.wait(0)
    life.ledger.attend(["a"])
    assert not life.wait(DAY_S, news="a") and life.ledger.run.resting
    life.ledger.attend(["a", "b"])
    assert life.wait(1)


def test_a_device_with_news_is_drawn_first():
    life = Life({f"device {number}": ALL for number in range(12)}, cohort_size=2)
    life.wait(0)
    for name in life.holdings:
        assert name in life.wait(DAY_S, news=[name])[0]


@pytest.mark.parametrize("settings", [{}, {"automatic": "none", "adaptation": "none", "weight_decay": 0.02}])
def test_what_absent_devices_taught_outlasts_many_wakes_by_one(settings):
    life = Life({"a": [0, 1], "b": [2, 3], "c": [4, 5]}, min_devices=1, **settings)
    life.wait(0)
    before, means = life.recall(2, 3, 4, 5), life.ledger.means
    life.ledger.attend(["a"])
    for _ in range(40):
        assert life.wait(DAY_S, news="a")
    assert life.recall(2, 3, 4, 5) > before - 0.02 > 0.7
    assert means is None or life.ledger.means.shares.min() > 0.1


def test_a_newcomers_few_dissenting_labels_do_not_wear_away_what_the_absent_taught():
    life = Life({"a": [0, 1], "b": [2, 3], "m": [2]}, spread=1, min_devices=1)
    a, b, m = life.shards()
    life.shards = lambda: [a, b, Shard("m", m.rows[:3], np.zeros(3, int), np.zeros(3, bool))]
    life.ledger.attend("ab")
    life.wait(0)
    before = life.recall(2, 3)
    for name in "maaaa":
        life.ledger.attend(name)
        assert life.wait(DAY_S, news=name)
    assert life.recall(2, 3) > before - 0.1


def test_a_label_that_one_device_teaches_alone_takes_few_of_the_absents_texts():
    life = Life({"a": [0, 1], "b": [2, 3, 4]}, labels=5, min_devices=1)
    life.wait(0)
    before, cuts = life.recall(2, 3, 4), life.ledger.run.tuning.decay_cuts
    life.ledger.attend(["a"])
    life.ledger.apply(change_labels(life.ledger.run, life.ledger, life.data.labels))
    life.holdings["a"] = [0, 1, 5]
    life.wait(DAY_S, news="a")
    assert life.recall(5) > 0.6 and life.recall(2, 3, 4) > before - 0.2  # unopposed, it takes over half
    assert life.ledger.run.tuning.decay_cuts == cuts


def test_a_private_run_goes_by_the_clock_alone_and_keeps_budget_for_later():
    life = Life({"a": ALL, "b": ALL}, dp_noise=3, rest_s=1000)
    assert life.ledger.run.affordable_rounds == 22 and len(life.wait(0)) == 11
    assert not life.wait(999, news="ab") and life.ledger.run.served == life.ledger.run.head
    life.ledger.attend(["a", "b"])
    assert len(life.wait(1)) == 6


@pytest.mark.parametrize("present", ["ab", "abc"])
def test_a_label_that_one_device_teaches_long_after_it_was_added_is_served(present):
    life = Life(dict.fromkeys("abc", ALL[:5]), labels=5)
    life.wait(0)
    before = life.recall(*ALL[:5])
    life.ledger.apply(change_labels(life.ledger.run, life.ledger, life.data.labels))
    assert (life.recall(*ALL[:5]), life.recall(5)) == (before, 0)
    life.wait(0)
    life.ledger.attend(list(present))
    life.holdings["a"] = ALL
    life.wait(DAY_S, news="a")
    assert life.recall(5) > 0.6 and life.recall(*ALL[:5]) > before - 0.06


def test_a_late_joiner_teaches_a_label_that_no_one_had():
    life = Life({"a": ALL[:5], "b": ALL[:5], "c": ALL[:5], "late": [5]})
    life.ledger.attend(["a", "b", "c"])
    life.wait(0)
    life.ledger.attend(list(life.holdings))
    life.wait(DAY_S, news=["late"])
    assert life.recall(5) > 0.6
