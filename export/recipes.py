"""Named choices of model, depth and pooling."""

from dataclasses import dataclass

from ..models.bundle import Cleaning, Pooling


@dataclass(frozen=True)
class Recipe:
    model: str  # a hub name or a folder
    layers: int | None = None  # None keeps them all, and 0 only the input embeddings
    pooling: Pooling = "mean"
    max_length: int = 128
    cleaning: Cleaning = "none"
    trim_vocabulary: bool = False
    spare_pieces: int = 4000  # of each script, that trimming keeps beyond the public text's
    every_script: bool = False  # whether those are kept of every script, and not only the public text's
    common_pieces: int = 0  # the commonest of all, whatever their script, that trimming keeps too
    add_emojis: bool = False  # whether each emoji gets a piece, and its name's meaning
    hindi: bool = False  # whether the default public text is MACD's training part
    funlines: bool = False  # whether it warm-starts on FunLines, less Humicroedit's headlines


_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

DEFAULT_RECIPE, TINY_RECIPE = "text-small", "text-tiny"
RECIPES = {
    "text-small": Recipe(_MINILM),
    "text-tiny": Recipe(_MINILM, layers=0, trim_vocabulary=True, spare_pieces=14_600, every_script=True),
    "text-multilingual": Recipe(
        _MULTILINGUAL, trim_vocabulary=True, every_script=True, common_pieces=100_000, add_emojis=True
    ),
    "humor-small": Recipe(_MINILM, layers=3, pooling="edit"),
    "humor-best": Recipe("FacebookAI/roberta-base", layers=8, pooling="edit", funlines=True),
    "emoji-hindi": Recipe(
        _MULTILINGUAL,
        layers=4,
        cleaning="tweet",
        trim_vocabulary=True,
        spare_pieces=16_000,
        hindi=True,
    ),
}
