import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from edgewit.models.arrays.fused import softmax
from edgewit.models.basis import basis_deltas
from edgewit.models.head import Head
from edgewit.models.personal.anchors import Source
from edgewit.models.personal.fitting import faded, fit_personal
from edgewit.models.personal.part import Personal
from edgewit.models.shard import Shard
from edgewit.models.taste import RIDGE, fit_taste, left_out_errors
from edgewit.protocol.seeds import generator
from edgewit.protocol.settings import make_settings

seeds = st.integers(0, 9999)


def shard_of(labels, name="a", held_out=0):
    return Shard(name, np.arange(len(labels)), np.asarray(labels), np.arange(len(labels)) < held_out)


def outputs_of(projection):
    """Two labels and rank 1: even odds, and a projection towards the second label."""
    return np.column_stack([np.zeros((len(projection), 2)), -projection, projection])


def fit_to(outputs, shard, rank=0, weights=None):
    """With texts whose features are the outputs themselves."""
    identity = np.eye(outputs.shape[1], dtype=np.float32)
    tensors = {"weight": identity[:, :2], "bias": np.zeros(2, np.float32)}
    if rank:
        tensors["basis"] = identity[:, 2:].reshape(-1, 2, rank)
    return fit_personal(
        Head(("no", "yes"), "f", tensors),
        shard,
        Source(outputs.astype(np.float32).__getitem__),
        None,
        weights,
    )


def head_of(labels, rank, seed):
    blank, random = Head.blank([f"l{i}" for i in range(labels)], "f", 5, rank), np.random.default_rng(seed)
    return blank.moved({name: random.normal(size=t.shape) / 3 for name, t in blank.tensors.items()}, 1)


@given(seeds, st.integers(2, 5))
def test_the_vector_is_scikit_learns_weighted_ridge(seed, labels):
    random = np.random.default_rng(seed)
    projections, residuals, weights = (
        random.normal(size=(7, labels, 3)),
        random.normal(size=(7, labels)),
        random.random(7),
    )
    centred = residuals - weights @ residuals / (weights.sum() + 1)
    ridge = Ridge(RIDGE, fit_intercept=False).fit(
        projections.reshape(-1, 3), centred.ravel(), weights.repeat(labels)
    )
    np.testing.assert_allclose(fit_taste(projections, residuals, weights).vector, ridge.coef_, atol=1e-8)


@given(seeds)
def test_leaving_one_out_in_closed_form_equals_fitting_again(seed):
    random = np.random.default_rng(seed)
    design, targets = random.normal(size=(6, 3, 2)), random.normal(size=(6, 3))

    def fit(keep):
        return Ridge(RIDGE, fit_intercept=False).fit(design[keep].reshape(-1, 2), targets[keep].ravel()).coef_

    flat = design.reshape(-1, 2)
    ours = left_out_errors(
        design, targets, fit(slice(None)), np.linalg.inv(flat.T @ flat + RIDGE * np.eye(2))
    )
    np.testing.assert_allclose(
        ours, [targets[i] - design[i] @ fit(np.arange(6) != i) for i in range(6)], atol=1e-8
    )


@pytest.mark.parametrize("labels", [2, 4])
def test_the_basis_step_is_autograds_with_the_devices_own_vector_held_still(labels):
    settings, head = make_settings({"taste_rank": 3}), head_of(labels, 3, 0)
    features = np.random.default_rng(1).normal(size=(13, 5)).astype(np.float32)
    shards = [shard_of(np.arange(size) % labels, f"d{size}") for size in (13, 6, 1)]
    for shard, delta in zip(
        shards, basis_deltas(torch.tensor(features), head, shards, settings, 7), strict=True
    ):
        support, query = np.split(
            generator("halves", 0, 7, shard.device).permutation(len(shard)), [len(shard) // 2]
        )
        residuals = np.eye(labels)[shard.labels] - softmax(head.logits(features[shard.rows]))
        basis = torch.tensor(head.tensors["basis"], dtype=torch.float64, requires_grad=True)
        projections = torch.einsum("nd,dlr->nlr", torch.tensor(features).double(), basis)
        vector = fit_taste(
            projections.detach().numpy()[support], residuals[support], np.ones(len(support))
        ).vector
        targets = residuals[query] - residuals[support].sum(axis=0) / (len(support) + 1)
        (
            (torch.tensor(targets) - projections[query] @ torch.tensor(vector)).square().sum()
            / (2 * len(query))
        ).backward()
        np.testing.assert_allclose(delta, -settings.taste_learning_rate * basis.grad, atol=1e-6)


def test_with_no_labels_a_person_gets_the_shared_answer():
    head, features = head_of(3, 4, 0), np.random.default_rng(0).normal(size=(9, 5)).astype(np.float32)
    outputs, read = head.outputs(features), Source(features.__getitem__)
    for personal in (fit_personal(head, shard_of(np.zeros(0, int)), read), Personal.parse(b"", head, read)):
        np.testing.assert_allclose(
            Personal.parse(personal.data, head, read).probabilities(outputs, features),
            softmax(head.logits(features)),
            atol=1e-6,
        )


def test_a_vector_that_does_not_carry_over_between_a_persons_own_labels_is_dropped():
    projection = np.tile([1.0, -1.0], 6)
    steady = fit_to(outputs_of(projection), shard_of((projection > 0).astype(int)), 1)
    fickle = fit_to(outputs_of(projection + np.arange(12) / 200), shard_of(np.tile([0, 0, 1, 1], 3)), 1)
    assert steady.taste.vector[0] > 0.3 and not fickle.taste.vector.any()


def test_a_person_who_seldom_laughs_gets_a_threshold_of_their_own():
    logits = np.column_stack([np.zeros(300), np.random.default_rng(0).normal(size=300)])
    labels = (logits[:, 1] > 1.3).astype(int)
    assert (fit_to(logits, shard_of(labels)).logits(logits, logits).argmax(axis=1) == labels).mean() > 0.93


def test_fading_lets_a_few_new_labels_overturn_many_old_ones():
    projection = np.random.default_rng(0).normal(size=50)
    old = np.arange(50) < 40
    outputs, shard = outputs_of(projection), shard_of(((projection > 0) == old).astype(int))
    weights = faded(np.where(old, 70 * 86_400, 0), half_life_days=10)
    assert weights[0] == pytest.approx(2**-7)
    assert fit_to(outputs, shard, 1).taste.vector[0] > 0 > fit_to(outputs, shard, 1, weights).taste.vector[0]


def test_the_text_that_would_teach_most_lies_where_no_label_has_been_given():
    along = {"rated": [0, 0, -1, 0, 1, 0], "unexplored": [0, 0, 0, -1, 0, 1]}
    personal = fit_to(np.array([along["rated"]] * 5, float), shard_of([1] * 5), 2)
    rated, unexplored = personal.informativeness(np.array(list(along.values()), float), np.full((2, 2), 0.5))
    assert unexplored > 5 * rated
