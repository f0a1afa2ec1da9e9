from dataclasses import replace

import numpy as np
import pytest

from edgewit.export.carrying import Carrier
from edgewit.models.head import Head

WIDTH, LABELS = 32, tuple("abcdefgh")


class Encoders:
    """Both see the same texts in their own axes. The old one reads the labels' names much worse."""

    def __init__(self, seed, **kind):
        self.random, self.kind = np.random.default_rng(seed), kind
        self.means, self.turn = self.normal(len(LABELS), WIDTH), np.linalg.qr(self.normal(WIDTH, WIDTH))[0]
        self.labels = self.random.integers(len(LABELS), size=2000)
        self.texts, public = (
            self.means[self.labels] + 1.5 * self.normal(2000, WIDTH),
            self.normal(3000, WIDTH),
        )
        self.carrier = Carrier(public, public @ self.turn)
        self.old_names = self.head(self.means + 2 * self.normal(len(LABELS), WIDTH))
        self.new_names = self.head(2 * self.means @ self.turn)

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def head(self, rows):
        blank = Head.blank(LABELS, "f", WIDTH, **self.kind)
        return replace(blank, tensors={**blank.tensors, "weight": np.ascontiguousarray(rows.T)})

    def carried(self, head):
        """The accuracy of a plain copy, and of one with the new names."""
        copy = self.carrier.head(head, self.new_names)
        heads = copy, self.carrier.with_names(head, self.old_names, self.new_names)
        return [np.mean(each.logits(self.texts @ self.turn).argmax(axis=1) == self.labels) for each in heads]


@pytest.mark.parametrize("kind", [{}, {"multi_label": True}, {"hidden": 4}, {"rank": 2}], ids=str)
def test_a_head_that_has_learned_little_gains_from_a_better_reading_of_the_names(kind):
    encoders = Encoders(0, **kind)
    copied, with_names = encoders.carried(encoders.head(encoders.old_names.tensors["weight"].T * 1.2))
    assert with_names > copied + 0.2


@pytest.mark.parametrize("seed", range(5))
def test_names_that_the_examples_contradict_do_a_head_no_harm(seed):
    encoders = Encoders(seed)
    wrong = np.roll(encoders.means, 1, axis=0)
    encoders.old_names, encoders.new_names = encoders.head(wrong), encoders.head(wrong @ encoders.turn * 2)
    copied, with_names = encoders.carried(encoders.head(encoders.means))
    assert with_names > copied - 0.01 > 0.85
