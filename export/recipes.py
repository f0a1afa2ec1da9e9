"""Named choices of model, depth and pooling."""

from dataclasses import dataclass

from ..models.bundle import Pooling


@dataclass(frozen=True)
class Recipe:
    model: str  # a hub name or a folder
    layers: int | None = None  # None keeps them all
    pooling: Pooling = "mean"
    max_length: int = 128


_MINILM = "sentence-transformers/all-MiniLM-L6-v2"

DEFAULT_RECIPE = "text-small"
RECIPES = {
    "text-small": Recipe(_MINILM),
    "humor-small": Recipe(_MINILM, layers=3, pooling="edit"),
}
