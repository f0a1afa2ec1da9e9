"""Carrying a head and label means over to another encoder's features, by ridge regression on public texts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..models.head import Head, forward
from ..models.survey import LabelMeans
from ..protocol.seeds import generator

_RIDGE = 0.1
_FROM_NEW_NAMES = 0.5
"""Two encoders' readings of the names together do about as well as the better one, whichever that is."""

_MADE_UP_A_LABEL, _MOST_MADE_UP = 40, 1200


def with_meanings(texts: Sequence[str], meanings: Sequence[str]) -> list[str]:
    """Pieces of the texts with labels' words put in, since public texts seldom touch on a run's topics."""
    random, made = generator("meanings", 0), []
    names = [each.replace("_", " ").split() for each in meanings]
    for place in range(min(_MADE_UP_A_LABEL * len(names), _MOST_MADE_UP)):
        words, length = texts[int(random.integers(len(texts)))].split(), random.integers(1, 8)
        words = words[random.integers(max(len(words) - length, 1)) :][:length]
        own = [word for word in names[place % len(names)] if random.random() < 0.8]
        other = [word for word in names[random.integers(len(names))] if random.random() < 0.3]
        split = random.integers(len(words) + 1)
        made.append(" ".join([*words[:split], *own, *words[split:], *other]))
    return made


class Carrier(NamedTuple):
    """The `old` and the `new` features of the same texts."""

    old: np.ndarray
    new: np.ndarray

    def with_names(self, head: Head, old_names: Head, new_names: Head) -> Head:
        """As `head`, but partly from the new features' own reading of the labels' names.

        A head that few texts have taught is still mostly its names' head, and a copy would keep all of the
        old encoder's mistakes. One that owes nothing to the names is only copied.
        """
        logits = head.logits(self.old), old_names.logits(self.old)
        ours, named = (each - each.mean(axis=0) for each in logits)
        share = _FROM_NEW_NAMES * max(float(np.sum(ours * named) / max(np.sum(named**2), 1e-30)), 0)
        return _plus(self.head(_plus(head, -share, old_names), new_names), share, new_names)

    def head(self, head: Head, blank: Head) -> Head:
        """The head on new features that best repeats `head`'s outputs."""
        count, outputs, fitted = len(head.labels), head.outputs(self.old), {}
        if head.hidden:  # each unit repeats its inputs, and the linear part makes up for what that misses
            weight, bias = _fit(self.new, forward(head.tensors, self.old).inputs)
            output = head.tensors["output_weight"] * head.hidden_layer.gain / blank.hidden_layer.gain
            fitted = {"hidden_weight": weight, "hidden_bias": bias, "output_weight": output}
            outputs -= blank.hidden_layer.activations(self.new @ weight + bias) @ output
        matrix, offset = _fit(self.new, outputs)
        fitted |= {"weight": matrix[:, :count], "bias": offset[:count]}
        if head.rank:
            fitted["basis"] = matrix[:, count:].reshape(len(matrix), count, head.rank)
        tensors = {name: value.astype(np.float32) for name, value in fitted.items()}
        return replace(blank, tensors=tensors, prior=head.prior, from_names=False)

    def means(self, means: LabelMeans, blocks: int) -> LabelMeans:
        matrix, offset = _fit(self.old, self.new)
        powers = np.square(self.new).mean(axis=0).reshape(blocks, -1).mean(axis=1)
        return LabelMeans(
            (means.means @ matrix + offset).astype(np.float32),
            means.shares,
            powers.astype(np.float64),
            means.examples,
        )


def _plus(head: Head, share: float, names: Head) -> Head:
    weight = head.tensors["weight"] + share * names.tensors["weight"]
    return replace(head, tensors={**head.tensors, "weight": weight})


def _fit(inputs: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = inputs.mean(axis=0)
    centred = (inputs - centre).astype(np.float64)
    gram = centred.T @ centred + _RIDGE * len(centred) * np.eye(len(centre))
    matrix = np.linalg.solve(gram, centred.T @ outputs)
    return matrix, outputs.mean(axis=0) - centre @ matrix
