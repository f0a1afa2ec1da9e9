"""Checking a finished bundle against the PyTorch model that it came from."""

from collections.abc import Sequence

import numpy as np
import torch
from safetensors.numpy import load_file
from transformers import PreTrainedModel

from ..models.bundle import SCALING, Bundle, Precision
from ..models.encoder import Encoder
from ..models.tokens import TextReader, Tokens
from ..protocol.errors import EdgewitError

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
    pooled = np.array([_pool(model, reader.read(text)) for text in texts], dtype=np.float64)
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


def _pool(model: PreTrainedModel, tokens: Tokens) -> np.ndarray:
    inputs = {name: torch.from_numpy(ids).to(model.device) for name, ids in tokens.inputs.items()}
    if model.config.model_type != "bert":  # the other families were not trained with segments
        del inputs["token_type_ids"]
    with torch.inference_mode():
        if model.config.num_hidden_layers:
            hidden = model(**inputs).last_hidden_state
        else:
            hidden = model.get_input_embeddings()(inputs["input_ids"])
    return (tokens.weights @ hidden[0].cpu().numpy()).ravel()
