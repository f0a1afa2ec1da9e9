"""Comparing texts by the words that they share, which shows names and codes that an encoder blurs."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

_MOST_CHARS = 10_000
_LONG_WORD_BYTES = 8
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese, where each pair of characters stands for a word."""

_ASCII_WORD = re.compile(r"\w+|\S")

Words = dict[str, int]
"""A text's distinct words, with their weights."""


def words_of(text: str) -> Words:
    """A longer word weighs more, since it tends to be rarer. A symbol is a word too."""
    text, words = text[:_MOST_CHARS].lower(), []
    if text.isascii():
        return {word: min(len(word), _LONG_WORD_BYTES) for word in _ASCII_WORD.findall(text)}
    for run, word in _any_word().findall(text):
        words += [run[at : at + 2] for at in range(max(len(run) - 1, 1))] if run else [word]
    return {word: min(len(word.encode(errors="replace")), _LONG_WORD_BYTES) for word in words}


@cache
def _any_word() -> re.Pattern[str]:
    """Python's `\\w` leaves out the marks that many scripts write their vowels with."""
    marks = "".join(each for each in map(chr, range(0x10000)) if unicodedata.category(each)[0] == "M")
    return re.compile(rf"([{_UNSPACED}]+)|((?:(?![{_UNSPACED}])[\w{marks}])+|\S)")


_ENTRY = np.dtype([("place", np.intp), ("product", np.float64)])


class WordIndex:
    """Some texts, to be looked up by their words.

    A word has one weight in all texts, so an entry holds all of its product but the new text's length.
    """

    def __init__(self, texts: Sequence[Words]) -> None:
        self._count, found = len(texts), defaultdict(list)
        for place, words in enumerate(texts):
            length = math.hypot(*words.values())
            for word, weight in words.items():
                found[word].append((place, weight**2 / length))
        # Bytes are joined several times as quickly as short arrays are.
        self._entries = {word: np.array(entries, _ENTRY).tobytes() for word, entries in found.items()}

    def cosines(self, words: Words) -> np.ndarray:
        """Of one text, to each of those."""
        shared = np.frombuffer(b"".join([self._entries.get(word, b"") for word in words]), _ENTRY)
        products = np.bincount(shared["place"], shared["product"], self._count)
        return np.divide(products, math.hypot(*words.values()) or 1, dtype=np.float32)
