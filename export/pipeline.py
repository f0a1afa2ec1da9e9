"""An export from end to end: load, trim, fuse, quantise, scale, verify."""

import logging
import random
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import msgspec

from ..models.bundle import (
    GRAPH,
    MANIFEST,
    MAX_FILE_BYTES,
    MAX_LENGTH,
    MIN_LENGTH,
    SCALING,
    TOKENIZER,
    Bundle,
    Cleaning,
    FileInfo,
    Manifest,
    Pooling,
    Precision,
)
from ..protocol.errors import EdgewitError
from .folder import staged
from .recipes import RECIPES, Recipe

_MIN_TEXTS, _MAX_TEXTS = 20, 2000  # for scaling; more would only take longer
_CHECKED_TEXTS = 48


@dataclass(frozen=True)
class ExportResult:
    bundle: Bundle
    agreement: float  # with PyTorch's features, as a mean over the checked texts; 1 is exact
    worst_agreement: float


def export_bundle(
    model: str,
    out: Path,
    *,
    layers: int | None = None,
    pooling: Pooling | None = None,
    precision: Precision = "int8",
    max_length: int | None = None,
    cleaning: Cleaning | None = None,
    trim_vocabulary: bool | None = None,
    public: Sequence[str] | None = None,
    cuda: bool | None = None,
    progress: Callable[[str], None] = lambda step: None,
) -> ExportResult:
    """Turn a recipe, hub name or folder into a bundle at `out`, which changes only on success.

    `public` is the text that fixes the feature scaling and any trimmed vocabulary, by default the recipe's.
    With `cuda` left as None, PyTorch uses a GPU when there is one.
    """
    recipe = RECIPES.get(model) or Recipe(model)
    recipe = replace(
        recipe,
        layers=recipe.layers if layers is None else layers,
        pooling=pooling or recipe.pooling,
        cleaning=cleaning or recipe.cleaning,
        trim_vocabulary=recipe.trim_vocabulary if trim_vocabulary is None else trim_vocabulary,
    )
    for value, kind in ((recipe.pooling, Pooling), (precision, Precision), (recipe.cleaning, Cleaning)):
        if value not in get_args(kind):
            raise EdgewitError(f"{value!r} is not known. Choose one of {', '.join(get_args(kind))}.")
    public = _default_public(recipe) if public is None else public
    texts = _scaling_texts(public)
    with staged(Path(out)) as folder, _quiet():
        progress(f"Loading {recipe.model}")
        import numpy as np
        from safetensors.numpy import save

        from ..models.encoder import Graph
        from ..models.tokens import TextReader
        from .graph import write_graph
        from .scaling import fit_scaling, with_edits
        from .source import load_source
        from .verify import verify_bundle
        from .vocabulary import add_cleaning, trim_source

        device = _torch_device(cuda)
        source = load_source(recipe.model, recipe.layers)
        max_length = _max_length(max_length, recipe, min(source.max_length, MAX_LENGTH))
        add_cleaning(source.tokenizer, recipe.cleaning)
        if recipe.trim_vocabulary:
            before = source.tokenizer.get_vocab_size()
            source = trim_source(source, public, recipe.spare_pieces)
            progress(f"Keeping {source.tokenizer.get_vocab_size():,} of the vocabulary's {before:,} pieces")
        source.model.to(device)  # pyright: ignore[reportArgumentType]
        depth = source.model.config.num_hidden_layers

        progress(f"Writing a {depth}-layer {precision} graph, traced on {device.upper()}")
        source.tokenizer.save(str(folder / TOKENIZER), pretty=False)
        write_graph(source.model, precision, folder / GRAPH)

        progress(f"Fixing the feature scaling on {len(texts):,} texts")
        scaled_on = with_edits(texts) if recipe.pooling == "edit" else texts
        reader, graph = TextReader(folder / TOKENIZER, recipe.pooling, max_length), Graph(folder / GRAPH)
        scaling = fit_scaling(np.array([graph.pool(reader.read(text)) for text in scaled_on]))
        del graph  # an open graph would keep Windows from renaming the folder
        (folder / SCALING).write_bytes(save(scaling))

        manifest = Manifest(
            name=_public_name(model),
            layers=depth,
            pooling=recipe.pooling,
            precision=precision,
            cleaning=recipe.cleaning,
            max_length=max_length,
            width=len(scaling["mean"]),
            files={name: FileInfo.of(folder / name) for name in MAX_FILE_BYTES},
        )
        (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")

        progress("Checking the bundle against PyTorch")
        half = _CHECKED_TEXTS // 2
        checked = [*scaled_on[:half], *texts[-half:], " ".join(texts[:max_length])]
        agreement = verify_bundle(Bundle.open(folder), source.model, checked)
    return ExportResult(Bundle(Path(out), manifest), *agreement)


def _default_public(recipe: Recipe) -> list[str]:
    from ..tasks.datasets import is_present
    from ..tasks.public import load_hindi_comments
    from ..tasks.sample import load_sample

    if not recipe.hindi:
        return [example.text for example in load_sample()]
    if not is_present("emoji-hindi"):
        raise EdgewitError(
            "This recipe takes its vocabulary and scaling from public Hindi text. "
            "Give some with --public, or run: edgewit data fetch emoji-hindi"
        )
    return load_hindi_comments("train")


def _scaling_texts(public: Sequence[str]) -> list[str]:
    """A seeded draw of distinct texts, which does not depend on their order."""
    texts = sorted({text.strip() for text in public} - {""})
    if len(texts) < _MIN_TEXTS:
        raise EdgewitError(
            f"Scaling needs at least {_MIN_TEXTS} different public texts, and got {len(texts)}. "
            "Give more, or leave --public out to use the default text."
        )
    return random.Random(0).sample(texts, min(len(texts), _MAX_TEXTS))


def _max_length(asked: int | None, recipe: Recipe, limit: int) -> int:
    if asked is None:
        return min(recipe.max_length, limit)
    if not MIN_LENGTH <= asked <= limit:
        raise EdgewitError(f"This model needs a --max-length from {MIN_LENGTH} to {limit}, not {asked}.")
    return asked


def _torch_device(cuda: bool | None) -> str:
    import torch

    if cuda and not torch.cuda.is_available():
        raise EdgewitError("PyTorch finds no CUDA device. Install a CUDA build of torch, or use the CPU.")
    return "cuda" if cuda is not False and torch.cuda.is_available() else "cpu"


def _public_name(model: str) -> str:
    """The manifest goes to every device, so a folder gives only its last part."""
    if model in RECIPES or not Path(model).is_dir():
        return model
    return re.sub(r"[^\w.-]+", "-", Path(model).resolve().name)[:200] or "model"


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the libraries' warnings about tracing and unused layers. Verification checks the outcome."""
    before = logging.root.manager.disable
    # onnxruntime logs through the root logger, which would otherwise configure itself for good.
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
        logging.root.removeHandler(handler)
