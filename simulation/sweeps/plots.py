"""A sweep's pictures: lines with their spread, and a heat map where two keys are numbers."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .grid import describe, shown
from .summary import Cell, Sweep

_TITLES = {"personal": "With each device's personal part", "shared": "The shared head alone"}
_MOST_NAMED_LINES, _MOST_MAPS, _MOST_LABELLED_SQUARES = 24, 12, 12


def write_plots(sweep: Sweep, metric: str, folder: Path) -> None:
    """Write lines.png and heatmap.png, and remove one that an earlier grid left and this one lacks."""
    keys = [key for key in sweep.keys if len(_values(sweep.cells, key)) > 1] or sweep.keys
    numeric = [key for key in keys if _are_numbers(_values(sweep.cells, key))]
    along = max(numeric or keys, key=lambda key: len(_values(sweep.cells, key)), default=None)
    figures = {
        "lines.png": _lines(sweep, metric, along, keys) if along else None,
        "heatmap.png": _heat_maps(sweep, metric, numeric[:2], keys) if len(numeric) > 1 else None,
    }
    seeds = f"mean of {sweep.seeds} seeds" if sweep.seeds > 1 else "one seed"
    for name, figure in figures.items():
        if figure:
            figure.suptitle(f"{sweep.data}, {sweep.split} split, {seeds}", parse_math=False)
            figure.savefig(folder / name, dpi=130)
        else:
            (folder / name).unlink(missing_ok=True)


def _lines(sweep: Sweep, metric: str, along: str, keys: Sequence[str]) -> Figure:
    """A line for each combination of the other keys. Names have no order, so they get points instead."""
    figure = Figure((11, 4.4), layout="constrained")
    values, groups = _values(sweep.cells, along), _groups(sweep.cells, [k for k in keys if k != along])
    numeric = _are_numbers(values)
    values = sorted(values) if numeric else values
    many = len(groups) > 10
    colours = (
        colormaps["viridis"](np.linspace(0, 0.95, len(groups))) if many else [f"C{n}" for n in range(10)]
    )
    panels = figure.subplots(1, len(_TITLES), sharey=True)
    for axes, (view, title) in zip(panels, _TITLES.items(), strict=True):
        for number, (label, cells) in enumerate(groups.items()):
            ordered = sorted(cells, key=lambda cell: values.index(cell.varied[along]))
            mean, deviation = np.transpose([_spread(cell, f"{view}_{metric}") for cell in ordered])
            style = {"color": colours[number], "label": label, "marker": "o", "markersize": 4}
            if numeric:
                axes.plot(values, mean, **style)
                axes.fill_between(values, mean - deviation, mean + deviation, fc=colours[number], alpha=0.18)
            else:
                aside = 0.4 * ((number + 0.5) / len(groups) - 0.5)
                axes.errorbar(np.arange(len(values)) + aside, mean, deviation, ls="", capsize=3, **style)
        axes.set(title=title, xlabel=along)
        _mark_axis(axes, values, numeric)
    panels[0].set_ylabel(_name(metric) + (" ± standard deviation" if sweep.seeds > 1 else ""))
    if 1 < len(groups) <= _MOST_NAMED_LINES:
        figure.legend(
            *panels[0].get_legend_handles_labels(), loc="outside right center", fontsize=8, frameon=False
        )
    return figure


def _mark_axis(axes: Axes, values: Sequence[Any], numeric: bool) -> None:
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    if not numeric:
        axes.set_xticks(range(len(values)), list(map(shown, values)))
        axes.set_xlim(-0.5, len(values) - 0.5)
    elif len(values) <= 8:
        if len(values) > 2 and values[0] > 0 and values[-1] >= 16 * values[0]:
            axes.set_xscale("log")
            axes.minorticks_off()
        if axes.get_xscale() == "log" or min(np.diff(values), default=1) >= (values[-1] - values[0]) / 12:
            axes.set_xticks(values, list(map(shown, values)))


def _heat_maps(sweep: Sweep, metric: str, pair: Sequence[str], keys: Sequence[str]) -> Figure | None:
    """A map of the personal scores for each combination of the other keys, on one scale of colours."""
    across, up = pair
    groups = _groups(sweep.cells, [key for key in keys if key not in pair])
    columns, rows = (sorted(_values(sweep.cells, key)) for key in pair)
    maps = np.full((len(groups), len(rows), len(columns)), np.nan)
    for means, cells in zip(maps, groups.values(), strict=True):
        for cell in cells:
            place = rows.index(cell.varied[up]), columns.index(cell.varied[across])
            means[place] = _spread(cell, f"personal_{metric}")[0]
    if len(groups) > _MOST_MAPS or np.isnan(maps).all():
        return None
    wide = min(len(groups), 3)
    high = math.ceil(len(groups) / wide)
    figure = Figure((1.2 + 5.2 * wide, 0.5 + 4.2 * high), layout="constrained")
    least, most = np.nanmin(maps), np.nanmax(maps)
    for number, (title, means) in enumerate(zip(groups, maps, strict=True), 1):
        axes = figure.add_subplot(high, wide, number)
        axes.imshow(means, origin="lower", aspect="auto", cmap="viridis", vmin=least, vmax=most)
        axes.set(title=title, xlabel=across, ylabel=up)
        axes.set_xticks(
            range(len(columns)), list(map(shown, columns)), rotation=90 if len(columns) > 8 else 0
        )
        axes.set_yticks(range(len(rows)), list(map(shown, rows)))
        if max(means.shape) <= _MOST_LABELLED_SQUARES:
            for (row, column), mean in np.ndenumerate(means):
                ink = "black" if mean >= (least + most) / 2 else "white"
                text = f"{mean:.3f}" if metric == "auc" else f"{mean:.1f}"
                axes.text(column, row, text, ha="center", va="center", color=ink, fontsize=8)
    figure.colorbar(figure.axes[0].images[0], ax=figure.axes, label=f"Personal {_name(metric)}")
    return figure


def _values(cells: Sequence[Cell], key: str) -> list[Any]:
    return list(dict.fromkeys(cell.varied[key] for cell in cells))


def _are_numbers(values: Sequence[object]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _groups(cells: Sequence[Cell], keys: Sequence[str]) -> dict[str, list[Cell]]:
    groups: dict[str, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(describe({key: cell.varied[key] for key in keys}), []).append(cell)
    return groups


def _spread(cell: Cell, score: str) -> tuple[float, float]:
    spread = cell.scores.get(score)
    return (spread.mean, spread.deviation or 0.0) if spread else (math.nan, 0.0)


def _name(metric: str) -> str:
    return metric.replace("_", " ").replace("f1", "F1").replace("auc", "AUC")
