"""`edgewit corpus`: build a public warm-start set from saved pages."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from ..protocol.errors import EdgewitError
from ..texts.datasets.humor import HUMOR_LABELS
from ..texts.errors import InputError
from ..texts.reading.examples import Columns, read_other_texts, read_texts
from .options.columns import column_options
from .output import json_option, progress_bar, say, show

if TYPE_CHECKING:
    from ..texts.corpus.pages import SavedPage

_KEYWORDS = ("oneliner", "one-liner", "humor", "humour", "joke", "funny")  # the paper's
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(
    short_help="Build a public set of one-liners.",
    epilog="Example: edgewit corpus pages --seeds seeds.txt --negatives news.txt --out public.jsonl",
)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--seeds", required=True, type=_FILE, help="A few one-liners that the pages hold.")
@click.option(
    "--negatives",
    required=True,
    multiple=True,
    type=_FILE,
    help="Sentences that are not funny, read with the column options. May be repeated.",
)
@click.option("--out", required=True, type=_FILE, help="The .jsonl file to write.")
@click.option(
    "--keyword",
    "keywords",
    multiple=True,
    default=_KEYWORDS,
    show_default=True,
    help="A page's URL must hold one of these. May be repeated.",
)
@click.option("--passes", type=click.IntRange(min=1), default=2, show_default=True, help="Rounds of growth.")
@click.option(
    "--max-words", type=click.IntRange(min=3), default=30, show_default=True, help="Of a found line."
)
@click.option(
    "--similarity",
    type=click.FloatRange(0.5, 1),
    default=0.9,
    show_default=True,
    help="Lines this alike by longest common subsequence are duplicates.",
)
@column_options(label=False, user=False)
@json_option
def corpus(
    folder: Path,
    seeds: Path,
    negatives: tuple[Path, ...],
    out: Path,
    keywords: tuple[str, ...],
    passes: int,
    max_words: int,
    similarity: float,
    columns: Columns,
    as_json: bool,
) -> None:
    """Grow seed one-liners over the saved pages in DIR, and match each with a plain sentence."""
    from ..texts.corpus.building import drop_near_duplicates, grow, is_on_theme, pick_negatives

    if not similarity >= 0.5:
        raise EdgewitError("--similarity is not a number. Give one from 0.5 to 1.")
    _check_out(out, [seeds, *negatives])
    if not (seed_lines := read_other_texts(seeds, columns)):
        raise EdgewitError(f"{seeds} is empty. Put a few one-liners in it, one a line.")
    candidates = [text for file in negatives for text in read_texts(file, columns)]
    pages = _read_pages(folder, columns.encoding)
    themed = [page for page in pages if is_on_theme(page.url, keywords)]
    if not themed:
        raise EdgewitError(
            f"None of the {len(pages):,} pages read has {' or '.join(keywords)} in its URL. "
            "Give another --keyword, or --keyword '' to take every page."
        )
    added = grow(seed_lines, themed, passes, max_words)
    if not added[0]:
        raise EdgewitError(
            f"No list on the {len(themed):,} pages with a keyword holds both a seed and a new line. "
            "Copy a few seeds from the pages, or raise --max-words."
        )
    lines = [*seed_lines, *(line for found in added for line in found)]
    funny = drop_near_duplicates(lines, similarity)
    dropped = set(lines) - set(funny)
    plain = pick_negatives(funny, (text for text in candidates if text not in dropped))
    if not plain:
        raise EdgewitError("The negatives hold nothing but the one-liners. Give other --negatives.")
    if len(plain) < len(funny):
        say(
            f"There are only {len(plain):,} negatives for {len(funny):,} one-liners. More would balance them."
        )
    _write(out, dict(zip(HUMOR_LABELS, (plain, funny), strict=True)))
    counts = [len(found) for found in added]
    summary = {
        "path": str(out),
        "pages": len(pages),
        "pages_with_keyword": len(themed),
        "added_by_pass": counts,
        "duplicates": len(lines) - len(funny),
        "funny": len(funny),
        "not_funny": len(plain),
    }
    show(
        as_json,
        summary,
        f"{len(themed):,} of {len(pages):,} pages have a keyword. Lines added by each pass: "
        f"{'; '.join(f'{count:,}' for count in counts)}. Duplicates dropped: {summary['duplicates']:,}.\n"
        f"Wrote {out}: {len(funny):,} funny and {len(plain):,} not_funny.",
    )


def _check_out(out: Path, inputs: Sequence[Path]) -> None:
    if out.suffix.lower() not in (".jsonl", ".ndjson"):
        raise EdgewitError("The corpus is written as JSON Lines. Give --out a name that ends in .jsonl.")
    if out.resolve() in [path.resolve() for path in inputs]:
        raise EdgewitError(f"{out} is one of the inputs. Give --out another name.")


def _read_pages(folder: Path, legacy_encoding: str | None) -> list["SavedPage"]:
    """One broken page among thousands is named and passed over."""
    from ..texts.corpus.pages import find_pages, read_page

    paths, pages = find_pages(folder), []
    with progress_bar("Reading pages") as progress:
        for done, path in enumerate(paths, 1):
            try:
                pages.append(read_page(path, folder, legacy_encoding))
            except InputError as error:
                say(f"Skipped {path}: {error}")
            progress(done, len(paths))
    return pages


def _write(out: Path, texts: dict[str, list[str]]) -> None:
    rows = [{"text": text, "label": label} for label in texts for text in texts[label]]
    out.parent.mkdir(parents=True, exist_ok=True)
    partial = out.with_name(f".{out.name}.partial")
    try:
        partial.write_bytes(msgspec.json.Encoder().encode_lines(rows))
        partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)
