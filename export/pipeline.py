"""An export from end to end: load, trim, tune, fuse, quantise, scale, verify."""

import logging
import random
import re
import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import msgspec

from ..models.bundle import (
    FORMAT,
    GRAPH,
    MANIFEST,
    MAX_FILE_BYTES,
    MAX_LENGTH,
    MAX_POOLED_LAYERS,
    MAX_PROMPT_CHARS,
    MIN_LENGTH,
    SCALING,
    TABLE,
    TOKENIZER,
    Bundle,
    Cleaning,
    FileInfo,
    Manifest,
    Pooling,
    Precision,
    Prompt,
)
from ..protocol.errors import EdgewitError
from ..texts.reading.examples import Example
from .folder import checkpoints_of, staged
from .recipes import RECIPES, Recipe

if TYPE_CHECKING:
    from .source import Source
    from .source.sentence_config import SentenceConfig
    from .training_set import TrainingSet

_MIN_TEXTS, _MAX_TEXTS = 20, 2000  # for scaling; more would only take longer
_CHECKED_TEXTS = 48
_EPOCHS = 2  # of a warm start


@dataclass(frozen=True)
class ExportResult:
    bundle: Bundle
    agreement: float  # with PyTorch's features, as a mean over the checked texts; 1 is exact
    worst_agreement: float
    excluded: int = 0  # warm-start rows that were dropped as overlap
    held_out_loss: float | None = None  # of the warm start's best checkpoint


def export_bundle(
    model: str,
    out: Path,
    *,
    layers: int | None = None,
    pooling: Pooling | None = None,
    pooled_layers: Sequence[int] | None = None,
    prompt: str | None = None,
    precision: Precision = "int8",
    max_length: int | None = None,
    cleaning: Cleaning | None = None,
    trim_vocabulary: bool | None = None,
    public: Sequence[str] | None = None,
    warm_start: Sequence[Example] | None = None,
    exclude: Sequence[str] = (),
    teacher: str | None = None,
    epochs: int | None = None,
    train_layers: int | None = None,
    cuda: bool | None = None,
    progress: Callable[[str], None] = lambda step: None,
) -> ExportResult:
    """Turn a recipe, hub name or folder into a bundle at `out`, which changes only on success.

    `public` is the text that fixes the feature scaling and any trimmed vocabulary, by default the warm
    start's or the recipe's. `warm_start` is public labelled text to fine-tune on, less whatever matches a
    text in `exclude`. The same call again resumes a warm start that was interrupted.
    `pooling` and `prompt` are by default those of the recipe, or of the model's sentence-transformers files.
    With `cuda` left as None, PyTorch uses a GPU when there is one that works.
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
    if recipe.layers == 0:
        _check_layerless(recipe, prompt, warm_start is not None)
    training_set, excluded, loss = None, 0, None
    if warm_start is not None or recipe.funlines:
        if any(count is not None and count < 1 for count in (epochs, train_layers)):
            raise EdgewitError("A warm start needs --epochs and --train-layers of 1 or more.")
        training_set, excluded = _training_set(recipe, warm_start, exclude, progress)
    elif exclude or teacher or epochs is not None or train_layers is not None:
        raise EdgewitError("--exclude, --teacher, --epochs and --train-layers need --warm-start. Add it.")
    if public is None:
        public = training_set.texts if training_set else _default_public(recipe)
    texts, checkpoints = _scaling_texts(public), checkpoints_of(Path(out))
    with staged(Path(out)) as folder, _quiet():
        progress(f"Loading {recipe.model}")
        import numpy as np
        from safetensors.numpy import save

        from ..models.arrays.accelerator import choose_processor
        from ..models.encoder import OnnxGraph, pool_windows
        from ..models.tokens import TextReader
        from .graph import write_graph
        from .scaling import fit_scaling, with_edits
        from .source import load_source
        from .source.sentence_config import SentenceConfig, read_sentence_config
        from .table import weigh_pieces, write_table
        from .tuning import WarmStartPlan, tune
        from .verify import verify_bundle
        from .vocabulary import add_cleaning, add_emojis, trim_source

        device, warning = choose_processor(cuda)
        if warning:
            progress(f"Warning: {warning}")
        source = load_source(recipe.model, recipe.layers)
        max_length = _max_length(max_length, recipe, min(source.max_length, MAX_LENGTH))
        # A model's own pooling and prompt are for its layers.
        asked = SentenceConfig() if model in RECIPES or recipe.layers == 0 else read_sentence_config(model)
        if pooling is None and model not in RECIPES:
            recipe = replace(recipe, pooling=_pooling_for(asked, progress))
        prefix = _prompt(asked.prompt if prompt is None else prompt, asked.pools_prompt, source, max_length)
        if prefix:
            progress(f"Putting {prefix.text!r} before every text")
            public = [*public, prefix.text]  # so that trimming keeps its pieces
        add_cleaning(source.tokenizer, recipe.cleaning)
        if recipe.add_emojis:
            source = add_emojis(source)
        if recipe.trim_vocabulary:
            before = source.tokenizer.get_vocab_size()
            source = trim_source(source, public, recipe)
            progress(f"Keeping {source.tokenizer.get_vocab_size():,} of the vocabulary's {before:,} pieces")
        source.model.to(device)  # pyright: ignore[reportArgumentType]
        depth = source.model.config.num_hidden_layers
        pooled = _pooled_layers(pooled_layers, depth, recipe.pooling)
        if training_set:
            larger = load_source(teacher, None) if teacher else None
            if larger:
                add_cleaning(larger.tokenizer, recipe.cleaning)
                larger.model.to(device)  # pyright: ignore[reportArgumentType]
            plan = WarmStartPlan(
                recipe.pooling, max_length, epochs or _EPOCHS, train_layers, checkpoints, prefix
            )
            loss = tune(source, larger, training_set, plan, progress)

        progress(f"Writing a {depth}-layer {precision} graph, traced on {device.upper()}")
        source.tokenizer.save(str(folder / TOKENIZER), pretty=False)
        metadata = None
        if depth:
            write_graph(source.model, pooled, precision, folder / GRAPH)
        else:
            weigh_pieces(source.model)
            layout = write_table(source.model, precision, folder / GRAPH)
            metadata = {TABLE: msgspec.json.encode(layout).decode()}

        progress(f"Fixing the feature scaling on {len(texts):,} texts")
        scaled_on = with_edits(texts) if recipe.pooling == "edit" else texts
        reader = TextReader(folder / TOKENIZER, recipe.pooling, max_length, prefix)
        graph = OnnxGraph(folder / GRAPH)
        scaling = fit_scaling(np.array([pool_windows(graph, reader.windows(text)) for text in scaled_on]))
        del graph  # an open graph would keep Windows from renaming the folder
        (folder / SCALING).write_bytes(save(scaling, metadata))

        manifest = Manifest(
            format=FORMAT,
            prompt=prefix or msgspec.UNSET,
            name=_public_name(model),
            layers=depth,
            pooling=recipe.pooling,
            pooled_layers=pooled,
            precision=precision,
            cleaning=recipe.cleaning,
            max_length=max_length,
            width=len(scaling["mean"]),
            files={name: FileInfo.of(folder / name) for name in MAX_FILE_BYTES},
        )
        (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")

        progress("Checking the bundle against PyTorch")
        half = _CHECKED_TEXTS // 2
        checked = [*scaled_on[:half], *texts[-half:], " ".join(texts)[: 16 * max_length]]
        agreement = verify_bundle(Bundle.open(folder), source.model, checked)
    if training_set:
        shutil.rmtree(checkpoints, ignore_errors=True)
    return ExportResult(Bundle(Path(out), manifest), *agreement, excluded, loss)


def _check_layerless(recipe: Recipe, prompt: str | None, has_warm_start: bool) -> None:
    if has_warm_start or recipe.funlines:
        raise EdgewitError("A warm start tunes layers, and this bundle has none. Give --layers of 1 or more.")
    if recipe.pooling == "cls":
        raise EdgewitError(
            "With no layers, cls pooling gives every text the same features. Use mean or edit."
        )
    if prompt:
        raise EdgewitError("With no layers, a prompt cannot change how a text is read. Leave out --prompt.")


def _training_set(
    recipe: Recipe, given: Sequence[Example] | None, exclude: Sequence[str], progress: Callable[[str], None]
) -> tuple["TrainingSet", int]:
    """What a warm start learns from, and how many rows were dropped."""
    from .training_set import funlines, humicroedit_texts, make_training_set, without_overlap

    examples = funlines() if given is None else given
    exclude = [*exclude, *(humicroedit_texts() if recipe.funlines else ())]
    kept = without_overlap(examples, exclude)
    dropped = len(examples) - len(kept)
    if exclude:
        progress(f"Dropped {dropped:,} of {len(examples):,} warm-start rows that match an excluded text")
    training_set = make_training_set(kept)
    kind = "grades, by regression" if training_set.graded else f"{training_set.targets.shape[1]} labels"
    progress(
        f"Learning {kind}, from {len(kept):,} rows, of which {training_set.held_out.sum():,} are held out"
    )
    return training_set, dropped


def _default_public(recipe: Recipe) -> list[str]:
    from ..texts.datasets.downloads import is_present
    from ..texts.datasets.public import load_hindi_comments
    from ..texts.datasets.sample import load_sample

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


def _pooled_layers(asked: Sequence[int] | None, depth: int, pooling: Pooling) -> tuple[int, ...]:
    """The embeddings keep a text's words, a later layer its form and tone, and the last one its topic."""
    layers = set(asked or ((0, 2 * depth // 3, depth) if pooling == "mean" else (depth,)))
    if min(layers) < 0 or max(layers) != depth or len(layers) > MAX_POOLED_LAYERS:
        raise EdgewitError(
            f"--pooled-layer must name the last layer, {depth}, and under {MAX_POOLED_LAYERS} before it."
        )
    return tuple(sorted(layers))


def _pooling_for(asked: "SentenceConfig", progress: Callable[[str], None]) -> Pooling:
    if asked.pooling is None:
        modes = " and ".join(asked.modes)
        progress(f"Warning: The model asks for {modes} pooling, which bundles lack, so this one uses mean.")
    return asked.pooling or "mean"


def _prompt(text: str, pooled: bool, source: "Source", max_length: int) -> Prompt | None:
    if not text:
        return None
    if len(text) > MAX_PROMPT_CHARS or re.search("[\ud800-\udfff]", text):
        raise EdgewitError(
            f"A prompt must be up to {MAX_PROMPT_CHARS:,} characters of Unicode. Give another with --prompt."
        )
    tokens = len(source.tokenizer.encode(text, add_special_tokens=False))
    if 2 * tokens > max_length:
        raise EdgewitError(
            f"The prompt takes {tokens} of a text's {max_length} tokens, and may take half. "
            "Raise --max-length, or give a shorter --prompt."
        )
    return Prompt(text, pooled)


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
