"""What every command prints with: results to standard output, progress to standard error."""

import io
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click
import msgspec

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")

_TELL_EVERY_S = 5.0
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    """Text with nothing left in it that a terminal would obey."""
    return _CONTROL.sub("\ufffd", str(text))


def escape_what_cannot_be_printed() -> None:
    """A pipe on Windows has a legacy encoding such as cp1252, which lacks most of the world's text."""
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if sys.stdout.encoding != "utf-8" or sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")


def say(text: str) -> None:
    """Print progress or advice, which is never part of the result."""
    click.echo(plain(text), err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}")


def show(as_json: bool, value: object, text: str) -> None:
    """Print a result, as `value` for programs or as `text` for people."""
    click.echo(msgspec.json.encode(value) if as_json else plain(text))


def show_qr(link: str) -> None:
    """Draw a link for a phone's camera, where the output has the block characters that it takes."""
    import segno

    if sys.stdout.encoding == "utf-8":
        drawn = io.StringIO()
        segno.make_qr(link).terminal(drawn, border=2, compact=True)
        for line in drawn.getvalue().splitlines():
            click.secho(line, fg="bright_white", bg="black")


def shortened(text: str, most: int = 500) -> str:
    """For a table's cell. `--json` has the whole text."""
    return text if len(text) <= most else text[:most] + "…"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Lay rows out in aligned columns. A missing value shows as a dash."""
    from rich.cells import cell_len

    lines = [list(header), *([" ".join(str("-" if c is None else c).split()) for c in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(c + " " * (w - cell_len(c)) for c, w in zip(line, widths, strict=True)).rstrip()
        for line in lines
    )


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a `progress(done, total)` callback. It draws on a terminal, and elsewhere writes lines."""
    if not sys.stderr.isatty():
        told_at = time.monotonic()

        def tell(done: int, total: int) -> None:
            nonlocal told_at
            if time.monotonic() > told_at + _TELL_EVERY_S:
                told_at = time.monotonic()
                say(f"{title}: {done:,} of {total:,}")

        yield tell
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def with_interval(score: float | None, interval: tuple[float, float]) -> str | None:
    return None if score is None else f"{score:.1f} ({interval[0]:.0f} to {interval[1]:.0f})"
