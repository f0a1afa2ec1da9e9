"""Saved web pages, as an address and the enumerations that they hold."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ..errors import InputError, InputWarning
from ..reading.decoding import decode, read_bytes

MAX_PAGE_BYTES = 8 * 2**20
MAX_TAGS = 50_000  # an HTML5 parser's time can grow with the square of this

_SUFFIXES = {".html", ".htm", ".xhtml", ".shtml", ".php", ".asp", ".aspx"}
_SAVED_FROM = re.compile(
    r"<!--\s*(?:saved from url=\(\d+\)|Page saved with SingleFile\s+url:)\s*(https?:\S+?)(?:\s|-->)"
)
_DECLARED_URLS = (('link[rel~="canonical" i]', "href"), ('meta[property="og:url" i]', "content"))
_CHARSET = re.compile(
    rb"""<(?:meta|\?xml)[^>]{0,200}?(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE
)
_BROWSERS_READ_AS_CP1252 = ("iso-8859-1", "latin1", "us-ascii")
_UNSEEN = "head script style template noscript nav footer select button textarea svg iframe"
_BLOCKS = (
    "address article aside blockquote body caption center dd details dir div dl dt fieldset "
    "figcaption figure form h1 h2 h3 h4 h5 h6 header hr li main menu ol p pre section summary "
    "table tbody td tfoot th thead tr ul"
)
_BLOCK_TAGS, _UNSEEN_TAGS = set(_BLOCKS.split()), set(_UNSEEN.split())
_LISTS = {"ul", "ol", "dl", "table", "tbody", "body"}
_STRIPES = re.compile(r"\b(?:odd|even|alt|first|last)\b|[\d\s]")
_BULLET = re.compile(r"\A(?:#?\d{1,5}[.):]\s+|[-*–—]\s+|[•·▪►]\s*)")
_MAX_WRAPPED_LINES = 3


@dataclass(frozen=True)
class SavedPage:
    url: str
    enumerations: list[list[str]]


def find_pages(folder: Path) -> list[Path]:
    """The HTML files at any depth, in a fixed order. `wget` saves some with no extension."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the saved pages.")
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and not path.name.startswith("."))
    pages = [path for path in files if path.suffix.lower() in _SUFFIXES or _opens_as_html(path)]
    if not pages:
        raise InputError(f"{folder} holds no HTML files. Save the pages as HTML.")
    return pages


def read_page(path: Path, folder: Path, legacy_encoding: str | None = None) -> SavedPage:
    """A page that does not say where it came from has its path under `folder` as its address."""
    data = read_bytes(path)
    if len(data) > MAX_PAGE_BYTES or data.count(b"<") - data.count(b"</") > MAX_TAGS:
        raise InputError(
            f"It is over the limit of {MAX_PAGE_BYTES // 2**20} MiB or {MAX_TAGS:,} tags. Split it."
        )
    html = _characters(data, legacy_encoding, lambda said: warnings.warn(f"{path}: {said}", InputWarning, 1))
    tree = LexborHTMLParser(html)
    url = _own_url(html, tree) or path.relative_to(folder).as_posix()
    return SavedPage(url, _enumerations(tree.body) if tree.body else [])


def _opens_as_html(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(256).lstrip().lower().startswith((b"<!doctype html", b"<html"))
    return False


def _characters(data: bytes, legacy_encoding: str | None, warn: Callable[[str], None]) -> str:
    """Valid UTF-8 overrules the page's own word, since saving may convert a page and leave its tag."""
    if declared := _CHARSET.search(data[: 2**16]):
        name = declared[1].decode().lower()
        name = "cp1252" if name in _BROWSERS_READ_AS_CP1252 else name
        for encoding in ("utf-8", "utf-8" if name.startswith("utf") else name):
            with suppress(InputError):
                return decode(data, encoding, warn)
    try:
        return decode(data, None, warn, legacy_encoding)
    except InputError:
        raise InputError("It is not HTML in an encoding that can be told. Save it again as UTF-8.") from None


def _own_url(html: str, tree: LexborHTMLParser) -> str | None:
    if saved := _SAVED_FROM.search(html):
        return saved[1]
    for selector, attribute in _DECLARED_URLS:
        node = tree.css_first(selector)
        if node and "//" in (url := node.attributes.get(attribute) or ""):
            return url.strip()
    return None


def _enumerations(body: LexborNode) -> list[list[str]]:
    """Blocks in the same place among like siblings, and runs of lines inside one block."""
    # A place is a container's number and the path from it, in one number so that depth costs nothing.
    places: dict[tuple[int, str], int] = {}
    siblings: defaultdict[int, list[str]] = defaultdict(list)
    runs: list[list[str]] = []
    pending = [(body, 0)]
    while pending:
        block, place = pending.pop()
        text, children = _contents(block)
        siblings[place].append(_entry(text))
        runs += _runs(text)
        kinds = [_kind(child, column) for column, child in enumerate(children)]
        counts = Counter(kinds)
        for child, kind in zip(reversed(children), reversed(kinds), strict=True):
            is_item = counts[kind] > 1 or block.tag in _LISTS
            key = (-block.mem_id if is_item else place, kind)
            pending.append((child, places.setdefault(key, len(places) + 1)))
    filled = ([entry for entry in entries if entry] for entries in (*siblings.values(), *runs))
    return [entries for entries in filled if len(entries) > 1]


def _contents(block: LexborNode) -> tuple[str, list[LexborNode]]:
    """A block's own text, with a line end for each break, and the blocks directly inside it."""
    parts, children = [], []
    pending = list(block.iter(include_text=True))[::-1]
    while pending:
        node = pending.pop()
        if node.tag == "-text":
            text = node.text_content or ""
            parts.append(text if block.tag == "pre" else text.replace("\n", " "))
        elif node.tag == "br":
            parts.append("\n")
        elif node.tag in _BLOCK_TAGS:
            parts.append("\n\n")
            children.append(node)
        elif node.tag not in _UNSEEN_TAGS:
            pending += list(node.iter(include_text=True))[::-1]
    return "".join(parts), children


def _kind(block: LexborNode, column: int) -> str:
    """What like siblings share. A table's entries run down a column."""
    if block.tag == "td":
        return f"td {column}"
    style = "" if block.tag in ("li", "tr") else _STRIPES.sub("", block.attributes.get("class") or "")
    return f"{block.tag} {style}"


def _runs(text: str) -> Iterator[list[str]]:
    """Where blank lines part short groups of lines, each group is an entry. Otherwise each line is."""
    groups = [group.strip().split("\n") for group in re.split(r"\n\s*\n", text) if group.strip()]
    if len(groups) > 1 and max(map(len, groups)) <= _MAX_WRAPPED_LINES:
        yield [_entry(" ".join(lines)) for lines in groups]
    else:
        yield from ([_entry(line) for line in lines] for lines in groups)


def _entry(text: str) -> str:
    return _BULLET.sub("", " ".join(text.replace("\xad", "").split()))
