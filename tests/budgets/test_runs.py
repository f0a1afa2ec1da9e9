"""Simulated runs under text_privacy, which they have by default."""

import numpy as np
import pytest
from msgspec.structs import replace

from edgewit.coordinator.config import inherited_values
from edgewit.federation.resting import LEAST_REST_S, woken
from edgewit.federation.secure.retries import LONGEST_WAIT_S
from edgewit.federation.tuning.denoising import likely_means
from edgewit.protocol.settings import make_settings
from edgewit.simulation import Layout, Timetable, simulate
from tests.federation.test_resting import ALL, Life
from tests.federation.test_tuning import in_one_place, made_up
from tests.secure.test_rounds import Visited
from tests.simulation.test_simulate import steps_of

A_PERIOD = 6 * 0.7**0.5


@pytest.fixture(scope="module")
def bundle(one_block):
    return one_block


def run(bundle, devices=4, timetable=None, out=None, on_round=None, cryptography=True, **settings):
    data, features = made_up([1] * 6, 0.5, 1500)
    options = {"timetable": timetable, "out": out, "on_round": on_round, "cryptography": cryptography}
    return simulate(data, bundle, settings, Layout(devices=devices), features=features, **options)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"devices": 1, "min_devices": 1},
        {"devices": 12, "cohort_size": 3},
        {"schedule": "buffered"},
        {"schedule": "buffered", "devices": 2},
        {"aggregator": "median"},
        {"codec": "int8"},
        {"clip_norm": 0},
        {"strategy": "fedavg", "local_epochs": 3},
        {"strategy": "fedprox", "mu": 1, "local_epochs": 3},
        {"automatic": "none", "text_privacy": 6},
        {"adaptation": "fedhumor", "hold_out": False},
    ],
    ids=str,
)
def test_it_learns_about_as_well_as_without_and_no_text_overspends(bundle, settings):
    private, plain = run(bundle, **settings), run(bundle, **settings | {"text_privacy": "off"})
    others = [run(bundle, cryptography=False, seed=seed, **settings) for seed in (1, 2)]
    assert np.mean([each.pooled.macro_f1 for each in (private, *others)]) > plain.pooled.macro_f1 - 4
    assert 0.8 * A_PERIOD < private.text_privacy <= A_PERIOD + 1e-3 and plain.text_privacy is None


@pytest.mark.parametrize(
    ("shares", "spread", "layout", "margin"),
    [
        ([1, 1], 0.1, Layout(devices=10), 2.5),
        ([1, 1], 0.3, Layout(partition="shards", devices=10), 2.5),
        ([1] * 30, 0.7, Layout(partition="shards", devices=30), 2.5),
        ([97, 3], 0.35, Layout(devices=10), 7),  # half of that score rests on some 70 rare examples
    ],
    ids=["noisy", "one-label-each", "two-labels-each", "rare"],
)
def test_with_no_settings_a_fleet_is_about_as_good_as_one_place(bundle, shares, spread, layout, margin):
    data, features = made_up(shares, spread, 6000)
    result = simulate(data, bundle, {}, layout, features=features)
    assert result.pooled.macro_f1 > in_one_place(data, features) - margin
    assert min(label.recall for label in result.by_label.values()) > 30


def test_steps_that_swing_are_halved(bundle):
    data, features = made_up([1, 1], 0.2, 6000)
    features[:, :16] = features[:, :1]  # so that the loss curves sharply in one direction
    result, steps = steps_of(data, bundle, {"evaluate_every": 0}, Layout(devices=4), features=features)
    assert steps[-1].run.tuning.halvings and result.pooled.macro_f1 > in_one_place(data, features) - 4


def test_the_noise_follows_from_the_seed_and_masks_change_no_head(bundle):
    heads = [
        run(bundle, rounds=3, **given).head_sha256
        for given in ({}, {"secure_aggregation": True}, {"seed": 1}, {"text_privacy": 5})
    ]
    assert heads[0] == heads[1] and len(set(heads)) == 3


def test_an_interrupted_simulation_resumes_with_its_accounts(bundle, tmp_path):
    def interrupt(result):
        if result.state.round == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(bundle, out=tmp_path / "run", on_round=interrupt)
    resumed, whole = run(bundle, out=tmp_path / "run"), run(bundle)
    assert (resumed.head_sha256, resumed.text_privacy) == (whole.head_sha256, whole.text_privacy)


def test_nothing_automatic_turns_it_off_in_a_simulation_and_not_in_a_run_made_from_that(bundle, tmp_path):
    assert run(bundle, automatic="none", rounds=1, out=tmp_path / "run").settings.text_privacy == "off"
    assert make_settings(inherited_values(tmp_path / "run" / "config.toml", {})).text_mu == 6


def test_devices_that_are_on_for_an_hour_a_day_learn_with_masks(bundle):
    sums = []
    seldom = run(
        bundle,
        5,
        Timetable(online=1 / 24),
        schedule="buffered",
        on_round=lambda result: sums.append(result.run.aggregation_state.begun),
    )
    assert seldom.simulated_s < 60 * 86_400 and sums[-1] > seldom.rounds
    assert seldom.pooled.macro_f1 > run(bundle, 5).pooled.macro_f1 - 3


@pytest.mark.parametrize("schedule", ["synchronous", "buffered"])
def test_after_a_week_without_a_sum_devices_add_all_the_noise(schedule):
    life = Visited(3, secure_aggregation=False, text_privacy=6, schedule=schedule, rounds=2)
    for name in "abc":
        life.ledger.attend(name)
    for name in "abab":
        life.visit(name)
    assert life.ledger.run.phase.sum and not life.ledger.run.label_means
    life.visit("a", LONGEST_WAIT_S)
    for name in "ab" * 6:
        life.visit(name)
    assert life.ledger.run.done and "masks are left off" in life.notes[0]


def test_wakes_without_news_keep_the_head_and_a_newcomer_is_learned_from():
    life = Life({"a": range(4), "b": range(4), "c": range(4), "d": (4, 5)}, text_privacy=6)
    life.ledger.attend("abc")
    assert len(life.wait(0)) == 20 and life.recall(*range(4)) > 0.8
    served, spent = life.ledger.run.served, life.fleet.budgets.most_spent()
    for _ in range(5):
        assert not life.wait(LEAST_REST_S, news="a")
    assert (life.ledger.run.resting, life.ledger.run.served, life.fleet.budgets.most_spent()) == (
        True,
        served,
        spent,
    )
    life.ledger.attend("abcd")
    life.wait(LEAST_REST_S, news="d")
    assert life.ledger.run.resting and life.recall(*ALL) > 0.7 and life.fleet.budgets.most_spent() < 6


def test_ratings_that_trickle_in_spend_little_until_they_add_up_to_a_wake():
    life = Life(dict.fromkeys("abc", ALL), text_privacy=6)
    a, *others = life.shards()
    held, rounds = len(a) - 150, []
    for count in [*range(6), *range(10, 151, 20)]:
        life.shards = lambda count=count: [a[: held + count], *others]
        rounds.append(len(life.wait(LEAST_REST_S, news="a")))
        if count == 5:
            accounts, new = life.fleet.budgets.accounts["a"], a[held : held + 5]
            spent = accounts.spent[accounts.places(new.rows[~new.validation])]
            assert 0 < spent.min() <= spent.max() < 5 * 0.005 * A_PERIOD**2  # each count takes at most 0.5%
    assert not any(rounds[1:6]) and any(rounds[6:])


def test_the_tasks_of_a_run_with_dp_noise_do_not_tell_how_many_were_drawn(bundle):
    life = Life(dict.fromkeys("abc", ALL), text_privacy=6, dp_noise=1, dp_population=1000, cohort_size=100)
    assert (
        len({repr(life.ledger.run.new_phase("train", n, n, 1000, 0).allowances) for n in (90, 100, 111)}) == 1
    )


def test_a_run_whose_texts_are_spent_keeps_its_head_says_so_and_still_ends():
    life, notes, heads = Life(dict.fromkeys("abc", ALL), text_privacy=6, rounds=5), [], []
    apply = life.ledger.apply
    life.ledger.apply = lambda step, now=0.0: notes.append(step.note) or apply(step, now)
    for more in range(0, 20, 5):
        for accounts in life.fleet.budgets.accounts.values() if more == 10 else ():
            accounts.spent[:] = 35.99
        life.ledger.run = woken(replace(life.ledger.run, extra_rounds=more))
        life.wait(0)
        heads.append(life.ledger.run.served)
        assert life.ledger.run.done and life.recall(*ALL) > 0.7
    assert heads[0] != heads[1] and heads[-1] == heads[-2] and "too little budget left" in "".join(notes)
    assert life.fleet.budgets.most_spent() < 6


@pytest.mark.parametrize("guide", ["true", "misleading", "nothing"])
def test_names_steady_noisy_means_and_cost_nothing_where_they_mislead(guide):
    random = np.random.default_rng(0)
    means, counts = random.normal(0, 0.03, (40, 384)), np.full(40, 6.0)
    means -= means.mean(axis=0)
    sums = counts[:, None] * means + random.normal(0, 0.4, means.shape)
    names = means + random.normal(0, 0.02, means.shape)
    guides = {"true": names, "misleading": -names[::-1], "nothing": random.normal(0, 0.036, means.shape)}
    guides["nothing"] -= guides["nothing"].mean(axis=0)
    guided, alone = (
        np.linalg.norm(likely_means(sums, counts, 0.4, each) - means) for each in (guides[guide], 0 * means)
    )
    assert guided < alone * (0.7 if guide == "true" else 1.01)
