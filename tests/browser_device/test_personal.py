"""The browser's personal part, against the Python's, on made-up texts: a topic's direction, plus noise."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from edgewit.models.head import Head
from edgewit.models.personal.anchors import Source
from edgewit.models.personal.calibration import fit_offsets
from edgewit.models.personal.fitting import FULL, LATEST_FEEDBACK, fit_personal, with_feedback
from edgewit.models.personal.validation import validate
from edgewit.models.personal.verdict import is_unsure, pinned
from edgewit.models.personal.words import words_of
from edgewit.models.shard import Shard
from edgewit.models.survey import Familiar, LabelMeans

WIDTH, TOPICS = 40, 12

OPENING = """
  const { parseHead } = await load("models/head.js");
  const { pick } = await load("models/shard.js");
  const head = { ...parseHead(person.head), ownLabels: person.own };
  const features = (await load("models/matrices.js")).rowsOf(person.table, person.labels.length);
  const shard = { device: "a", features, labels: person.labels, validation: person.validation };
  shard.texts = person.texts;
"""

PREDICT = """async ({ load, person, latest, texts, written, means, isFleet, given }) => { OPENING
  const { fitPersonal, withFeedback } = await load("models/personal/fitting.js");
  const { ofOptions } = await load("models/personal/part.js");
  const { isUnsure, pinned } = await load("models/personal/verdict.js");
  const fleet = (await load("models/survey.js")).parseMeans(means, head);
  const fitted = fitPersonal(head, shard, isFleet ? fleet : null);
  const personal = structuredClone(withFeedback(fitted, head, pick(shard, latest)));
  const all = ofOptions(personal, head, texts, written);
  return {
    probabilities: all,
    pinned: pinned(all[0], given),
    unsure: [fleet, null].map((each) =>
      texts.map((text, i) => isUnsure(all[i], text, personal, each, given.length))),
    taste: personal.taste,
    sizes: [personal.learned, personal.feedback].map((part) => part?.anchors.directions.length ?? 0),
    examples: personal.examples,
  };
}""".replace("OPENING", OPENING)

VALIDATE = """async ({ load, person, rival }) => { OPENING
  const { validate } = await load("models/personal/validation.js");
  return validate(head, rival && parseHead(rival), shard, null);
}""".replace("OPENING", OPENING)


def texts(topics, random):
    return (np.eye(WIDTH)[topics] + random.normal(0, 0.1, (len(topics), WIDTH))).astype(np.float32)


class Person(NamedTuple):
    head: Head
    features: np.ndarray
    shard: Shard
    own: tuple[str, ...] = ()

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
        head = replace(blank.moved(step, 1) if sureness else blank, scales=(0.6, 1.3))
        return cls(head, texts(seen, random), shard)

    def labelling(self, labels):
        return self._replace(shard=replace(self.shard, labels=labels))

    def tagging(self):
        """Each text has its label as a tag, now and then another, and some choices are not made."""
        random, count = np.random.default_rng(0), len(self.head.labels) + len(self.own)
        tags = np.eye(count, dtype=np.int8)[self.shard.labels] | (
            random.random((len(self.shard), count)) < 0.1
        )
        tags[(random.random(tags.shape) < 0.2) & (tags == 0)] = -1
        return self.labelling(tags)._replace(head=replace(self.head, multi_label=True))

    def written(self, rows):
        return [
            f"Text {row} of Zoë{self.shard.labels[row % len(self.shard)].sum() * (row % 3)}" for row in rows
        ]

    @property
    def read(self):
        return Source(self.features.__getitem__, self.written)

    @property
    def crossing(self):
        sides = {"labels": self.shard.labels.tolist(), "validation": self.shard.validation}
        return {
            "head": self.head.data,
            "own": self.own,
            "table": self.features,
            "texts": self.written(self.shard.rows),
            **sides,
        }


def agreed(js, person, feedback=0, tolerance=2e-3, is_fleet=True):
    """Python's personal part, once the browser's has been seen to answer as it does."""
    head, features, shard, own = person
    random, latest = np.random.default_rng(1), np.arange(len(shard))[len(shard) - feedback :]
    new = np.concatenate([texts(np.arange(2 * TOPICS + 8) % (TOPICS + 4), random), features[-8:]])
    topics = np.arange(200) % 4
    groups, given = topics % len(head.labels), np.array(1)
    if head.multi_label:
        groups, given = (
            np.eye(len(head.labels), dtype=np.int8)[groups],
            np.arange(len(head.labels + own)) % 3 - 1,
        )
    fleet = replace(LabelMeans.of([texts(topics, random)], groups, head), examples=900)
    written = [f"Text of zoë{place % 4}" for place in range(len(new))]
    personal = with_feedback(
        fit_personal(head, shard, person.read, fleet if is_fleet else None, own_labels=own),
        head,
        shard[latest],
        person.read,
    )
    probabilities = personal.of_options(head.outputs(new), new, written)

    found = js(
        PREDICT,
        person=person.crossing,
        latest=latest.tolist(),
        texts=list(new),
        written=written,
        means=fleet.data,
        isFleet=is_fleet,
        given=given.tolist(),
    )
    np.testing.assert_allclose(
        found["probabilities"], probabilities.reshape(len(new), -1), atol=tolerance, rtol=0
    )
    np.testing.assert_allclose(found["pinned"], pinned(probabilities[0], given).ravel(), atol=tolerance)
    np.testing.assert_allclose(found["taste"], personal.taste.vector if personal.taste else [], atol=1e-5)
    assert found["unsure"] == [
        [is_unsure(*text, personal, each) for text in zip(probabilities, new, strict=True)]
        for each in (Familiar.of(fleet, head), None)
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
    agreed(js, person, feedback=min(size, random.choice([0, 3, LATEST_FEEDBACK])), is_fleet=seed % 3 > 0)


@pytest.mark.parametrize(("size", "count"), [(0, 2), (1, 3), (20, 2), (70, 12), (260, 3)])
@pytest.mark.parametrize(("has_tags", "own"), [(True, ()), (True, ("mine",)), (False, ("mine",))])
def test_so_are_those_of_tags_and_own_labels(js, size, count, has_tags, own):
    person = Person.of(size, count)._replace(own=own)
    person = person.labelling(np.where(np.arange(size) % 7 < len(own), count, person.shard.labels))
    agreed(js, person.tagging() if has_tags else person, feedback=min(size, 3))


def assert_same_metrics(found, expected):
    assert tuple(found.pop("by_label")) == expected.by_label
    assert found == pytest.approx({name: getattr(expected, name) for name in found}, abs=2e-3)
    assert len(found) == 6


def test_so_are_the_metrics_of_tags(js):
    person = Person.of(90, 5).tagging()
    expected = validate(person.head, None, person.shard, Source(person.read.features), None)
    assert_same_metrics(js(VALIDATE, person=person.crossing, rival=None), expected)


def test_words_are_pythons(js):
    given = [
        "Re: ERR_4021, Zoë!",
        "किताब पढ़ो।",
        "東京都でiPhone🎉 字",
        "ไปโรงเรียน",
        " ".join(map(str, range(3000))),
        "",
    ]
    found = js(
        """async ({ load, given }) => {
          const { wordsOf } = await load("models/personal/words.js");
          return given.map((text) => Object.fromEntries(wordsOf(text)));
        }""",
        given=given,
    )
    assert found == list(map(words_of, given))


def test_beyond_the_budgets_it_keeps_the_same_examples_and_anchors(js):
    personal = agreed(js, Person.of(FULL.examples + 100, 3, rank=2), feedback=20, tolerance=1e-2)
    assert (personal.examples, len(personal.learned.anchors.rows)) == FULL


def test_very_many_labels_lower_the_budget_of_examples(js):
    assert agreed(js, Person.of(530, 1000), tolerance=1e-2).examples == 2**19 // 1000


def test_the_same_text_many_times_over_is_fitted_alike(js):
    person = Person.of(60, 3)
    agreed(js, person._replace(features=person.features[np.arange(60) % 3]), feedback=6)


def test_a_timid_head_is_sharpened(js):
    assert agreed(js, Person.of(80, 12, sureness=1, own=0, noise=0, topics=4)).sharpness > 1


def test_a_taste_vector_that_hurts_is_dropped(js):
    person = Person.of(40, 2, rank=4, sureness=0.1)
    head = person.head.moved({**person.head.tensors, "basis": 30 * person.head.tensors["basis"]}, 2)
    pairs = Person(head, person.features[np.arange(40) // 2], person.shard).labelling(np.arange(40) % 2)
    personal = agreed(js, pairs)
    assert personal.learned and not personal.taste.vector.any()
    assert agreed(js, person).taste.vector.all()


@pytest.mark.parametrize(("size", "wins"), [(4, 2), (36, 18), (100, 50), (100, 90), (57, 0)])
@pytest.mark.parametrize("lean", [-2, 2])
def test_offsets_round_their_slack_as_python_does(js, size, wins, lean):
    logits = np.random.default_rng(size).normal([0, lean], 1, (size, 2)).astype(np.float32)
    labels = (np.arange(size) < wins).astype(int)
    found = js(
        """async ({ load, given }) => (await load("models/personal/calibration.js")).fitOffsets(...given)""",
        given=[list(logits), labels.tolist()],
    )
    np.testing.assert_allclose(found, fit_offsets(logits, labels), atol=1e-6)


@pytest.mark.parametrize(
    ("size", "count", "rank"), [(5, 2, 0), (60, 3, 2), (161, 2, 0), (200, 30, 0), (900, 5, 3)]
)
def test_metrics_are_pythons(js, size, count, rank):
    person = Person.of(size, count, rank)
    rival = Person.of(size, count, rank, sureness=1).head if size % 2 == 0 else None
    expected = validate(person.head, rival, person.shard, Source(person.read.features), None)
    found = js(VALIDATE, person=person.crossing, rival=rival and rival.data)
    assert_same_metrics(found, expected)


def test_nothing_is_validated_when_nothing_is_held_out(js):
    assert js(VALIDATE, person=Person.of(4, 2).crossing, rival=None) is None
