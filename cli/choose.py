"""`edgewit choose`."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from ..export.recipes import DEFAULT_RECIPE, TINY_RECIPE
from ..models.bundle import Pooling, Precision
from ..texts.reading.examples import Columns, read_other_texts
from .options.scenario import Scenario, scenario_options
from .options.settings import chosen_settings, settings_options
from .output import json_option, say, show, table

if TYPE_CHECKING:
    from ..simulation.choosing import Choice


def _list_of(kind: click.ParamType) -> Callable[[click.Context, click.Parameter, str | None], list[Any]]:
    return lambda context, option, given: [
        kind.convert(part.strip(), option, context) for part in ([] if given is None else given.split(","))
    ]


def _limit(context: click.Context, option: click.Parameter, given: float | None) -> float | None:
    if given is not None and not 0 < given < math.inf:
        raise click.BadParameter(f"{given:g} is not a number above 0.")
    return given


@click.command(
    short_help="Find the best bundle within a budget.",
    epilog="Example: edgewit choose reviews.csv --max-ms 5 --max-mb 25 --out candidates",
)
@click.option("--model", default=DEFAULT_RECIPE, show_default=True, help="A recipe, hub name or folder.")
@click.option(
    "--layers",
    callback=_list_of(click.IntRange(min=0)),
    help=f"The depths to try. {DEFAULT_RECIPE} at 0 is {TINY_RECIPE}.  [default: 0,2,3,4,6]",
)
@click.option(
    "--precisions",
    default="int8,fp32",
    show_default=True,
    callback=_list_of(click.Choice(get_args(Precision))),
    help="The precisions to try.",
)
@click.option("--max-ms", type=float, callback=_limit, help="The most that a prediction may take here.")
@click.option("--max-mb", type=float, callback=_limit, help="The largest bundle allowed.")
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the bundles and the plot.",
)
@click.option("--pooling", type=click.Choice(get_args(Pooling)), help="As for `edgewit export`.")
@click.option("--public", type=click.Path(path_type=Path), help="As for `edgewit export`.")
@settings_options
@scenario_options(split="validation", public=True)
@json_option
def choose(
    scenario: Scenario,
    columns: Columns,
    model: str,
    max_ms: float | None,
    max_mb: float | None,
    out: Path,
    public: Path | None,
    config: Path | None,
    assignments: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Find the most accurate bundle within a budget, for FILE or a public set.

    Each depth and precision is exported, simulated and timed. The same command again resumes.
    """
    settings = chosen_settings(config, assignments)
    texts = read_other_texts(public, columns) if public else None

    from ..simulation import choosing

    (data, layout), budget = scenario, choosing.Budget(max_ms, max_mb)
    choice = choosing.choose(
        data, model, out, settings, layout, budget, public=texts, progress=say, **options
    )
    choosing.write_plot(choice, out / choosing.PLOT)
    show(as_json, choice, f"{_describe(choice)}\nPlot: {out / choosing.PLOT}")


def _describe(choice: "Choice") -> str:
    header = ("Model", "Layers", "Precision", "Macro F1", "Median ms", "MB", "Budget")
    rows = [
        (
            c.model,
            c.layers,
            c.precision,
            f"{c.macro_f1:.1f}",
            f"{c.median_ms:.2f}",
            f"{c.megabytes:.1f}",
            "within" if c.fits else "over",
        )
        for c in choice.candidates
    ]
    lines = [table(header, rows), "", f"Scored on {choice.examples:,} {choice.split} examples."]
    lines += [f"{name} was left out, because it drifts from the PyTorch model." for name in choice.drifted]
    if choice.best:
        lines.append(f"Best: {choice.best.bundle}")
    else:
        lines.append("None fits the budget. Raise it, or try fewer layers or a smaller model.")
    return "\n".join(lines)
