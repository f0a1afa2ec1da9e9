"""`edgewit export`: turn a model into a bundle."""

from pathlib import Path
from typing import Any, get_args

import click
import msgspec

from ..export import export_bundle
from ..export.recipes import DEFAULT_RECIPE, RECIPES
from ..models.bundle import Cleaning, Pooling, Precision
from ..texts.reading.examples import Columns, read_texts
from .options.columns import column_options
from .output import json_option, say, show


@click.command(epilog=f"Recipes: {', '.join(RECIPES)}.\n\nExample: edgewit export humor-small --out bundle")
@click.argument("model", default=DEFAULT_RECIPE)
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The bundle's folder.")
@click.option(
    "--layers",
    type=click.IntRange(min=0),
    help="Keep only this many of the first layers. 0 keeps only the embeddings.",
)
@click.option(
    "--pooling",
    type=click.Choice(get_args(Pooling)),
    help="How tokens become features: the recipe's or the model's own way, or else mean.",
)
@click.option(
    "--pooled-layer",
    "pooled_layers",
    type=click.IntRange(min=0),
    multiple=True,
    help="Take a block of features from this layer. Repeat it for more. Mean pooling has three by default.",
)
@click.option("--prompt", help="Put this before every text: the model's default prompt, if it has one.")
@click.option("--precision", type=click.Choice(get_args(Precision)), default="int8", show_default=True)
@click.option("--max-length", type=int, help="Read this many tokens at once: 128 by default.")
@click.option(
    "--cleaning",
    type=click.Choice(get_args(Cleaning)),
    help="How each text is cleaned: none, or the recipe's.",
)
@click.option(
    "--trim-vocabulary/--no-trim-vocabulary",
    default=None,
    help="Keep the public text's pieces, single characters and the commonest others.",
)
@click.option(
    "--public",
    type=click.Path(path_type=Path),
    help="A file of public text that fixes the feature scaling and any trimmed vocabulary.",
)
@click.option(
    "--warm-start",
    type=click.Path(path_type=Path),
    help="A file of public labelled or graded text to fine-tune the encoder on first.",
)
@click.option(
    "--exclude",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Drop warm-start rows that match a text in this file. Repeat it for more.",
)
@click.option("--teacher", metavar="MODEL", help="A larger model to fit to the same text and learn from.")
@click.option("--epochs", type=click.IntRange(1, 100), help="The warm start's passes: 2 by default.")
@click.option(
    "--train-layers", type=click.IntRange(min=1), help="Fine-tune only this many of the last layers."
)
@column_options(user=False)
@click.option("--cpu", is_flag=True, help="Stay on the CPU even when CUDA is there.")
@json_option
def export(
    model: str,
    out: Path,
    public: Path | None,
    warm_start: Path | None,
    exclude: tuple[Path, ...],
    columns: Columns,
    cpu: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Make the frozen encoder that devices run.

    MODEL is a recipe (text-small by default), a Hugging Face hub name or a folder, of the BERT,
    DistilBERT, MPNet, RoBERTa or XLM-R family. The same command again resumes an interrupted warm start.
    """
    from ..export.training_set import read_excluded, read_labelled

    result = export_bundle(
        model,
        out,
        public=read_texts(public, columns) if public else None,
        warm_start=read_labelled(warm_start, columns) if warm_start else None,
        exclude=[text for file in exclude for text in read_excluded(file, columns)],
        cuda=False if cpu else None,
        progress=say,
        **options,
    )
    bundle, manifest = result.bundle, result.bundle.manifest
    summary = {
        "path": str(bundle.path),
        "bytes": bundle.bytes,
        "feature_id": manifest.feature_id,
        "agreement": result.agreement,
        "worst_agreement": result.worst_agreement,
        "excluded": result.excluded,
        "held_out_loss": result.held_out_loss,
        **msgspec.to_builtins(manifest),
    }
    show(
        as_json,
        summary,
        f"Wrote {bundle.path}: {bundle.bytes / 1e6:.1f} MB, {manifest.layers}-layer {manifest.precision}, "
        f"{manifest.width} features from {manifest.pooling} pooling.\n"
        f"Agreement with PyTorch: {result.agreement:.4f} on average, {result.worst_agreement:.4f} at worst.",
    )
