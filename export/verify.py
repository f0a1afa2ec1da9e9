"""Checking a finished bundle against the PyTorch model that it came from."""

from collections.abc import Sequence

import numpy as np
import torch
from safetensors.numpy import load_file
from transformers import PreTrainedModel

from ..models.bundle import SCALING, Bundle, Precision
from ..models.encoder import Encoder
from ..models.tokens import TextReader, Window
from ..protocol.errors import EdgewitError
from .source import pool_batch

# The least agreement allowed: on average, and for any one text.
_LIMITS: dict[Precision, tuple[float, float]] = {"int8": (0.9, 0.7), "fp32": (0.9999, 0.999)}


class DriftError(EdgewitError):
    """The graph's features are too far from the model's."""


def verify_bundle(bundle: Bundle, model: PreTrainedModel, texts: Sequence[str]) -> tuple[float, float]:
    """Return the mean and the worst agreement over `texts`, or refuse a bundle that drifts.

    Agreement is 2a·b / (|a|² + |b|²): the cosine, but lower when the lengths differ too. It is taken
    after scaling, because raw features share so large an offset that even a broken graph's look alike.
    """
    manifest = bundle.manifest
    reader = TextReader.of(bundle)
    scaling = load_file(bundle.path / SCALING)
    with torch.inference_mode():
        pooled = np.array(
            [_pooled(model, reader.windows(text), manifest.pooled_layers or (-1,)) for text in texts]
        )
    expected = (pooled - scaling["mean"]) / scaling["deviation"]
    actual = Encoder(bundle).encode(texts).astype(np.float64)
    agreement = 2 * (expected * actual).sum(axis=1) / (expected**2 + actual**2).sum(axis=1)
    mean, worst = float(agreement.mean()), float(agreement.min())
    least_mean, least_worst = _LIMITS[manifest.precision]
    if not (mean >= least_mean and worst >= least_worst):  # NaN fails too
        remedy = "fewer layers or --precision fp32" if manifest.precision == "int8" else "another model"
        raise DriftError(
            f"The bundle drifts from the PyTorch model: agreement is {mean:.4f} on average and {worst:.4f} "
            f"at worst, and must reach {least_mean} and {least_worst}. Nothing was written. Try {remedy}."
        )
    return mean, worst


def _pooled(model: PreTrainedModel, windows: Sequence[Window], layers: Sequence[int]) -> np.ndarray:
    each = torch.cat([pool_batch(model, [window.tokens], layers) for window in windows])
    return np.array([window.share for window in windows]) @ each.cpu().double().numpy()
