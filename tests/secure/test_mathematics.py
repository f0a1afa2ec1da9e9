"""Shamir's sharing, the graph, fixed point, the noise and the accountant."""

import json
import math
import subprocess
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from dp_accounting import GaussianDpEvent
from dp_accounting.rdp import RdpAccountant
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse.csgraph import connected_components

from edgewit.federation.aggregation.masked import MaskedAggregation
from edgewit.federation.answers import Part
from edgewit.federation.secure import budget, shamir
from edgewit.federation.secure.forms import Form
from edgewit.federation.secure.graph import Graph, holders_for, threshold_for
from edgewit.federation.secure.masks import SecretKey, expand
from edgewit.federation.secure.noise import discrete_gaussian
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.messages import Sum
from edgewit.protocol.settings import make_settings

ROOT = Path(__file__).parents[2]
OTHER_SHAMIR = """
import { split, combine } from "shamir-secret-sharing";
const bytes = (hex) => new Uint8Array(Buffer.from(hex, "hex"));
const hex = (data) => Buffer.from(data).toString("hex");
const answers = [];
for (const { secret, count, threshold, ours } of JSON.parse(process.argv[1])) {
  const theirs = await split(bytes(secret), count, threshold);
  answers.push({ combined: hex(await combine(ours.map(bytes))), theirs: theirs.slice(-threshold).map(hex) });
}
console.log(JSON.stringify(answers));
"""


def test_shares_pass_both_ways_between_our_shamir_and_npms():
    random, cases = np.random.default_rng(0), []
    for count, threshold in ((2, 2), (3, 2), (20, 11), (129, 65), (255, 128)):
        secret = random.bytes(64)
        shares = shamir.split(secret, count, threshold)
        ours = [(shares[at] + bytes([at + 1])).hex() for at in random.permutation(count)[:threshold]]
        cases.append({"secret": secret.hex(), "count": count, "threshold": threshold, "ours": ours})
    command = ["node", "--input-type=module", "-e", OTHER_SHAMIR, json.dumps(cases)]
    answers = json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)

    for case, answer in zip(cases, answers, strict=True):
        theirs = [bytes.fromhex(share) for share in answer["theirs"]]  # each ends with its point
        assert answer["combined"] == case["secret"]
        assert shamir.combine([s[-1] for s in theirs], [s[:-1] for s in theirs]).hex() == case["secret"]


@given(st.binary(min_size=16, max_size=64), st.integers(2, 7), st.data())
def test_any_threshold_of_shares_gives_the_secret_and_fewer_do_not(secret, count, data):
    threshold = data.draw(st.integers(2, count))
    shares = shamir.split(secret, count, threshold)
    for size in (threshold - 1, threshold):
        for chosen in combinations(range(count), size):
            found = shamir.combine([at + 1 for at in chosen], [shares[at] for at in chosen])
            assert (found == secret) == (size == threshold)


def test_one_share_too_few_is_uniform_whatever_the_secret():
    first, second, _ = (np.frombuffer(share, np.uint8) for share in shamir.split(bytes(2**20), 3, 3))
    assert stats.chisquare(np.bincount(first.astype(int) * 256 + second, minlength=2**16)).pvalue > 1e-9


def test_the_primitives_give_the_vectors_of_rfc_7748_and_rfc_8439():
    alice = SecretKey(bytes.fromhex("77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a"))
    bob = bytes.fromhex("de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f")
    assert alice.agree(bob).hex() == "4a5d9d5ba4ce2de1728e3bf480350f25e07e21c947d19e3376f09b3c1e161742"
    assert expand(bytes(32), np.zeros(4, "<u4")).tobytes().hex() == "76b8e0ada0f13d90405d6ae55386bd28"


@given(st.integers(3, 1500), st.integers(3, 64))
def test_neighbours_are_mutual_and_a_threshold_is_over_half_and_reaches_the_floor(seats, floor):
    graph = Graph(seats, floor)
    joined = np.zeros((seats, seats), bool)
    np.put_along_axis(joined, graph.holders, True, axis=1)
    holders = graph.holders.shape[1]
    assert (joined == joined.T).all() and joined.diagonal().all() and (joined.sum(axis=1) == holders).all()
    assert holders < 2 * graph.threshold <= holders + 2
    assert holders == seats or graph.threshold >= floor


@given(st.integers(3, 400), st.lists(st.tuples(st.integers(0, 399), st.integers(1, 60)), max_size=4))
def test_the_graph_knows_when_drop_outs_have_cut_it(seats, gaps):
    graph, present = Graph(seats, 3), np.ones(seats, bool)
    for start, length in gaps:
        present[np.arange(start, start + length) % seats] = False
    joined = np.zeros((seats, seats), bool)
    np.put_along_axis(joined, graph.holders, True, axis=1)
    assert graph.joins(present) == (connected_components(joined[present][:, present])[0] <= 1)


@pytest.mark.parametrize("cohort", [64, 100, 128, 256, 1000, 10_000])
def test_holders_grow_with_the_logarithm_and_outlast_a_fifth_dropping_out(cohort):
    holders = holders_for(cohort, 3)
    assert holders <= 8 * math.ceil(math.log2(cohort)) + 1
    assert cohort * stats.binom.cdf(threshold_for(holders) - 1, holders, 0.8) < 1e-4


def form_of(cohort, size=5, bound=2.0, least=3, **options):
    return Form({"x": Part(size, bound)}, Sum(1, "train", cohort, least), **options)


@given(st.integers(3, 10**6), st.floats(1e-3, 1e6), st.sampled_from([-1e9, -1.0, 1.0, 1e9]), st.booleans())
def test_a_whole_cohort_at_the_bound_does_not_overflow(cohort, bound, sign, is_wide):
    form = form_of(cohort, bound=bound, is_wide=is_wide)
    total = form.encode({"x": [sign * bound, 0, 0, 0, 0]}) * form.word.type(cohort)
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
