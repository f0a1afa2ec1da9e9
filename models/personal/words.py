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

_ASCII_WORD = re.compile(r"()(\w+|\S)")

Words = dict[str, float]
"""A text's distinct words, with weights whose squares add up to one."""


def words_of(text: str) -> Words:
    """A longer word weighs more, since it tends to be rarer. A symbol is a word too."""
    text, words = text[:_MOST_CHARS].lower(), []
    for run, word in (_ASCII_WORD if text.isascii() else _any_word()).findall(text):
        words += [run[at : at + 2] for at in range(max(len(run) - 1, 1))] if run else [word]
    found = {word: min(len(word.encode(errors="replace")), _LONG_WORD_BYTES) for word in dict.fromkeys(words)}
    length = math.hypot(*found.values())
    return {word: weight / length for word, weight in found.items()}


@cache
def _any_word() -> re.Pattern[str]:
    """Python's `\\w` leaves out the marks that many scripts write their vowels with."""
    marks = "".join(each for each in map(chr, range(0x10000)) if unicodedata.category(each)[0] == "M")
    return re.compile(rf"([{_UNSPACED}]+)|((?:(?![{_UNSPACED}])[\w{marks}])+|\S)")


class WordIndex:
    """Some texts, to be looked up by their words."""

    def __init__(self, texts: Sequence[Words]) -> None:
        self._count, found = len(texts), defaultdict(list)
        for place, words in enumerate(texts):
            for word, weight in words.items():
                found[word] += place, weight
        table = np.array([each for pairs in found.values() for each in pairs]).reshape(-1, 2)
        self._places, self._weights = table[:, 0].astype(np.intp), table[:, 1].copy()
        ends = np.cumsum([len(pairs) // 2 for pairs in found.values()]).tolist()
        self._spans = dict(zip(found, map(slice, [0, *ends], ends), strict=True))

    def cosines(self, words: Words) -> np.ndarray:
        """Of one text, to each of those."""
        shared = [(self._spans[word], weight) for word, weight in words.items() if word in self._spans]
        if not shared:
            return np.zeros(self._count, np.float32)
        places = np.concatenate([self._places[span] for span, _ in shared])
        products = np.concatenate([self._weights[span] * weight for span, weight in shared])
        return np.bincount(places, products, self._count).astype(np.float32)
