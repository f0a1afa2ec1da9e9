"""A first head from the labels' names, so that devices can predict before anyone has an example."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .blocks import first_scales
from .bundle import Bundle
from .head import Head

_AS_MANY = 20
"""A name gives a topic, so its blocks are weighed as those of a run with this many labels are."""

_SHARPNESS = 3.0
"""Times the logarithm of the number of labels. Names that are alike then leave a text's labels close."""


def named_head(blank: Head, bundle: Bundle, meanings: Sequence[str]) -> Head:
    """The head that picks the label whose meaning, as a text, has the nearest features."""
    from .encoder import Encoder

    features = Encoder(bundle).encode([" ".join(each.replace("_", " ").split()) or each for each in meanings])
    scales = np.repeat(first_scales(bundle.manifest, _AS_MANY), blank.width // len(blank.scales))
    features *= scales
    directions = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-9)
    weight = (
        ((directions - directions.mean(axis=0)) * scales).T
        * _SHARPNESS
        * math.log(len(meanings))
        / blank.width**0.5
    )
    tensors = {"weight": weight.astype(np.float32), "bias": np.zeros(len(meanings), np.float32)}
    return replace(blank, tensors={**blank.tensors, **tensors}, from_names=True)
