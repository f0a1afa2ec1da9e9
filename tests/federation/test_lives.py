"""Fleets with no settings whose devices come and go, on a clock that the test sets, over made-up features."""

import copy

import numpy as np
import pytest

from benchmarks.harness.lives import DAY_S, Encoding, Life, RandomLife, World
from edgewit.models.head import Head
from edgewit.models.shard import Shard

WIDTH, LABELS, TEXTS, SCORED = 48, 8, 14_000, 2000


@pytest.fixture(scope="module")
def world():
    """Two encoders see the same hidden vectors, each through its own noise. A name is a blurred mean."""
    random = np.random.default_rng(0)
    means, labels = 0.45 * random.normal(size=(LABELS, WIDTH)), random.integers(LABELS, size=TEXTS)
    hidden = means[labels] + random.normal(size=(TEXTS, WIDTH)) * np.geomspace(2.2, 0.25, WIDTH)
    named, public = means + 0.5 * random.normal(size=means.shape), 1.2 * random.normal(size=(600, WIDTH))

    def encoding():
        turn = np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0]
        seen = [((each + 0.3 * random.normal(size=each.shape)) @ turn / 1.2) for each in (hidden, public)]

        def first_head(names):
            weight = (named[: len(names)] @ turn).T / 8
            tensors = {"weight": weight.astype(np.float32), "bias": np.zeros(len(names), np.float32)}
            return Head(tuple(names), "f", tensors, from_names=True)

        return Encoding(seen[0].astype(np.float32), lambda _: seen[1], first_head)

    held_out = random.random(TEXTS) < 0.1
    everything = Shard("", np.arange(TEXTS), labels, held_out)
    names = [f"label {number}" for number in range(LABELS)]
    return World([encoding(), encoding()], names, everything[SCORED:], everything[:SCORED], held_out)


class Fleet(Life):
    def __init__(self, world, **settings):
        super().__init__(world.encodings, world.labels, **settings)
        self.world, self.free = world, np.arange(len(world.train))

    def give(self, name, count, labels=range(LABELS), shift=0):
        """It keeps what it had. Its new labels are moved on by `shift`."""
        taken = np.flatnonzero(np.isin(self.world.train.labels[self.free], labels))[:count]
        new, self.free = self.world.shard(name, self.free[taken]), np.delete(self.free, taken)
        old = self.fleet.devices.get(name, new[:0])
        parts = (
            (old.rows, new.rows),
            (old.labels, (new.labels + shift) % LABELS),
            (old.validation, new.validation),
        )
        self.hold(Shard(name, *map(np.concatenate, parts)))

    def day(self, here=None):
        """Returns the served head's accuracy at its end."""
        self.wait(DAY_S, here)
        return self.accuracy()

    def accuracy(self, labels=None):
        return self.world.accuracy(*self.served[-1], labels)

    def held(self):
        return {name for name, (_, verdict) in self.fleet.budgets.verdicts.items() if verdict.contradicts}


def trained(world, counts, **settings):
    fleet = Fleet(world, **settings)
    for name, count in counts.items():
        fleet.give(name, count)
    fleet.day()
    return fleet


def test_in_random_lives_the_served_head_seldom_falls_and_ends_near_one_that_had_everything(world):
    outcomes = [RandomLife(world, seed, founder=20).play() for seed in range(20)]
    assert sum(each.is_good for each in outcomes) >= 19, [each for each in outcomes if not each.is_good]
    assert np.median([each.accuracy for each in outcomes]) > 90


def test_devices_that_come_at_different_times_all_teach_it(world):
    fleet = Fleet(world)
    for pair, labels in (("ab", [0, 1, 2]), ("cd", [3, 4, 5]), ("ef", [6, 7])):
        for name in pair:
            fleet.give(name, 300, labels)
    for pair in ["ab", "cd", "ef"] * 60:
        fleet.wait(3600, pair)
    assert fleet.run.resting and fleet.run.reports_done
    assert fleet.accuracy() > trained(world, dict.fromkeys("abc", 600)).accuracy() - 3


@pytest.mark.parametrize("privacy", [{}, {"text_privacy": "off"}])
def test_one_example_and_two_corrections_do_not_undo_what_an_absent_device_taught(world, privacy):
    fleet = trained(world, {"a": 600, "b": 1}, rounds=0, min_devices=1, **privacy)
    before = fleet.accuracy()
    for _ in range(2):
        fleet.give("b", 1)
        fleet.day("b")
    fleet.change_settings(deadline_s=60)
    assert fleet.day("b") > before - 1 > 90


@pytest.mark.parametrize("privacy", [{}, {"text_privacy": "off"}])
@pytest.mark.parametrize("few", [1, 20])
def test_a_few_examples_do_not_outvote_two_thousand(world, few, privacy):
    alone = trained(world, {"a": 2000}, min_devices=1, **privacy).accuracy()
    assert trained(world, {"a": 2000, "b": few}, **privacy).accuracy() > alone - 1 > 90


@pytest.mark.parametrize("jump", ["rollout", "rollback"])
def test_the_labels_of_an_absent_device_outlast_a_jump_and_are_learned_again_on_its_return(world, jump):
    fleet, rare = Fleet(world), [5, 6, 7]
    for name in "abc":
        fleet.give(name, 300, range(5))
    fleet.give("d", 400, rare)
    best = fleet.day()
    fleet.roll_out(1) if jump == "rollout" else fleet.roll_back(*fleet.served[1])
    carried = fleet.accuracy(rare)
    assert fleet.wait(DAY_S, "abc") and fleet.accuracy(rare) > carried - 3
    assert any("d" in cohort for cohort in fleet.wait(DAY_S)) and fleet.accuracy() > best - 2


def test_a_restored_backup_learns_what_it_has_not_seen_and_counts_no_text_twice(world):
    fleet = Fleet(world)
    for name in "abc":
        fleet.give(name, 200, range(4))
    early, backup = fleet.day(), fleet.back_up()
    fleet.give("d", 600, range(4, 8))
    best = fleet.day()
    fleet.roll_out(1)
    fleet.day()
    fleet.restore(copy.deepcopy(backup))
    assert fleet.accuracy() == early < best - 5 and fleet.day() > best - 2
    assert sum(fleet.run.tuning.census.counts) == pytest.approx(0.9 * 1200, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_late", [False, True])
def test_a_device_with_shifted_labels_holds_them_back_and_does_little_harm(world, is_late, seed):
    fleet = Fleet(world, seed=seed)
    for name in "abcd":
        fleet.give(name, 300)
    if is_late:
        fleet.day()
    fleet.give("e", 300, shift=1)
    assert fleet.day() > trained(world, dict.fromkeys("abcd", 300)).accuracy() - 4
    assert fleet.held() == {"e"}


def test_the_run_recovers_once_a_careless_owner_has_erased_everything(world):
    fleet = trained(world, dict.fromkeys("abcd", 300))
    best = fleet.accuracy()
    fleet.fleet.budgets.verdicts.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "edgewit.models.privacy.holding.contradicts", lambda *_: False
        )  # its owner overrules that
        fleet.give("e", 1500, shift=1)
        harmed = fleet.day()
    fleet.hold(fleet.fleet.devices["e"][:0])
    assert harmed < best - 5 and fleet.day() > best - 2


def test_people_who_are_stricter_or_milder_than_the_rest_are_not_held_back(world):
    pair = World(world.encodings, world.labels[:2], world.train, world.scored, world.held_out)
    fleet, features = Fleet(pair), world.encodings[0].features
    for place, share in enumerate((0.02, 0.1, 0.5, 0.5, 0.6, 0.9, 0.98)):
        own = world.shard(str(place), np.arange(place * 500, place * 500 + 500))
        grade = features[own.rows, 0] + features[own.rows, 1] / 2
        fleet.hold(
            Shard(own.device, own.rows, (grade > np.quantile(grade, share)).astype(int), own.validation)
        )
    assert fleet.wait(DAY_S) and len(fleet.fleet.budgets.verdicts) == 7 and not fleet.held()


@pytest.mark.parametrize("missed", ["count", "survey", "evaluate"])
def test_new_texts_are_learned_although_a_device_misses_one_query(world, missed, monkeypatch):
    fleet = Fleet(world)
    for name in "ab":
        fleet.give(name, 200, range(4))
    early, answers, once = fleet.day(), fleet.fleet.answers, [missed]

    def all_but_one(invitation, ledger):
        made = answers(invitation, ledger)
        if invitation.phase.kind in once and once.pop():
            del made["b"]
            ledger.take(missed, "b", "late")
        return made

    monkeypatch.setattr(fleet.fleet, "answers", all_but_one)
    fleet.give("a", 600, range(4, 8))
    assert fleet.day() > early + 5 and not once


def test_a_setting_that_changes_while_a_sum_waits_does_not_spoil_it(world):
    fleet = Fleet(world)
    for name in "abc":
        fleet.give(name, 200, range(4))
    early = fleet.day()
    fleet.give("a", 600, range(4, 8))
    assert fleet.day("ab") == early and fleet.run.phase.sum
    fleet.change_settings(strategy="fedprox")
    assert fleet.day() > early + 5


def test_a_few_new_texts_wait_with_their_budgets_until_there_are_enough(world):
    fleet = trained(world, dict.fromkeys("abc", 300))
    fleet.give("a", 3)
    assert not fleet.wait(DAY_S) and fleet.run.resting
    assert np.sort(fleet.fleet.budgets.accounts["a"].spent)[:2].max() < 0.01 * 36
    fleet.give("a", 200)
    assert fleet.wait(DAY_S) and fleet.run.resting


def test_erasing_seldom_undoes_what_texts_with_little_budget_left_have_taught(world):
    def fall(seed):
        fleet = trained(world, dict.fromkeys("abcde", 60), seed=seed)
        before = fleet.accuracy()
        for name in "ed":
            fleet.hold(fleet.fleet.devices[name][:0])
            fleet.day()
        return before - fleet.accuracy()

    falls = list(map(fall, range(6)))
    assert np.mean(falls) < 3
