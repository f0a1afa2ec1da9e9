"""Intervals, promises of precision, flattery and suggestions, against simulated truths."""

import numpy as np
import pytest

from edgewit.models.evaluation.flattery import flattery
from edgewit.models.evaluation.folds import folds_of
from edgewit.models.evaluation.intervals import scores_of, wilson
from edgewit.models.evaluation.precision import confidence_of, promise_for, promises
from edgewit.models.evaluation.teaching import has_settled, worth_labelling
from edgewit.models.metrics import are_right, score
from edgewit.models.objectives.choices import ONE_LABEL


def drawn(random, size, shares=(0.6, 0.3, 0.1), signal=2.0):
    labels = random.choice(len(shares), size, p=shares)
    return signal * (signal * np.eye(len(shares))[labels] + random.normal(size=(size, len(shares)))), labels


def test_an_interval_for_a_share_is_wilsons():
    assert wilson(8, 10) == pytest.approx((54.08, 93.14), abs=0.01)
    assert (wilson(0, 10)[0], wilson(10, 10)[1], wilson(0, 0)) == (0, 100, (0, 100))


@pytest.mark.parametrize("size", [60, 500])
def test_intervals_hold_the_true_scores_about_nine_times_in_ten(size):
    random = np.random.default_rng(size)
    logits, labels = drawn(random, 200_000)
    true, held = scores_of("abc", logits[None], labels, left_out=False), []
    for _ in range(300):
        logits, labels = drawn(random, size)
        found = scores_of("abc", logits[None], labels, left_out=False)
        assert found.macro_f1 == pytest.approx(score(logits, labels).macro_f1, abs=0.01)
        pairs = [(found.interval, true.macro_f1), (found.by_label["b"].f1_interval, true.by_label["b"].f1)]
        held.append([low <= value <= high for (low, high), value in pairs])
    assert all(0.85 < share < 0.97 for share in np.mean(held, axis=0))


@pytest.mark.parametrize("boldness", [0.5, 1, 2])
def test_a_promised_precision_is_kept_also_where_the_confidence_is_off(boldness):
    random, kept = np.random.default_rng(0), []

    def answers(size):
        logits, labels = drawn(random, size, (1 / 3,) * 3, signal=1.5)
        return confidence_of(ONE_LABEL.of_options(boldness * logits)), are_right(logits, labels)

    confidences, is_right = answers(50_000)
    for _ in range(100):
        promise = promise_for(0.9, promises(*answers(400)))
        is_sure = confidences >= promise.confidence
        kept.append(is_right[is_sure].mean() >= 0.88 and is_sure.mean() > 0.25)
    assert np.mean(kept) >= 0.85


def test_a_few_examples_that_are_all_right_leave_as_much_doubt_as_wilson_does():
    labels = np.arange(24) % 3
    assert scores_of("abc", np.eye(3)[labels][None], labels, left_out=True).interval[0] <= wilson(24, 24)[0]


def test_nothing_is_promised_of_a_classifier_that_is_sure_and_guesses():
    random = np.random.default_rng(0)
    assert promise_for(0.9, promises(random.normal(5, 1, 200), random.random(200) < 0.5)) is None


def test_what_a_head_has_learned_by_heart_is_taken_back():
    random = np.random.default_rng(0)
    logits, labels = drawn(random, 2000, (0.5, 0.5), signal=0.7)
    is_trained = random.random(len(labels)) < 0.9
    seen = logits + (np.eye(2)[labels] - 0.5) * is_trained[:, None]
    steps = flattery(ONE_LABEL, seen, labels, is_trained, 2000, is_noised=True)
    honest, flattered, least, _, most = (
        are_right(each, labels).mean() for each in (logits, seen, *(seen - step for step in steps))
    )
    assert most < honest < least < flattered - 0.1 and not steps[1][~is_trained].any()


@pytest.mark.parametrize("period", [2, 5, 10])
def test_folds_keep_a_texts_examples_together_and_mix_labels_that_take_turns(period):
    rows = np.arange(300) // 2
    folds = folds_of(rows)
    assert (
        sorted(np.concatenate(folds)) == list(range(300))
        and sum(len(set(rows[each])) for each in folds) == 150
    )
    assert all(np.bincount(rows[each] % period).max() <= 2.5 * len(each) / period for each in folds)


def test_suggestions_are_of_each_doubtful_topic_that_has_no_example():
    topics = np.arange(200) % 5
    features = (np.eye(8)[topics] + np.random.default_rng(0).normal(0, 0.05, (200, 8))).astype(np.float32)
    doubts = np.where(topics == 4, 0.01, 1 - topics / 10)
    order = worth_labelling(doubts, features.__getitem__, features[:1], np.ones(8, np.float32), 3)
    assert sorted(topics[order[:3]]) == [1, 2, 3] and sorted(order) == list(range(200))


def test_ratings_have_stopped_helping_when_many_varied_predictions_stay():
    before = {text: text % 2 for text in range(100)}
    assert has_settled(before, before | {0: 1}) and not has_settled(before, before | {0: 1, 2: 1, 4: 1})
    assert not has_settled(before, {0: 0, 1: 1}) and not has_settled(*[dict.fromkeys(before, 0)] * 2)
