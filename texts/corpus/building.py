"""Building a corpus of one-liners, after section 2 of Mihalcea and Strapparava's "Making Computers Laugh"."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import numpy as np
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from ..errors import InputError
from ..text import tidy_text
from ..typography import plain_words
from .pages import SavedPage

_MIN_WORDS = 3  # anything shorter is a menu entry, and would link unrelated lists
_BLOCK_ROWS = 128
_BLOCK_CELLS = 2**22
_LENGTH_SLACK = 2  # words


def is_on_theme(url: str, keywords: Iterable[str]) -> bool:
    """The paper's thematic constraint."""
    return any(keyword.casefold() in unquote(url).casefold() for keyword in keywords)


def grow(seeds: Sequence[str], pages: Iterable[SavedPage], passes: int, max_words: int) -> list[list[str]]:
    """The lines that each pass adds: those in an enumeration with a line that was known before it.

    Lines match whatever their case and punctuation. A pass that adds nothing is the last.
    """
    unused = [_candidates(entries, max_words) for page in pages for entries in page.enumerations]
    known = set(map(_key, seeds))
    added: list[list[str]] = []
    while len(added) < passes and (not added or added[-1]):
        found: dict[str, str] = {}
        for entries in unused:
            if not known.isdisjoint(entries):
                found |= {key: line for key, line in entries.items() if key not in known and key not in found}
        known.update(found)
        added.append(list(found.values()))
    return added


def _key(line: str) -> str:
    return plain_words(line).replace("'", "")


def _candidates(entries: Iterable[str], max_words: int) -> dict[str, str]:
    candidates: dict[str, str] = {}
    for entry in entries:
        if _MIN_WORDS <= len(entry.split()) <= max_words:
            with suppress(InputError):  # too long to be an example
                line = tidy_text(entry)
                candidates.setdefault(_key(line), line)
    candidates.pop("", None)
    return candidates


def drop_near_duplicates(lines: Sequence[str], similarity: float) -> list[str]:
    """Keep the shortest of similar lines, in their order.

    Two lines are similar when twice their longest common subsequence is at least `similarity` of their
    summed lengths, in characters of their plain words.
    """
    keys = [_key(line) for line in lines]
    order = sorted(range(len(lines)), key=lambda number: len(keys[number]))
    kept: list[int] = []
    kept_keys: list[str] = []
    for start in range(0, len(order), _BLOCK_ROWS):
        numbers = order[start : start + _BLOCK_ROWS]
        block = [keys[number] for number in numbers]
        shortest = int(len(block[0]) * similarity / (2 - similarity))  # no shorter line can be similar
        earlier = kept_keys[bisect_left(kept_keys, shortest, key=len) :]
        dropped = np.asarray(_similar(block, earlier, similarity).any(axis=1))
        within = _similar(block, block, similarity)
        for row, number in enumerate(numbers):
            if not dropped[row]:
                kept.append(number)
                kept_keys.append(block[row])
                dropped |= within[row]
    return [lines[number] for number in sorted(kept)]


def _similar(rows: Sequence[str], columns: Sequence[str], similarity: float) -> np.ndarray:
    cutoff = similarity - 1e-6  # so that rounding cannot part lines at exactly the limit
    return cdist(rows, columns, scorer=Indel.normalized_similarity, score_cutoff=max(cutoff, 0)) > 0


def pick_negatives(positives: Sequence[str], candidates: Iterable[str]) -> list[str]:
    """For each positive in turn, the unused candidate nearest by tf-idf cosine, while any are left.

    Only candidates within two words of its length compete, or failing that the closest in length.
    A candidate with the same words as a positive, or as an earlier candidate, is never picked.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer

    wanted = [_key(line) for line in positives]
    pool: dict[str, str] = {}
    for candidate in candidates:
        pool.setdefault(_key(candidate), candidate)
    for key in (*wanted, ""):
        pool.pop(key, None)
    if not pool or not wanted:
        return []
    weigher = TfidfVectorizer(analyzer=str.split, dtype=np.float32)  # pyright: ignore[reportArgumentType]
    vectors: Any = weigher.fit_transform([*pool, *wanted])
    columns, rows = vectors[: len(pool)].T.tocsr(), vectors[len(pool) : 2 * len(pool)]
    lengths = np.array([len(key.split()) for key in pool], np.float32)  # infinite once used
    texts, picked = list(pool.values()), []
    step = max(1, _BLOCK_CELLS // len(pool))
    for start in range(0, rows.shape[0], step):
        for cosines in (rows[start : start + step] @ columns).toarray():
            gaps = np.maximum(np.abs(lengths - len(wanted[len(picked)].split())), _LENGTH_SLACK)
            best = int(np.argmax(cosines - 2 * gaps))  # a word of gap outweighs any cosine
            lengths[best] = np.inf
            picked.append(texts[best])
    return picked
