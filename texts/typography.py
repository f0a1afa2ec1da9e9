"""Evening out how sentences are typed, so that a source's house style cannot stand in for its label."""

import re
import unicodedata

_APOSTROPHES = str.maketrans(dict.fromkeys("‘’`´", "'"))
_SPLIT_CLITIC = re.compile(r" (?=(?:'(?:s|re|ve|ll|d|m)|n't)\b)")
_QUOTE = re.compile(r"(?<!\w)'|'(?!\w)")


def plain_words(text: str) -> str:
    """The words alone, in lower case, with single spaces. An apostrophe inside a word stays."""
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).lower()
    text = "".join(c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return " ".join(_QUOTE.sub(" ", _SPLIT_CLITIC.sub("", text)).split())
