"""Made-up examples with any number of tags."""

from itertools import combinations

import numpy as np

from edgewit.simulation import Example
from tests.classifier.test_estimator import TOPICS, about

TAGS = list(TOPICS)
UNTAGGED = ["the weather is grey", "nothing happened", "a cloud went by", "the moon is up", "so it goes"]


def tagged(count=8, seed=0):
    """(text, tags) pairs. A text has the words of each of its tags."""
    sets = [list(some) for size in (1, 2) for some in combinations(TAGS, size)]
    pairs = [(text, tags) for tags in sets for text in about(tags, count, seed)]
    plain = [f"{text} {filler}" for filler in about([], max(count // 3, 1), seed) for text in UNTAGGED]
    return list(dict(pairs + [(text, []) for text in plain]).items())


def micro_f1(predict, pairs):
    compared = [(set(predict(text)), set(tags)) for text, tags in pairs]
    return 200 * sum(len(a & b) for a, b in compared) / sum(len(a) + len(b) for a, b in compared)


def made_up(count, width, tags=6, share=0.2, seed=0):
    """Features that are the sum of a direction for each tag and noise, and which tags each has."""
    random = np.random.default_rng(seed)
    has = random.random((count, tags)) < share
    features = has @ random.normal(0, 0.6, (tags, width)) + random.normal(0, 0.7, (count, width))
    return features.astype(np.float32), has


def as_examples(has, users=None):
    return [
        Example(f"text {row}", label, users and users[row])
        for row, own in enumerate(has)
        for label in [f"tag {tag}" for tag in np.flatnonzero(own)] or [""]
    ]
