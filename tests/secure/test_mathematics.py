"""The masks, fixed point, the noise and the accountant."""

import math
from itertools import combinations

import numpy as np
import pytest
from dp_accounting import GaussianDpEvent
from dp_accounting.rdp import RdpAccountant
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from edgewit.federation.aggregation.masked import MaskedAggregation
from edgewit.federation.answers import Part
from edgewit.federation.secure import budget, masks
from edgewit.federation.secure.forms import Form
from edgewit.federation.secure.noise import discrete_gaussian
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.messages import Sum
from edgewit.protocol.settings import make_settings


def test_a_stream_is_that_of_rfc_8439():
    assert masks.stream(bytes(32), 0, 4).tobytes().hex() == "76b8e0ada0f13d90405d6ae55386bd28"


def test_a_stream_passes_over_words_that_are_not_below_its_prime(monkeypatch):
    words = masks.stream(bytes(32), 0, 120)
    monkeypatch.setattr(masks, "PRIMES", (2**32 - 2**29,))
    assert masks.stream(bytes(32), 0, 100).tolist() == words[words < 2**32 - 2**29].tolist()[:100]


def through_masks(numbers, rows, members=3):
    seeds, shape = [bytes([n]) * 32 for n in range(len(masks.outsiders(members)))], (rows, len(numbers))
    total = masks.residues(numbers + masks.evaluate(0, members, [seeds], shape))
    last = range(members - masks.threshold_of(members) + 1, members + 1)
    shares = {n: masks.evaluate(n, members, [masks.seeds_for(n, members, seeds)], shape) for n in last}
    return masks.unmasked(total, shares)


@given(st.sampled_from([1, 2]), st.sampled_from([3, 5]), st.data())
def test_any_number_in_range_comes_back_from_under_its_mask(rows, members, data):
    most = 2 ** (32 * rows - 2)
    numbers = np.array([-most, -1, 0, most, data.draw(st.integers(-most, most))])
    assert through_masks(numbers, rows, members).tolist() == numbers.tolist()


@pytest.mark.parametrize("members", [3, 5])
def test_members_short_of_a_majority_all_lack_a_seed_that_moves_the_mask(members):
    seeds = [bytes([n]) * 32 for n in range(len(masks.outsiders(members)))]
    mask = masks.evaluate(0, members, [seeds], (1, 100_000))[0]
    for league in combinations(range(1, members + 1), members // 2):
        [unknown] = set(seeds).difference(*(masks.seeds_for(n, members, seeds) for n in league))
        other = [b"x" * 32 if seed == unknown else seed for seed in seeds]
        change = (masks.evaluate(0, members, [other], (1, 100_000))[0].astype(int) - mask) % masks.PRIMES[0]
        assert stats.kstest(change / masks.PRIMES[0], "uniform").pvalue > 1e-9


def form_of(cohort, size=5, bound=2.0, least=3, **options):
    return Form({"x": Part(size, bound)}, Sum(1, "train", cohort, least), **options)


@given(st.integers(3, 10**6), st.floats(1e-3, 1e6), st.sampled_from([-1e9, -1.0, 1.0, 1e9]), st.booleans())
def test_a_whole_cohort_at_the_bound_does_not_overflow(cohort, bound, sign, is_wide):
    form = form_of(cohort, bound=bound, is_wide=is_wide)
    total = form.encode({"x": [sign * bound, 0, 0, 0, 0]}) * cohort
    total = through_masks(total, form.shape[0])
    assert form.decode(total, cohort)["x"][0] == pytest.approx(math.copysign(cohort * bound, sign), rel=1e-5)


def test_a_sum_beyond_what_honest_devices_can_give_is_refused():
    form = form_of(3)
    honest = form.encode({"x": [2, 0, 0, 0, 0]})
    inflated = honest.copy()
    inflated[0] += honest[0] // 100
    with pytest.raises(EdgewitError, match="out of range"):
        form.decode(2 * honest + inflated, 3)
    with pytest.raises(EdgewitError, match="did not cancel"):
        form.decode(2 * honest, 3)


def test_the_noise_is_the_discrete_gaussian():
    values = np.arange(-6, 7)
    chances = np.exp(-(values**2) / (2 * 1.5**2))
    drawn = discrete_gaussian(1.5, 200_000)
    counts = np.bincount(drawn[np.abs(drawn) <= 6] + 6, minlength=13)
    assert stats.chisquare(counts, chances / chances.sum() * counts.sum()).pvalue > 1e-9
    large = discrete_gaussian(1e7, 200_000)
    assert stats.kstest(large / 1e7, "norm").pvalue > 1e-9
    assert stats.chisquare(np.bincount(large % 256)).pvalue > 1e-9


@pytest.mark.parametrize("noise", [0.01, 1.5, 1000])
def test_the_fewest_devices_that_a_sum_accepts_add_up_to_all_of_its_noise(noise):
    parts = {"x": Part(50_000, 2.0), "y": Part(50_000, 30.0)}
    form = Form(parts, Sum(1, "train", 9, 6), noise)
    sums = form.decode(sum(form.noised(form.encode({})) for _ in range(6)), 6)
    for name, (_, bound) in parts.items():  # an input with both parts at their bounds is √2 long
        assert sums[name].std() == pytest.approx(noise * bound * math.sqrt(2), rel=0.03)


def test_the_accountant_gives_published_values():
    # The 2020 US Census's redistricting file, for persons, and Gboard's first private model (Google 2022).
    assert budget.epsilon_of(2.56, 1e-10) == pytest.approx(17.14, abs=0.03)
    assert budget.epsilon_of(0.81, 1e-10) == pytest.approx(8.9, abs=0.06)


@given(st.floats(0.5, 20), st.integers(1, 300), st.sampled_from([1e-5, 1e-8]))
def test_the_accountant_agrees_with_googles(noise, sums, delta):
    orders = (1 + np.geomspace(0.011, 1000, 2000)).tolist()
    theirs = RdpAccountant(orders).compose(GaussianDpEvent(noise), sums).get_epsilon(delta)
    ours = budget.epsilon_of(sums * budget.rho_of(noise), delta)
    assert ours == pytest.approx(theirs, rel=1e-3)
    assert budget.most_sums(noise, ours * (1 + 1e-9), delta) == sums


@given(st.floats(1, 10), st.integers(0, 12), st.integers(0, 30))
def test_the_plan_is_the_most_rounds_whose_sums_and_validations_fit(noise, every, done):
    values = {"secure_aggregation": True, "dp_noise": noise, "evaluate_every": every}
    aggregation = MaskedAggregation(make_settings(values))

    def cost(last):
        rounds = range(done + 1, last + 1)
        return len(rounds) + sum(number % every == 0 or number == last for number in rounds if every)

    last = aggregation.last_affordable(done, 1)
    assert cost(last) <= aggregation.most_sums - 1 < cost(last + 1)
