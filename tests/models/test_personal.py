import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from edgewit.models.arrays.fused import softmax
from edgewit.models.metrics import auc, cross_entropy, score
from edgewit.models.personal.calibration import fit_offsets, fit_sharpness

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


def test_labels_that_are_not_in_use_get_no_offset():
    offsets = fit_offsets(np.random.default_rng(0).normal(size=(200, 4)), np.repeat([0, 2], [150, 50]))
    assert offsets[0] > 0 > offsets[2] and not offsets[[1, 3]].any()


def test_few_examples_move_the_offsets_less():
    logits = np.random.default_rng(0).normal(size=(200, 2))
    sizes = [fit_offsets(logits[:size], np.minimum(np.arange(size) % 10, 1))[1] for size in (0, 10, 200)]
    assert sizes[0] == 0 and sizes == sorted(sizes)


def test_the_cut_meets_a_hand_calculation():
    """Margins of 1 to 4, and one choice of the second label: the cut is at 3, and trusted 4 parts in 9."""
    logits, labels = np.column_stack([np.zeros(4), [1, 2, 3, 4]]), np.array([0, 0, 0, 1])
    assert -np.diff(fit_offsets(logits, labels))[0] == pytest.approx(3 * 4 / 9)


@pytest.mark.parametrize("factor", [0.64, 1, 1.25**5])
def test_the_sharpness_is_the_one_that_the_labels_were_drawn_with(factor):
    random = np.random.default_rng(0)
    logits = random.normal(size=(3000, 4))
    labels = (factor * logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_sharpness(logits, labels, np.ones(3000)) == pytest.approx(factor)


def test_a_head_that_is_in_doubt_but_right_about_a_rare_label_keeps_its_threshold():
    labels = (np.arange(200) % 50 == 0).astype(int)
    logits = 2.0 * np.eye(2)[labels]
    logits[1] = 0, 1  # one false alarm
    assert abs(np.diff(fit_offsets(logits, labels))[0]) < 0.1
