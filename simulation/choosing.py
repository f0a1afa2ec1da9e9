"""Choosing a bundle: each depth and precision is exported, scored on the user's data, and timed."""

import hashlib
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import cycle, islice, product
from pathlib import Path

import msgspec

from ..export import export_bundle
from ..export.recipes import DEFAULT_RECIPE, RECIPES, TINY_RECIPE, Recipe
from ..export.source import depth_of
from ..export.source.sentence_config import SentenceConfig, read_sentence_config
from ..export.verify import DriftError
from ..models.bundle import Bundle, Pooling, Precision
from ..models.encoder import Encoder
from ..models.head import Head
from ..protocol.errors import EdgewitError
from ..protocol.settings import Settings
from ..storage.folders import sole_use
from .data import Data
from .experiment import simulate
from .identity import cache_key
from .partitions import Layout, deal

PLOT = "choice.png"

_USUAL_LAYERS = (0, 2, 3, 4, 6)
_UNTIMED, _TIMED = 20, 200


class Budget(msgspec.Struct, frozen=True):
    max_ms: float | None = None
    max_mb: float | None = None

    def allows(self, ms: float, mb: float) -> bool:
        return (self.max_ms is None or ms <= self.max_ms) and (self.max_mb is None or mb <= self.max_mb)


class Candidate(msgspec.Struct, frozen=True):
    layers: int
    precision: Precision
    bundle: str
    macro_f1: float
    median_ms: float
    megabytes: float
    fits: bool
    model: str


class Choice(msgspec.Struct, frozen=True, kw_only=True):
    """`personal` scores are means over people, and the others are the shared head's on the whole split.

    `drifted` names the candidates that failed the export's check against PyTorch.
    """

    data: str
    split: str
    examples: int
    personal: bool
    budget: Budget
    candidates: list[Candidate]
    drifted: list[str]
    best: Candidate | None


class _Record(msgspec.Struct):
    """What is known of a candidate's folder: what was exported there, and its score in one simulation."""

    exported: str = ""
    feature_id: str = ""
    simulated: str = ""
    macro_f1: float = 0.0


def choose(
    data: Data,
    model: str,
    out: Path,
    settings: Settings,
    layout: Layout,
    budget: Budget,
    *,
    layers: Sequence[int] = (),
    precisions: Sequence[Precision] = ("int8", "fp32"),
    pooling: Pooling | None = None,
    public: Sequence[str] | None = None,
    progress: Callable[[str], None] = lambda step: None,
) -> Choice:
    """Compare the candidates, which stay in `out`. A second call reuses all but the timings."""
    if settings.multi_label:
        raise EdgewitError("Bundles are compared with one label a text. Leave out multi_label.")
    population = deal(data, layout, settings.seed)
    if not population.trials:
        raise EdgewitError(f"No examples fell in the {data.split} split of {data.name}. Give it more.")
    # Devices that were dealt by chance are nobody's, and each holds too little of the split to judge by.
    personal = population.pooled is None or (layout.partition in (None, "users") and bool(data.users))
    recipe = RECIPES.get(model) or Recipe(model)
    depths = _depths(recipe.model, layers, needs_layers=recipe.funlines or pooling == "cls")
    asked = [_stamps(recipe.model), pooling, sorted(set(public or ()))]
    if model not in RECIPES and (own := read_sentence_config(model)) != SentenceConfig():
        asked.append(own)
    scored = [part.tolist() for part in (data.scored.rows, data.scored.labels, data.scored.users)]
    scoring = _hash([data.split, data.grades, scored])

    def score(depth: int, precision: Precision, folder: Path) -> tuple[Bundle, float]:
        source = TINY_RECIPE if (model, depth) == (DEFAULT_RECIPE, 0) else model
        exported = _hash([RECIPES.get(source, recipe), *asked])
        file, record, bundle = out / f"{folder.name}.json", _Record(), None
        with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeError, EdgewitError):
            record, bundle = msgspec.json.decode(file.read_bytes(), type=_Record), Bundle.open(folder)
        if not bundle or (record.exported, record.feature_id) != (exported, bundle.manifest.feature_id):
            bundle = export_bundle(
                source,
                folder,
                layers=depth,
                precision=precision,
                pooling=pooling,
                public=public,
                progress=lambda step: progress(f"{folder.name}: {step}"),
            ).bundle
            record = _Record(exported, bundle.manifest.feature_id)
            file.write_bytes(msgspec.json.encode(record))
        simulated = cache_key(data, bundle, settings, layout) + scoring
        if record.simulated != simulated:
            progress(f"{folder.name}: Simulating on {len(data.texts):,} texts")
            result = simulate(data, bundle, settings, layout)
            figures = result.test if personal else result.pooled
            assert figures
            record.simulated, record.macro_f1 = simulated, figures.macro_f1
            file.write_bytes(msgspec.json.encode(record))
        return bundle, record.macro_f1

    out.mkdir(parents=True, exist_ok=True)
    with sole_use(out, "comparison"):
        made, drifted = [], []
        for depth, precision in product(depths, dict.fromkeys(precisions)):
            name = f"{depth}-layer-{precision}"
            try:
                made.append(score(depth, precision, out / name))
            except DriftError:
                drifted.append(name)
        if not made:
            raise EdgewitError("Every candidate drifts from the PyTorch model. Try fewer layers, or fp32.")
        progress("Timing predictions on one thread")
        candidates = [_timed(bundle, macro_f1, data, budget) for bundle, macro_f1 in made]
    best = max((c for c in candidates if c.fits), key=lambda c: (c.macro_f1, -c.megabytes), default=None)
    return Choice(
        data=data.name,
        split=data.split,
        examples=len(data.scored),
        personal=personal,
        budget=budget,
        candidates=candidates,
        drifted=drifted,
        best=best,
    )


def _depths(model: str, asked: Sequence[int], needs_layers: bool) -> list[int]:
    depth = depth_of(model)
    if wrong := [count for count in asked if not 0 <= count <= depth]:
        raise EdgewitError(f"{model} has {depth} layers. Give --layers from 0 to {depth}, not {wrong[0]}.")
    return sorted(set(asked) or {min(count, depth) for count in _USUAL_LAYERS if count or not needs_layers})


def _stamps(model: str) -> list[tuple[str, int, int]]:
    """Enough to notice that a model's folder has been saved again."""
    files = sorted(file for file in Path(model).glob("*") if file.is_file())
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _hash(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()


def _timed(bundle: Bundle, macro_f1: float, data: Data, budget: Budget) -> Candidate:
    """A prediction is one text through the tokenizer, the encoder and a head."""
    manifest, encoder, seconds = bundle.manifest, Encoder(bundle), []
    head = Head.blank(data.labels, manifest.feature_id, manifest.width)
    spread = data.texts[:: max(1, len(data.texts) // _TIMED)]
    for text in islice(cycle(spread), _UNTIMED + _TIMED):
        started = time.perf_counter()
        head.logits(encoder.encode([text]))
        seconds.append(time.perf_counter() - started)
    ms, mb = round(1000 * statistics.median(seconds[_UNTIMED:]), 3), bundle.bytes / 1e6
    fits = budget.allows(ms, mb)
    return Candidate(
        bundle.depth, manifest.precision, str(bundle.path), macro_f1, ms, mb, fits, manifest.name
    )


def write_plot(choice: Choice, path: Path) -> None:
    """Accuracy against latency and against size, with a line for each precision."""
    from matplotlib.figure import Figure

    figure = Figure((10, 4.4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    views = (
        ("median_ms", "Median prediction on one thread (ms)", choice.budget.max_ms),
        ("megabytes", "Bundle size (MB)", choice.budget.max_mb),
    )
    for axes, (cost, title, limit) in zip(panels, views, strict=True):
        for number, precision in enumerate(dict.fromkeys(c.precision for c in choice.candidates)):
            line = [candidate for candidate in choice.candidates if candidate.precision == precision]
            points = [(getattr(candidate, cost), candidate.macro_f1) for candidate in line]
            axes.plot(*zip(*points, strict=True), "o-", color=f"C{number}", linewidth=1, label=precision)
            for candidate, point in zip(line, points, strict=True):
                axes.annotate(str(candidate.layers), point, (7, 6), textcoords="offset points")
        if best := choice.best:
            ring = {"markersize": 14, "fillstyle": "none", "label": "best within the budget"}
            axes.plot(getattr(best, cost), best.macro_f1, "ko", **ring)
        axes.margins(0.12)
        axes.set(xlabel=title, xlim=(0, None))
        if limit is not None and limit < axes.get_xlim()[1]:
            axes.axvspan(limit, axes.get_xlim()[1], color="0.9", zorder=0, label="over the budget")
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Macro F1, " + ("mean over people" if choice.personal else "shared head"))
    keys = {name: key for axes in panels for key, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=len(keys), frameon=False)
    scored = f"{choice.examples:,} {choice.split} examples"
    figure.suptitle(f"{choice.data}, {scored}. Numbers count layers.", parse_math=False)
    figure.savefig(path, dpi=130)
