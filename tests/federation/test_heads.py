"""From updates to the next head, and from validations to the best one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewit.federation.answers import Update, credited_examples
from edgewit.federation.ledger import Candidates, Checkpoint
from edgewit.federation.queries.training import apply_updates
from edgewit.federation.queries.validation import beats_rival
from edgewit.federation.schedules.drawing import draw_cohort
from edgewit.models.head import Head
from edgewit.protocol.settings import Settings
from tests.rig import metrics

START = Checkpoint(0, Head.blank(["a", "b"], "f", 1))


def update(device, bias, examples=1):
    return Update(device, examples, {"weight": np.zeros((1, 2), np.float32), "bias": np.float32(bias)})


def bias_after(*rounds, **settings):
    state = START
    for updates in rounds:
        state = apply_updates(
            state, updates, Settings(automatic="none", **{"clip_norm": 0, "min_devices": 1, **settings})
        )
    return state.head.tensors["bias"].tolist()


def test_fedavg_weighs_equally_or_by_capped_example_counts():
    updates = [update("a", [1, 0], 10), update("b", [5, 4], 30)]
    assert bias_after(updates) == [3, 2]
    assert bias_after(updates, weighting="examples") == [4, 3]
    assert [credited_examples(count, Settings(automatic="none", max_examples=20)) for count in (10, 30)] == [
        10,
        20,
    ]


def test_a_long_delta_is_clipped_and_a_short_one_is_not():
    assert bias_after([update("a", [30, 40]), update("b", [1, 0])], clip_norm=5) == [2, 2]


def test_robust_aggregators_pass_over_the_extremes():
    updates = [update(str(i), [value, -value]) for i, value in enumerate([1, 2, 6, 1000, -50])]
    assert bias_after(updates, aggregator="median") == [2, -2]
    assert bias_after(updates, aggregator="trimmed_mean") == [3, -3]
    assert bias_after(updates[:2], aggregator="trimmed_mean") == [1.5, -1.5]


def test_fedavgm_carries_momentum():
    same = [update("a", [1, 0])]
    assert bias_after(same, same, strategy="fedavgm", server_momentum=0.5) == [1 + 1.5, 0]


def test_fedadam_gives_the_hand_calculation():
    # mean 0.1 x 2, over the root of 0.01 x 4
    assert bias_after([update("a", [2, -2])], strategy="fedadam", server_learning_rate=0.5) == pytest.approx(
        [0.5, -0.5], rel=1e-4
    )


def test_twenty_fedadam_rounds_of_zero_deltas_stay_at_zero():
    assert bias_after(*[[update("a", [0, 0])]] * 20, strategy="fedadam") == [0, 0]


@given(st.permutations(range(6)), st.sampled_from(["mean", "median", "trimmed_mean"]))
def test_the_order_of_updates_does_not_change_the_head(order, aggregator):
    random = np.random.default_rng(0)
    updates = [update(f"d{i}", random.normal(size=2) * 10.0**-i, i + 1) for i in range(6)]
    settings = Settings(automatic="none", aggregator=aggregator, weighting="examples")
    shuffled = apply_updates(START, [updates[i] for i in order], settings)
    assert shuffled.head.sha256 == apply_updates(START, updates, settings).head.sha256


def test_cohorts_follow_from_seed_round_and_name_and_are_fair():
    names = [f"d{i}" for i in range(20)]

    def cohort(names, seed, round):
        return draw_cohort(Candidates.of(names), Settings(automatic="none", seed=seed, cohort_size=5), round)[
            0
        ]

    assert cohort(names, 1, 1) == cohort(names[::-1], 1, 1)
    assert cohort(names, 2, 1) != cohort(names, 1, 1) != cohort(names, 1, 2)
    _, turns = np.unique([cohort(names, 0, round) for round in range(2000)], return_counts=True)
    assert len(turns) == 20 and 430 < turns.min() <= turns.max() < 570


def test_one_device_cannot_choose_the_best_head():
    better, worse = metrics(0.4, 0.5), metrics(0.6, 0.5)
    assert beats_rival([better, better, metrics(20, 0)], 3)
    assert not beats_rival([worse, worse, metrics(0, 20)], 3)
    assert beats_rival([metrics(20, 0), None, None], 3)


@pytest.mark.parametrize("other", [[metrics(0, 20)], [None], []], ids=["false-loss", "cannot-tell", "silent"])
def test_of_two_devices_one_cannot_force_a_head_that_the_other_found_worse(other):
    assert not beats_rival([metrics(0.6, 0.5), *other], 2)
    assert beats_rival([metrics(0.4, 0.5), *other], 2)


def test_too_few_updates_leave_the_head_and_the_strategys_state_as_they_were():
    settings, lone = Settings(automatic="none", strategy="fedavgm"), [update("a", [1, 0])]
    before = apply_updates(START, [*lone, update("b", [0, 1])], settings)
    after = apply_updates(before, lone, settings)
    assert (after.round, after.head, after.strategy_state) == (2, before.head, before.strategy_state)
    assert bias_after(lone, min_devices=2, min_updates=1) == [1, 0]
