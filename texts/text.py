"""The normal forms of a text and of a label, whether they come from a file or through the API."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from .errors import InputError

MAX_TEXT_CHARS = 100_000
BETWEEN_TAGS = re.compile(r"[,;|]")

STATE_COLUMN = "edgewit"
"""In a device's export, it has all that a text and its label leave out."""

NO_TAGS = ""
LITERAL_MARK = "\u200b"
"""Before a cell, it makes a spreadsheet take the rest as text. No tidy text or name holds it."""

_INVISIBLE = re.compile("[\x00\ufeff\u200b]")
_MOST_ACCENTS = 100
_MAY_BE_ACCENTS = re.compile(f"[^\0-\u02ff]{{{_MOST_ACCENTS},}}")
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")


@dataclass(frozen=True)
class Example:
    """A text with several labels is an example for each. One that is known to have none has `NO_TAGS`."""

    text: str
    label: str
    user: str | None = None


def tidy_text(text: str) -> str:
    """NFC, with `\\n` line ends and no outer spaces, NULs or zero-width spaces.

    A no-break space becomes a space, and a lone surrogate U+FFFD. An empty or over-long text is refused.
    """
    if not isinstance(text, str):
        raise InputError(f"A text must be a string, not {type(text).__name__}. Convert it first.")
    start, was_cut = text_start(text)
    if was_cut:
        raise InputError(
            f"The text has {len(text):,} characters, and the limit is {MAX_TEXT_CHARS:,}. Shorten it."
        )
    return start


def text_start(text: str) -> tuple[str, bool]:
    """The tidy text up to the limit, and whether there was more."""
    whole = unix_lines(_storable(text)).strip()
    if not whole:
        raise InputError("The text is empty. Fill it in or leave it out.")
    text = _composed(whole[: 4 * MAX_TEXT_CHARS + 4])  # composing shrinks a text at most fourfold
    return text[:MAX_TEXT_CHARS].rstrip(), len(text) > MAX_TEXT_CHARS


def match_label(value: str, labels: Sequence[str]) -> str:
    """The one of `labels` that `value` means, whatever its case and stray spaces."""
    if value in labels:
        return value
    key = name_key(str(value))
    matches = [label for label in labels if name_key(label) == key]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"The label {quoted(value)} could be any of {listed(matches)}. Spell it exactly.")
    cause = f"The label {quoted(value)} is unknown" if key else "The label is empty"
    raise InputError(f"{cause}. Use one of: {listed(labels)}.")


def tidy_name(name: str) -> str:
    """A label, user or column name on one line, with single spaces. Exports write 1 as 1.0."""
    name = " ".join(_composed(_storable(name)).split())
    return _WHOLE_NUMBER.sub(r"\1", name)


def name_key(name: str) -> str:
    """What two spellings of one name share. An emoji's variation selector is spelling too."""
    return unicodedata.normalize("NFKC", tidy_name(name)[:MAX_TEXT_CHARS]).casefold().replace("\ufe0f", "")


def unix_lines(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def quoted(value: object) -> str:
    """A value as a message shows it: short, and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "…")


def listed(values: Sequence[object]) -> str:
    return ", ".join(map(quoted, values[:20])) + (", …" if len(values) > 20 else "")


def _composed(text: str) -> str:
    """NFC. That takes time in the square of a run of accents, so a run is cut before, and again after."""
    return (
        text if text.isascii() else _with_few_accents(unicodedata.normalize("NFC", _with_few_accents(text)))
    )


def _with_few_accents(text: str) -> str:
    def cut(match: re.Match[str]) -> str:
        runs = groupby(match[0], lambda character: unicodedata.category(character)[0] == "M")
        return "".join("".join(run)[: _MOST_ACCENTS if is_accent else None] for is_accent, run in runs)

    return _MAY_BE_ACCENTS.sub(cut, text)


def _storable(text: str) -> str:
    text = _INVISIBLE.sub("", text).replace("\xa0", " ").replace("\u202f", " ")
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
