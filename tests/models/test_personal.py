import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from edgewit.models.metrics import auc, cross_entropy, score, softmax
from edgewit.models.personal.offsets import fit_offsets

seeds = st.integers(0, 9999)


@given(seeds, st.integers(2, 6))
def test_scores_are_scikit_learns(seed, count):
    random = np.random.default_rng(seed)
    logits, labels = random.normal(size=(12, count)), random.integers(count, size=12)
    ours, predicted = score(logits, labels), logits.argmax(axis=1)
    theirs = [
        reference.precision_recall_fscore_support(labels, predicted, average=average, zero_division=0)[:3]
        for average in ("macro", "weighted")
    ]
    assert ours == pytest.approx(
        100 * np.array([reference.accuracy_score(labels, predicted), *theirs[0], *theirs[1]])
    )
    assert cross_entropy(logits, labels) == pytest.approx(
        reference.log_loss(labels, softmax(logits), labels=range(count))
    )


@given(seeds)
def test_auc_is_scikit_learns_ties_included(seed):
    random = np.random.default_rng(seed)
    logits, labels = random.integers(3, size=(20, 2)), np.array([0, 1, *random.integers(2, size=18)])
    assert auc(logits, labels) == pytest.approx(reference.roc_auc_score(labels, logits[:, 1] - logits[:, 0]))
    assert auc(logits, np.ones(20, int)) is None


@given(seeds, st.integers(2, 5))
def test_with_many_examples_each_label_is_predicted_as_often_as_it_is_chosen(seed, count):
    random = np.random.default_rng(seed)
    shares = random.dirichlet(np.full(count, 2.0))
    logits, labels = random.normal(size=(2000, count)), random.choice(count, 2000, p=shares)
    predicted = (logits + fit_offsets(logits, labels)).argmax(axis=1)
    np.testing.assert_allclose(np.bincount(predicted, minlength=count) / 2000, shares, atol=0.05)


@given(seeds, st.integers(1, 30))
def test_a_person_who_only_ever_laughs_is_moved_towards_funny(seed, size):
    offsets = fit_offsets(np.random.default_rng(seed).normal(size=(size, 2)), np.ones(size, int))
    assert offsets[1] > offsets[0]


def test_few_examples_move_the_offsets_less():
    logits = np.random.default_rng(0).normal(size=(200, 2))
    sizes = [fit_offsets(logits[:size], np.ones(size, int))[1] for size in (0, 2, 20, 200)]
    assert sizes[0] == 0 and sizes == sorted(sizes)


def test_a_blank_head_predicts_the_persons_own_shares():
    offsets = fit_offsets(np.zeros((1000, 3)), np.repeat([0, 1, 2], [700, 200, 100]))
    np.testing.assert_allclose(softmax(offsets), [0.7, 0.2, 0.1], atol=0.01)


def test_the_cut_meets_a_hand_calculation():
    """Margins of 1 to 4, and one choice of the second label: the cut is at 3, and trusted 4 parts in 9."""
    logits, labels = np.column_stack([np.zeros(4), [1, 2, 3, 4]]), np.array([0, 0, 0, 1])
    expected = softmax(logits).sum(axis=0)
    cautious = np.log((3 + 2) / (expected[0] + 2)) - np.log((1 + 2) / (expected[1] + 2))
    assert -np.diff(fit_offsets(logits, labels))[0] == pytest.approx(cautious + (3 - cautious) * 4 / 9)


def test_a_head_that_is_in_doubt_but_right_about_a_rare_label_keeps_its_threshold():
    labels = (np.arange(200) % 50 == 0).astype(int)
    logits = 2.0 * np.eye(2)[labels]
    logits[1] = 0, 1  # one false alarm
    assert abs(np.diff(fit_offsets(logits, labels))[0]) < 0.1
