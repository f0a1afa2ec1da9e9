"""The personal part on made-up texts: each is its topic's direction, plus noise."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction import DictVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import cosine_similarity

from edgewit.models.head import Head
from edgewit.models.metrics import cross_entropy, score
from edgewit.models.personal.anchors import Source, evenly
from edgewit.models.personal.correction import inverted, solved, solved_around
from edgewit.models.personal.fitting import FULL, fit_personal, with_feedback
from edgewit.models.personal.part import Personal
from edgewit.models.personal.verdict import is_unsure, pinned
from edgewit.models.personal.words import WordIndex, words_of
from edgewit.models.shard import Shard
from edgewit.models.survey import Familiar, LabelMeans

seeds = st.integers(0, 9999)
WIDTH, TOPICS = 64, 12
DIRECTIONS = np.eye(WIDTH, dtype=np.float32)[:TOPICS]


def texts(topics, seed=0):
    """Those of one topic have a cosine of about 0.7."""
    noise = np.random.default_rng(seed).normal(0, 0.08, (len(topics), WIDTH))
    return (DIRECTIONS[topics] + noise).astype(np.float32)


def head_for(rule, sureness=6.0):
    """A head that gives topic t the label rule[t]."""
    count = max(rule) + 1
    weight = (sureness * DIRECTIONS.T @ np.eye(count)[rule]).astype(np.float32)
    return Head(tuple(map(str, range(count))), "f", {"weight": weight, "bias": np.zeros(count, np.float32)})


def shard_of(labels):
    return Shard("a", np.arange(len(labels)), np.asarray(labels), np.arange(len(labels)) % 10 == 9)


def verdicts(personal, head):
    """The labels of new texts, as [topics, texts]."""
    features = texts(np.repeat(np.arange(TOPICS), 20), seed=1)
    return personal.logits(head.outputs(features), features).argmax(axis=1).reshape(TOPICS, -1)


def regression(seed):
    random = np.random.default_rng(seed)
    features = random.normal(size=(9, 6))
    return (
        np.exp(features @ features.T / 6).astype(np.float32),
        random.uniform(0.2, 1, 9),
        random.normal(size=(9, 2)),
    )


@given(seeds)
def test_the_fit_and_its_left_out_errors_are_scikit_learns_weighted_kernel_ridge(seed):
    matrix, weights, targets = regression(seed)
    coefficients, errors = solved(inverted(matrix, 0.3 / weights), targets)

    def theirs(kept):
        return KernelRidge(0.3, kernel="precomputed").fit(matrix[kept][:, kept], targets[kept], weights[kept])

    np.testing.assert_allclose(coefficients, theirs(slice(None)).dual_coef_, atol=1e-4)
    others = np.arange(9) != seed % 9
    error = targets[~others] - theirs(others).predict(matrix[~others][:, others])
    np.testing.assert_allclose(errors[~others], error, atol=1e-3)


@given(seeds)
def test_beyond_its_anchors_it_is_scikit_learns_ridge_on_nystroem_features(seed):
    (matrix, weights, targets), anchors = regression(seed), evenly(9, 4)
    matrix = matrix[:, anchors]
    coefficients, errors = solved_around(matrix.copy(), anchors, 0.3 / weights, targets)
    values, vectors = np.linalg.eigh(matrix[anchors])
    design, others = matrix @ vectors / np.sqrt(values), np.arange(9) != seed % 9

    def theirs(kept):
        return Ridge(0.3, fit_intercept=False).fit(design[kept], targets[kept], weights[kept]).predict(design)

    np.testing.assert_allclose(matrix @ coefficients, theirs(slice(None)), atol=0.02)
    np.testing.assert_allclose(errors[~others], (targets - theirs(others))[~others], atol=0.02)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Re: ERR_4021, re: Zoë", {"re", ":", "err_4021", ",", "zoë"}),
        ("किताब पढ़ो", {"किताब", "पढ़ो"}),
        ("東京都でiPhone🎉", {"東京", "京都", "都で", "iphone", "🎉"}),
        (" ", set()),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert words_of(text).keys() == words


@given(st.lists(st.text("ab cé字", max_size=12), min_size=1, max_size=5), st.text("ab cé字", max_size=12))
def test_the_index_gives_the_dot_products_of_words(known, text):
    known, words = list(map(words_of, known)), words_of(text)
    table = DictVectorizer(sparse=False).fit_transform([{"": 0}, words, *known])
    expected = cosine_similarity(table[1:2], table[2:])[0]
    assert WordIndex(known).cosines(words) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("size", [60, 1500])
@pytest.mark.parametrize("name", ["Zorblax", "Жужжалкин", "吉祥寺"])
def test_a_name_that_the_features_lack_decides_the_label(name, size):
    topics, has_name = np.arange(size + 24) % TOPICS, np.arange(size + 24) >= size - 16
    written = [
        f"note {row} to {name if named else f'person{row % 50}'}" for row, named in enumerate(has_name)
    ]
    features, head = texts(topics), head_for(np.arange(TOPICS) % 3, sureness=2)
    source = Source(features.__getitem__, lambda rows: [written[row] for row in rows])
    personal = fit_personal(head, shard_of(np.where(has_name, 0, topics % 3)[:size]), source)
    new = features[size:]
    named, plain = (
        personal.logits(head.outputs(new), new, each).argmax(axis=1)
        for each in (written[size:], written[:24])
    )
    assert (named == 0).mean() > 0.9 and (plain == topics[size:] % 3).all()
    assert name.lower().encode() not in personal.data


def test_a_budget_is_spread_over_a_sorted_file_and_ends_with_the_newest():
    assert evenly(10, 4).tolist() == [1, 4, 6, 9] and evenly(3, 4).tolist() == [0, 1, 2]


@pytest.mark.parametrize("size", [60, 700])
@pytest.mark.parametrize("count", [2, 4])
def test_a_person_whose_topics_differ_overturns_a_head_that_is_sure(size, count):
    rule, topics = np.arange(TOPICS) % count, np.arange(size) % TOPICS
    head, own = head_for(rule, sureness=20), np.where(np.arange(TOPICS) < 4, (rule + 1) % count, rule)
    personal = fit_personal(head, shard_of(own[topics]), Source(texts(topics).__getitem__))
    assert (verdicts(personal, head) == own[:, None]).mean() > 0.97


def test_a_person_who_agrees_with_the_head_but_for_noise_loses_little():
    random, head = np.random.default_rng(0), head_for(np.arange(TOPICS) % 2, sureness=1)
    features = random.normal(size=(3000, WIDTH)).astype(np.float32)
    logits = head.outputs(features)
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    ours = fit_personal(head, shard_of(labels[:200]), Source(features.__getitem__)).logits(logits, features)
    assert score(ours[200:], labels[200:]).accuracy > score(logits[200:], labels[200:]).accuracy - 2


def agreeing_people(shares, size, sharpness=1.0):
    """Mean F1 and log loss, shared and personal, of ten people who label as a large fleet does."""
    random, count = np.random.default_rng(0), len(shares)
    labels = random.choice(count, 6000, p=shares)
    features = (np.eye(count, WIDTH)[labels] + random.normal(0, 0.25, (6000, WIDTH))).astype(np.float32)
    fleet = LogisticRegression(C=3).fit(features[:3000], labels[:3000])
    tensors = {"weight": fleet.coef_.T, "bias": fleet.intercept_}
    tensors = {name: (sharpness * value).astype(np.float32) for name, value in tensors.items()}
    head, new, truth = Head(tuple(map(str, range(count))), "f", tensors), features[3000:], labels[3000:]
    everyone, shared = shard_of(labels), head.outputs(new)
    means = replace(LabelMeans.of([features[:3000]], labels[:3000], head), examples=3000)
    parts = [
        fit_personal(head, everyone[n * size : (n + 1) * size], Source(features.__getitem__), means)
        for n in range(10)
    ]

    def figures(logits):
        return score(logits, truth).macro_f1, cross_entropy(logits, truth)

    return figures(shared), np.mean([figures(part.logits(shared, new)) for part in parts], axis=0)


@pytest.mark.parametrize("size", [20, 100, 300])
@pytest.mark.parametrize("shares", [(0.58, 0.03, 0.39), (0.05,) * 20])
def test_people_who_agree_with_a_good_head_keep_its_f1_and_its_log_loss(shares, size):
    (shared_f1, shared_loss), (f1, loss) = agreeing_people(shares, size)
    assert f1 > shared_f1 - 1 and loss < shared_loss + 0.04


def test_a_head_that_is_right_but_timid_is_sharpened_and_not_overturned():
    (shared_f1, shared_loss), (f1, loss) = agreeing_people((0.05,) * 20, 50, sharpness=0.2)
    assert f1 > shared_f1 - 2 and loss < shared_loss / 2


@pytest.mark.parametrize("size", [1, 6, 40])
def test_labels_that_a_person_has_never_used_stay_within_reach(size):
    head, topics = head_for(np.arange(TOPICS), sureness=2), np.arange(size) % 2
    personal = fit_personal(head, shard_of(topics), Source(texts(topics).__getitem__))
    assert (verdicts(personal, head) == np.arange(TOPICS)[:, None]).mean() > 0.97


def broad_texts(labels, seed=0):
    """Those of one label have a cosine of under 0.2, so nearness cannot tell a new label from an old one."""
    noise = np.random.default_rng(seed).normal(0, 0.28, (len(labels), WIDTH))
    return (DIRECTIONS[labels] + noise).astype(np.float32)


def recalls(topics, labels, count):
    """How often new texts of each topic get each label, as [topics, labels]."""
    tensors = {"weight": 6 * DIRECTIONS[:count].T, "bias": np.zeros(count, np.float32)}
    head = Head(tuple(map(str, range(count))), "f", tensors)
    personal = fit_personal(head, shard_of(labels), Source(broad_texts(topics).__getitem__))
    features = broad_texts(np.repeat(np.arange(count), 200), seed=1)
    given = personal.probabilities(head.outputs(features), features).argmax(axis=1).reshape(count, -1)
    return np.eye(count)[given].mean(axis=1)


@pytest.mark.parametrize(("used", "strays"), [(1, 0), (2, 0), (2, 1)])
def test_broad_labels_that_a_person_has_not_met_keep_their_texts(used, strays):
    topics = np.append(np.arange(900) % used, np.full(strays, 5))
    assert recalls(topics, topics, 6).diagonal().min() > 0.8


def test_a_person_who_shuns_one_label_loses_no_other():
    topics = np.arange(300) % 2
    found = recalls(topics, 0 * topics, 6)
    assert found[:2, 0].min() > 0.9 and found.diagonal()[2:].min() > 0.8


@pytest.mark.parametrize("count", [2, 6])
def test_a_person_who_gives_one_label_to_texts_that_the_head_splits_is_followed(count):
    topics = np.arange(120) % count
    assert recalls(topics, 0 * topics, count)[:, 0].min() > 0.95


@pytest.mark.parametrize("others", [0, 110])
@pytest.mark.parametrize("count", [2, TOPICS])
def test_more_corrections_never_carry_less_and_leave_other_topics_alone(others, count):
    rule, topics = np.arange(TOPICS) % count, np.append(1 + np.arange(others) % (TOPICS - 1), [0] * 20)
    head, shard, source = (
        head_for(rule),
        shard_of(np.where(topics, rule[topics], 1)),
        Source(texts(topics).__getitem__),
    )
    for is_refitted in (False, True):
        carried = []
        for end in others + np.array([1, 3, 10, 20]):
            personal = fit_personal(head, shard[: end if is_refitted else others], source)
            given = verdicts(with_feedback(personal, head, shard[others:end], source), head)
            carried.append((given[0] == 1).mean())
            assert (given[1:] == rule[1:, None]).mean() > 0.99
        assert carried == sorted(carried) and carried[1] > 0.9


def test_fading_lets_a_person_change_their_mind_about_a_topic():
    topics, old = np.arange(240) % TOPICS, np.arange(240) < 180
    head, shard = head_for(np.arange(TOPICS) % 2), shard_of(np.where(old | (topics > 0), topics % 2, 1))
    for weights, label in ((None, 0), (np.where(old, 0.01, 1), 1)):
        personal = fit_personal(head, shard, Source(texts(topics).__getitem__), None, weights)
        assert (verdicts(personal, head)[0] == label).mean() > 0.7


@given(seeds, st.sampled_from([1, 2, 3, 8, 12]), st.sampled_from([0, 1, 1e4]), st.booleans())
def test_any_examples_give_finite_logits_that_survive_being_stored(seed, size, sureness, alike):
    random, head = np.random.default_rng(seed), head_for(np.arange(TOPICS) % 3, sureness)
    features = texts(random.integers(TOPICS, size=size))[np.arange(size) * (not alike)]
    shard, read, outputs = (
        shard_of(random.integers(1 + seed % 3, size=size)),
        Source(features.__getitem__),
        head.outputs(features),
    )
    personal = with_feedback(fit_personal(head, shard, read), head, shard, read)
    logits = personal.logits(outputs, features)
    assert np.isfinite(logits).all()
    np.testing.assert_allclose(personal.probabilities(outputs[0], features[0]), np.exp(logits[0]), atol=1e-4)
    np.testing.assert_array_equal(Personal.parse(personal.data, head, read).logits(outputs, features), logits)


def test_many_texts_that_the_encoder_cannot_tell_apart_get_the_commonest_label():
    features, head = texts([0])[[0] * 600], head_for(np.arange(TOPICS) % 2)
    personal = fit_personal(
        head, shard_of((np.arange(600) % 7 > 0).astype(int)), Source(features.__getitem__)
    )
    assert personal.probabilities(head.outputs(features[0]), features[0]).argmax() == 1


def test_a_fit_reads_a_bounded_number_of_examples_and_its_memory_is_linear_in_labels():
    table = texts(np.arange(1000) % TOPICS)

    def peak_bytes(size, count):
        def read(rows):
            assert len(rows) <= FULL.examples
            return table[rows % len(table)]

        head, shard = Head.blank(list(map(str, range(count))), "f", WIDTH), shard_of(np.arange(size) % count)
        tracemalloc.start()
        fit_personal(head, shard, Source(read))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(100_000, 2) < 1.1 * peak_bytes(FULL.examples, 2)
    assert peak_bytes(100, 1000) < 5.5 * peak_bytes(100, 200)


def test_a_pinned_label_wins_and_close_labels_are_unsure():
    assert pinned(np.array([1.0, 0.0, 0.0]), 2) == pytest.approx([0.01, 0, 0.99])
    [text], blank = texts([0]), Personal.blank(Head.blank("abc", "f", WIDTH))
    assert is_unsure(np.array([0.45, 0.35, 0.2]), text, blank, None)
    assert not is_unsure(np.array([0.2, 0.3, 0.5]), text, blank, None)


def test_a_clear_label_is_unsure_only_for_a_text_unlike_both_the_fleets_and_the_owners():
    fleets, (*owners, strange) = np.split(np.eye(24, dtype=np.float32), [3])
    head, clear = Head.blank("abc", "id", 24), np.array([0.8, 0.1, 0.1])
    fleet = Familiar.of(LabelMeans(4 * fleets, np.ones(3) / 3, np.ones(1)), head)
    personal = fit_personal(head, shard_of(np.arange(20) % 3), Source(np.array(owners).__getitem__))
    found = [is_unsure(clear, text, personal, fleet) for text in (fleets[0], owners[0], strange)]
    assert found == [False, False, True]
    assert is_unsure(clear, owners[0], Personal.blank(head), fleet)
    assert not is_unsure(clear, strange, personal, None)


def test_among_many_tight_labels_a_text_that_is_half_like_one_is_unsure():
    labels = np.arange(3000) % 150
    means = np.random.default_rng(0).normal(size=(151, 256)) * 0.75
    features = means[labels] + np.random.default_rng(1).normal(size=(3000, 256)) * 0.66
    head = Head.blank(list(map(str, range(150))), "f", 256)
    familiar = Familiar.of(LabelMeans.of([features], labels, head), head)
    halfway = 0.6 * features[:300] + 0.8 * np.random.default_rng(2).normal(size=(300, 256))
    assert np.mean(list(map(familiar.has, features))) > 0.98 > 0.1 > np.mean(list(map(familiar.has, halfway)))


def test_one_correction_does_not_capture_all_texts_that_share_a_notice():
    random = np.random.default_rng(0)
    topics, labels = random.normal(size=(6, 64)), np.arange(181) % 6
    features = (8 * random.normal(size=64) + topics[labels] + 0.5 * random.normal(size=(181, 64))).astype(
        np.float32
    )
    notice = " ".join(f"notice{number}" for number in range(100))
    source = Source(features.__getitem__, lambda rows: [f"{notice} text{row}" for row in rows])
    head, rows = Head.blank(list("abcdef"), "f", 64), np.arange(121, 181)
    shard = Shard("", np.arange(121), labels[:121], np.zeros(121, bool))
    fleet = LabelMeans(np.zeros((6, 64), np.float32), np.full(6, 1 / 6), np.ones(1), 500)
    shard.labels[120] = 1  # its topic is the first
    personal = with_feedback(fit_personal(head, shard[:120], source, fleet), head, shard[120:], source)
    said = personal.probabilities(head.outputs(features[rows]), features[rows], source.texts(rows)).argmax(
        axis=1
    )
    others = labels[rows] != 0
    assert np.mean(said[others] == labels[rows][others]) > 0.9
