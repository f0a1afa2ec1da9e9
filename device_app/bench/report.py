"""A benchmark as one HTML file, with its plots drawn as inline SVG. It loads nothing and runs nothing."""

import re
from collections.abc import Callable, Sequence
from html import escape
from typing import NamedTuple

from .figures import BundleFigures, MedianAndRange, Percentiles, Results, number
from .tables import HOW_TO_READ, FigureRow, lengths, summary
from .verdict import verdict

_STYLE = """
:root { color-scheme: light dark; --page: #f6f6f3; --card: #fff; --ink: #1d2127; --soft: #5d6570;
  --line: #dfe1e0; --c0: #2f6fdb; --c1: #d9730d; --c2: #1a936f; --c3: #9b51c7; }
@media (prefers-color-scheme: dark) { :root { --page: #14171b; --card: #1d2127; --ink: #e9ebee;
  --soft: #a0a8b3; --line: #333a43; --c0: #6ea0f5; --c1: #f0a050; --c2: #4cc49f; --c3: #c58ae8; } }
body { margin: 0 auto; max-width: 66rem; padding: 1.5rem 1rem; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: break-word; }
h1 { margin: 0; font-size: 1.6rem; } h2 { margin: 0 0 .5rem; font-size: 1rem; }
p { margin: .3rem 0; color: var(--soft); }
.verdict { color: var(--ink); font-size: 1.1rem; font-weight: 600; }
small { display: inline-block; max-width: 100%; color: var(--soft); font-size: .82rem; font-weight: 400; }
.emulated { padding: .5rem .8rem; border-left: 4px solid var(--c1);
  background: var(--card); color: var(--ink); }
main { display: grid; gap: 1rem; margin: 1rem 0;
  grid-template-columns: repeat(auto-fit, minmax(min(100%, 24rem), 1fr)); }
section { padding: 1rem; border: 1px solid var(--line); border-radius: 10px; background: var(--card); }
.wide { grid-column: 1 / -1; }
table { width: 100%; border-collapse: collapse; table-layout: fixed; font-variant-numeric: tabular-nums; }
tbody tr { border-top: 1px solid var(--line); }
th, td { padding: .3rem .6rem .3rem 0; text-align: left; vertical-align: top; } tbody th { font-weight: 400; }
@media (max-width: 40rem) {
  thead { position: absolute; clip-path: inset(50%); width: 1px; height: 1px; overflow: hidden; }
  table, tbody, tbody tr, tbody th, td { display: block; padding: 0; }
  tbody tr { padding: .4rem 0; } tbody th { font-weight: 600; }
  td[data-bundle]::before { content: attr(data-bundle) ": "; color: var(--soft); }
}
svg { width: 100%; font-size: 13px; } text { fill: var(--ink); font-weight: 600; }
.label { fill: var(--soft); font-weight: 400; }
.whisker { stroke: var(--ink); fill: none; }
"""
_WIDTH, _LONGEST_BAR, _ROW = 460, 458, 42


class Bar(NamedTuple):
    """A bar, and a whisker from `low` to `high`. `series` is its bundle's place, which sets its colour."""

    label: str
    series: int
    value: float
    low: float
    high: float


def render_report(results: Results) -> str:
    def compared(
        title: str,
        pick: Callable[[BundleFigures], MedianAndRange | float | None],
        scale: float = 1,
        better: str = "lower",
    ) -> str:
        values = [(place, f.bundle, pick(f)) for place, f in enumerate(results.bundles)]
        return _plot(
            title, better, [_bar(name, place, value, scale) for place, name, value in values if value]
        )

    first, names = results.bundles[0], [figures.bundle for figures in results.bundles]
    mark = "estimated" if first.energy.estimated else f"{first.energy.source}, {first.energy.scope}"
    sections = [
        _table("Figures", names, summary(results)),
        *(_by_length(results, threads) for threads in dict.fromkeys(c.threads for c in first.by_length)),
        compared("Cold start, s", lambda f: f.cold_start_s),
        compared("Encoding, texts/s", lambda f: f.encode_texts_per_s, better="higher"),
        compared("Training round, ms", lambda f: f.train_s, 1e3),
        compared("Peak memory, MB", lambda f: f.peak_rss_mb),
        compared(f"Energy a prediction, mJ ({mark})", lambda f: f.energy.predict_j, 1e3)
        or compared("CPU time a prediction, ms", lambda f: f.predict_cpu_s, 1e3),
        compared(f"Energy a round, mJ ({mark})", lambda f: f.energy.round_j, 1e3)
        or compared("CPU time a round, ms", lambda f: f.round_cpu_s, 1e3),
        _table("Predict, by text length and threads", names, lengths(results)),
    ]
    method = (
        f"The texts are Edgewit's sample. A round is one pass over a device of {first.examples} examples. "
        f"{HOW_TO_READ} Whiskers span the repeats, or for predictions the percentiles given."
    )
    emulated = ' class="emulated"' if results.hardware.emulated else ""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Edgewit device benchmark</title><style>{_STYLE}</style></head>\n"
        f'<body><h1>Device benchmark</h1><p class="verdict">{escape(verdict(results))}</p>'
        f"<p{emulated}>{escape(results.setting())}</p>\n"
        + "".join(f"<p>{escape(note.replace('`', ''))}</p>" for note in results.notes())
        + f"<main>{''.join(sections)}</main><p>{escape(method)}</p></body></html>\n"
    )


def _bar(label: str, series: int, value: MedianAndRange | Percentiles | float, scale: float = 1) -> Bar:
    if isinstance(value, MedianAndRange):
        return Bar(label, series, value.median * scale, value.least * scale, value.most * scale)
    if isinstance(value, Percentiles):
        return Bar(label, series, value.p50, value.p50, max(value.supported().values()))
    return Bar(label, series, value, value, value)


def _by_length(results: Results, threads: int) -> str:
    cells = [(place, f.bundle, cell) for place, f in enumerate(results.bundles) for cell in f.by_length]
    bars = [
        _bar(f"{cell.words} words, {name}", place, cell.predict_ms)
        for place, name, cell in sorted(cells, key=lambda entry: entry[2].words)
        if cell.threads == threads
    ]
    # One scale, so that the plots compare.
    slowest = max(max(cell.predict_ms.supported().values()) for *_, cell in cells)
    return _plot(f"Predict on {threads} thread{'s' * (threads > 1)}, ms", "lower", bars, slowest)


def _plot(title: str, better: str, bars: Sequence[Bar], top: float = 0.0) -> str:
    if not bars:
        return ""
    scale, shapes = _LONGEST_BAR / (max(top, *(bar.high for bar in bars)) or 1), []
    for row, bar in enumerate(bars):
        low, high = bar.low * scale, bar.high * scale
        whisker = f'<path class="whisker" d="M{low:.1f} 21v8m0 -4H{high:.1f}m0 -4v8"/>' if high > low else ""
        shapes.append(
            f'<g transform="translate(0 {row * _ROW})"><text y="13">{number(bar.value)}'
            f'<tspan class="label" dx="8">{escape(bar.label)}</tspan></text>'
            f'<rect y="18" width="{bar.value * scale:.1f}" height="14" fill="var(--c{bar.series % 4})"/>'
            f"{whisker}</g>"
        )
    return (
        f"<section><h2>{_directed(title, better)}</h2>"
        f'<svg role="img" aria-label="{escape(title)}" '
        f'viewBox="0 0 {_WIDTH} {len(bars) * _ROW}">{"".join(shapes)}</svg></section>\n'
    )


def _table(title: str, bundles: Sequence[str], rows: Sequence[FigureRow]) -> str:
    """On a narrow screen the cells stack, and so each carries its bundle's name."""
    marks = [f' data-bundle="{escape(name)}"' if len(bundles) > 1 else "" for name in bundles]
    head = "".join(f'<th scope="col">{escape(name)}</th>' for name in ("Figure", *bundles))
    body = "".join(
        f'<tr><th scope="row">{_directed(row.title, row.better)}</th>'
        + "".join(f"<td{mark}>{_cell(cell)}</td>" for mark, cell in zip(marks, row.cells, strict=True))
        + "</tr>"
        for row in rows
    )
    return (
        f'<section class="wide"><h2>{title}</h2>'
        f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></section>\n"
    )


def _directed(title: str, better: str) -> str:
    return f"{escape(title)} <small>{better} is better</small>"


def _cell(cell: str) -> str:
    figure, _, basis = escape(cell).partition(" (")
    figure = re.sub(r"(p\d\d) ", r"\1&nbsp;", figure)
    return f"{figure} <small>({basis}</small>" if basis else figure
