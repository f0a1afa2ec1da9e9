"""The browser's personal part, against the Python's, on made-up texts: a topic's direction, plus noise."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
import pytest

from edgewit.models.head import Head
from edgewit.models.personal.fitting import FULL, LATEST_FEEDBACK, fit_personal, with_feedback
from edgewit.models.personal.offsets import fit_offsets
from edgewit.models.personal.part import Personal
from edgewit.models.personal.validation import PreparedValidation
from edgewit.models.personal.verdict import is_unsure, pinned
from edgewit.models.shard import Shard
from edgewit.models.survey import LabelMeans

WIDTH, TOPICS = 40, 12

OPENING = """
  const { parseHead } = await load("models/head.js");
  const { pick } = await load("models/shard.js");
  const head = parseHead(person.head);
  const features = (await load("models/matrices.js")).rowsOf(person.table, person.labels.length);
  const shard = { device: "a", features, labels: person.labels, validation: person.validation };
"""

PREDICT = """async ({ load, person, latest, texts, means }) => { OPENING
  const { sampleOf, fitPersonal, withFeedback } = await load("models/personal/fitting.js");
  const { probabilities } = await load("models/personal/part.js");
  const { isUnsure, pinned } = await load("models/personal/verdict.js");
  const fleet = (await load("models/survey.js")).parseMeans(means, head);
  const fitted = fitPersonal(head, structuredClone(sampleOf(shard, head.labels.length)));
  const personal = structuredClone(withFeedback(fitted, head, pick(shard, latest)));
  const all = texts.map((text) => probabilities(personal, head, text));
  return {
    probabilities: all,
    pinned: pinned(all[0], 1),
    unsure: [fleet, null].map((each) => texts.map((text, i) => isUnsure(all[i], text, personal, each))),
    taste: personal.taste,
    sizes: [personal.learned, personal.feedback].map((part) => part?.anchors.directions.length ?? 0),
    examples: personal.examples,
  };
}""".replace("OPENING", OPENING)

VALIDATE = """async ({ load, person, rival }) => { OPENING
  const { validationOf, metricsOf } = await load("models/personal/validation.js");
  const validation = structuredClone(validationOf(shard));
  return validation && metricsOf(validation, head, rival && parseHead(rival));
}""".replace("OPENING", OPENING)


def texts(topics, random):
    return (np.eye(WIDTH)[topics] + random.normal(0, 0.1, (len(topics), WIDTH))).astype(np.float32)


class Person(NamedTuple):
    head: Head
    features: np.ndarray
    shard: Shard

    @classmethod
    def of(cls, size, count, rank=0, sureness=3.0, own=0.3, noise=0.1, topics=TOPICS - 2, seed=0):
        """They have their `own` label for a share of the topics, and give a share of texts any label."""
        random = np.random.default_rng([seed, size, count])
        rule = np.arange(TOPICS) % count
        blank = Head.blank([str(label) for label in range(count)], "f", WIDTH, rank)
        step = {name: random.normal(0, 0.1, each.shape) for name, each in blank.tensors.items()}
        step["weight"][np.arange(TOPICS), rule] += sureness
        seen = random.integers(0, topics, size)
        labels = np.where(random.random(TOPICS) < own, random.integers(0, count, TOPICS), rule)[seen]
        labels = np.where(random.random(size) < noise, random.integers(0, count, size), labels)
        shard = Shard("a", np.arange(size), labels, np.arange(size) % 5 == 4)
        return cls(blank.moved(step, 1) if sureness else blank, texts(seen, random), shard)

    def labelling(self, labels):
        return self._replace(shard=replace(self.shard, labels=labels))

    def read(self, rows):
        return self.features[rows]

    @property
    def crossing(self):
        sides = {"labels": self.shard.labels.tolist(), "validation": self.shard.validation}
        return {"head": self.head.data, "table": self.features, **sides}


def agreed(js, person, feedback=0, tolerance=2e-4):
    """Python's personal part, once the browser's has been seen to answer as it does."""
    head, features, shard = person
    random, latest = np.random.default_rng(1), np.arange(len(shard))[len(shard) - feedback :]
    new = np.concatenate([texts(np.arange(2 * TOPICS + 8) % (TOPICS + 4), random), features[-8:]])
    topics = np.arange(200) % 4
    fleet = LabelMeans.of([texts(topics, random)], topics % len(head.labels), head)
    personal = with_feedback(fit_personal(head, shard, person.read), head, shard[latest], person.read)
    probabilities = personal.probabilities(head.outputs(new), new)

    found = js(PREDICT, person=person.crossing, latest=latest.tolist(), texts=list(new), means=fleet.data)
    np.testing.assert_allclose(found["probabilities"], probabilities, atol=tolerance, rtol=0)
    np.testing.assert_allclose(found["pinned"], pinned(probabilities[0], 1), atol=tolerance)
    np.testing.assert_allclose(found["taste"], personal.taste.vector if personal.taste else [], atol=1e-5)
    assert found["unsure"] == [
        [is_unsure(*text, personal, each) for text in zip(probabilities, new, strict=True)]
        for each in (fleet, None)
    ]
    parts = personal.learned, personal.feedback
    assert found["sizes"] == [len(part.anchors.rows) if part else 0 for part in parts]
    assert found["examples"] == personal.examples
    return personal


@pytest.mark.parametrize("seed", range(32))
def test_predictions_are_pythons(js, seed):
    random, size = np.random.default_rng(seed), [0, 1, 2, 5, 8, 20, 70, 260][seed % 8]
    choices = [2, 3, 12, 30], [0, 0, 1, 4], [0, 0.5, 3, 12], [0, 0.3, 1], [0, 0.3], [1, 4, 10]
    person = Person.of(size, *(each[random.integers(len(each))] for each in choices), seed=seed)
    agreed(js, person, feedback=min(size, random.choice([0, 3, LATEST_FEEDBACK])))


@pytest.mark.parametrize(("noise", "own", "sureness", "helps"), [(0, 0.3, 1, True), (0.5, 0, 1.5, False)])
def test_a_fleet_of_one_trains_on_where_its_held_out_examples_bear_that_out(js, noise, own, sureness, helps):
    person = Person.of(260, 6, sureness=sureness, own=own, noise=noise)
    lone = person._replace(head=replace(person.head, is_lone=True))
    personal = agreed(js, lone, feedback=3)
    assert (personal.learned.change is not None) == helps and agreed(js, person).learned.change is None
    stored, outputs = Personal.parse(personal.data, lone.head, lone.read), lone.head.outputs(lone.features)
    assert np.array_equal(stored.apply(outputs, lone.features), personal.apply(outputs, lone.features))


def test_beyond_the_budgets_it_keeps_the_same_examples_and_anchors(js):
    personal = agreed(js, Person.of(FULL.examples + 100, 3, rank=2), feedback=20, tolerance=1e-3)
    assert (personal.examples, len(personal.learned.anchors.rows)) == FULL


def test_very_many_labels_lower_the_budget_of_examples(js):
    sizes = js(
        """async ({ load }) => {
          const { sampleOf, LATEST_FEEDBACK } = await load("models/personal/fitting.js");
          const features = Array.from({ length: 90 }, (_, i) => Float32Array.of(i, 1));
          const shard = { features, labels: Array(90).fill(0), validation: Array(90).fill(false) };
          return [sampleOf(shard, 10_000).shard.labels.length, LATEST_FEEDBACK];
        }"""
    )
    person = Person.of(90, 2)
    tensors = {"weight": np.zeros((WIDTH, 10_000), np.float32), "bias": np.zeros(10_000, np.float32)}
    head = Head(tuple(map(str, range(10_000))), "f", tensors)
    assert sizes == [fit_personal(head, person.shard, person.read).examples, LATEST_FEEDBACK]
    assert sizes[0] < 90


def test_the_same_text_many_times_over_is_fitted_alike(js):
    person = Person.of(60, 3)
    agreed(js, person._replace(features=person.features[np.arange(60) % 3]), feedback=6)


def test_a_timid_head_is_sharpened_and_unused_labels_get_their_bars(js):
    timid = agreed(js, Person.of(80, 12, sureness=1, own=0, noise=0, topics=4)).learned.correction
    assert timid.calibration.sharpness > 2 and (timid.unused.bars == 0).any()
    person = Person.of(80, 12, sureness=6, own=0, noise=0, topics=4)
    shunning = agreed(js, person.labelling(person.shard.labels % 3)).learned.correction
    assert 0 < shunning.unused.bars[3] < np.inf and shunning.discount > 0.1


def test_feedback_that_misleads_falls_back_to_the_newest(js):
    person = Person.of(60, 2, sureness=0.5, noise=1)
    pairs = person._replace(features=person.features[np.arange(60) // 2]).labelling(np.arange(60) % 2)
    assert len(agreed(js, pairs, feedback=60).feedback.anchors.rows) == 7


def test_a_taste_vector_that_hurts_is_dropped(js):
    person = Person.of(40, 2, rank=4, sureness=0.1)
    head = person.head.moved({**person.head.tensors, "basis": 30 * person.head.tensors["basis"]}, 2)
    pairs = Person(head, person.features[np.arange(40) // 2], person.shard).labelling(np.arange(40) % 2)
    personal = agreed(js, pairs)
    assert personal.learned and not personal.taste.vector.any()
    assert agreed(js, person).taste.vector.all()


def test_the_shared_answer_stays_where_held_out_examples_prefer_it(js):
    person = Person.of(300, 2, own=0, noise=0)
    personal = agreed(js, person.labelling(person.shard.labels * person.shard.validation), feedback=3)
    assert personal.learned is None and personal.feedback and personal.examples == 300


@pytest.mark.parametrize(("size", "wins"), [(4, 2), (36, 18), (100, 50), (100, 90), (57, 0)])
@pytest.mark.parametrize("lean", [-2, 2])
def test_offsets_round_their_slack_as_python_does(js, size, wins, lean):
    logits = np.random.default_rng(size).normal([0, lean], 1, (size, 2)).astype(np.float32)
    labels, start = (np.arange(size) < wins).astype(int), np.array([0.3, -0.1])
    found = js(
        """async ({ load, given }) => (await load("models/personal/offsets.js")).fitOffsets(...given)""",
        given=[list(logits), labels.tolist(), start],
    )
    np.testing.assert_allclose(found, fit_offsets(logits, labels, start=start), atol=1e-6)


@pytest.mark.parametrize(
    ("size", "count", "rank"), [(5, 2, 0), (60, 3, 2), (161, 2, 0), (200, 30, 0), (900, 5, 3)]
)
def test_metrics_are_pythons(js, size, count, rank):
    person = Person.of(size, count, rank)
    rival = Person.of(size, count, rank, sureness=1).head if size % 2 == 0 else None
    validation = PreparedValidation.of(person.shard, person.read)
    features = person.features[validation.places]
    expected = validation.metrics(person.head.outputs(features), rival and rival.outputs(features), rank)
    found = js(VALIDATE, person=person.crossing, rival=rival and rival.data)
    assert found == pytest.approx(msgspec.structs.asdict(expected), abs=1e-4)


def test_nothing_is_validated_when_nothing_is_held_out(js):
    assert js(VALIDATE, person=Person.of(4, 2).crossing, rival=None) is None


def test_eigenpairs_rebuild_their_matrix(js):
    random = np.random.default_rng(0)
    wide = [random.normal(size=shape) for shape in [(1, 1), (2, 2), (3, 9), (40, 40), (40, 3)]]
    for matrix in [np.zeros((3, 3)), np.eye(4), np.ones((30, 30)), 1 - np.eye(2), *(x @ x.T for x in wide)]:
        found = js(
            """async ({ load, rows }) => (await load("models/decompositions.js")).eigenpairs(rows)""",
            rows=list(matrix),
        )
        vectors = np.array(found["vectors"])
        np.testing.assert_allclose(vectors @ vectors.T, np.eye(len(matrix)), atol=1e-13)
        np.testing.assert_allclose(vectors.T * found["values"] @ vectors, matrix, atol=1e-11)
