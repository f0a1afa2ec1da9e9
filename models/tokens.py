"""From a text to token ids and pooling weights, for the ONNX encoder and its PyTorch reference alike.

Text cleaning belongs in the tokenizer file, as a normaliser. Spans are found by offsets into the
original text, so they survive whatever a normaliser does.
"""

import re
import unicodedata
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from .bundle import SPANS, TOKENIZER, Bundle, Pooling, Prompt

_EDIT = re.compile(r"<([^<>/]*)/([^<>/]*)>")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CHARS_A_TOKEN, _CHARS_A_TOKEN_IF_CUT = 8, 32
"""Truncation follows tokenising, so a window is first cut to so many characters for each of its tokens."""

LEAST_PIECES = 200
"""Of several letters, in a vocabulary that was made for their script."""

_LOST_LETTERS = 3
"""An unknown piece may stand for a whole word."""


class Tokens(NamedTuple):
    inputs: dict[str, NDArray[np.int64]]  # the model's inputs by name, each [1, tokens]
    weights: NDArray[np.float32]  # [spans, tokens]; each row sums to one
    is_legible: bool = True  # false when most of the text is unknown, or spelled out letter by letter


class Window(NamedTuple):
    """As much of a text as the model takes at once, and its share of the text's features."""

    tokens: Tokens
    share: float


class Piece(NamedTuple):
    """One token, and what it stands for."""

    id: int
    text: str
    is_unknown: bool
    is_word: bool  # whether it is a whole word, and not a part of one
    word: tuple[int, int | None]  # the same for all the pieces of one word


class Edit(NamedTuple):
    text: str  # with the new word in place of the mark
    start: int  # of the new word in `text`
    end: int
    old: str


def find_edit(text: str) -> Edit | None:
    """Read the first `<old/new>` that has something on both sides."""
    for match in _EDIT.finditer(text):
        old, new = match[1].strip(), match[2].strip()
        if old and new:
            start = match.start()
            return Edit(text[:start] + new + text[match.end() :], start, start + len(new), old)
    return None


class TextReader:
    """Turns one text at a time into `Tokens`. Threads may share it."""

    def __init__(
        self,
        tokenizer_file: Path,
        pooling: Pooling,
        max_length: int,
        prompt: Prompt | None = None,
        reads_whole_texts: bool = True,
    ) -> None:
        self.tokenizer = Tokenizer.from_file(str(tokenizer_file))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(max_length)
        self.tokenizer.encode_special_tokens = True  # a typed "[SEP]" or "<pad>" stays text
        self._pooling: Pooling = pooling
        self.max_length, self._reads_whole_texts = max_length, reads_whole_texts
        self.max_chars = max_length * (_CHARS_A_TOKEN if reads_whole_texts else _CHARS_A_TOKEN_IF_CUT)
        added = self.tokenizer.get_added_tokens_decoder()
        self._special = {number for number, token in added.items() if token.special}
        self._legibility = _Legibility(self.tokenizer, self._special)
        self._prompt = prompt.text if prompt else ""
        self._frame = len(self.tokenizer.encode(self._prompt))
        # As in sentence-transformers, the opening mark is left out with the prompt.
        self._unpooled = self._frame - 1 if prompt and not prompt.pooled else 0

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        manifest, file = bundle.manifest, bundle.path / TOKENIZER
        prompt = manifest.prompt or None
        return cls(file, manifest.pooling, manifest.max_length, prompt, manifest.reads_whole_texts)

    def windows(self, text: str) -> list[Window]:
        """The parts of a text, in order. Their shares add up to one.

        Writers put what matters first, so the k-th counts a k-th. It also counts for its distinct tokens, and
        less for those that earlier windows had, so that a long log or a quoted thread drowns nothing out.
        """
        found, start = [], 0
        while not found or (self._reads_whole_texts and start < len(text)):
            part = text[start : start + self.max_chars]
            encoding, edit = self._encode(part)
            if not found or len(encoding.ids) > self._frame:
                found.append(self._tokens(part, encoding, edit))
            start += self._length_read(part, encoding, edit)
            while start < len(text) and unicodedata.category(text[start]) == "Mn":
                start += 1  # an accent belongs to the letter before it
        if len(found) == 1:
            return [Window(found[0], 1.0)]
        seen, weights = Counter[int](), []
        for place, tokens in enumerate(found, 1):
            distinct = set(tokens.inputs["input_ids"][0].tolist())
            seen.update(distinct)
            weights.append(sum(1 / seen[number] for number in distinct) / place)
        total = sum(weights)
        return [Window(tokens, weight / total) for tokens, weight in zip(found, weights, strict=True)]

    def read(self, text: str) -> Tokens:
        """A text's first window."""
        return self._tokens(text[: self.max_chars], *self._encode(text))

    def _length_read(self, part: str, encoding: Encoding, edit: Edit | None) -> int:
        if len(encoding.ids) < self.max_length:
            return len(part)
        places = zip(encoding.sequence_ids, encoding.offsets, strict=True)
        end = max((end for side, (_, end) in places if side == 0), default=0)
        if edit and end > edit.start:  # the mark is longer than the new word that stands in its place
            return end + len(part) - len(edit.text)
        return max(end - len(self._prompt), 1)

    def _tokens(self, text: str, encoding: Encoding, edit: Edit | None) -> Tokens:
        rows = np.array([encoding.ids, encoding.attention_mask, encoding.type_ids], dtype=np.int64)
        inputs = {"input_ids": rows[0:1], "attention_mask": rows[1:2], "token_type_ids": rows[2:3]}
        return Tokens(inputs, self._weights(encoding, edit), text.isascii() or self._is_legible(encoding))

    def pieces(self, text: str) -> tuple[list[Piece], bool]:
        """The tokens that `read` makes of a text, less marks and prompt, and whether there is more of it."""
        encoding, edit = self._encode(text)
        sides = (edit.text, edit.old) if edit else (self._prompt + text,)
        words = list(zip(encoding.sequence_ids, encoding.word_ids, strict=True))
        sizes = Counter(words)
        # Typed text gives no special token but the one for what is unknown.
        pieces = [
            Piece(
                number, sides[side][start:end], number in self._special, sizes[side, word] == 1, (side, word)
            )
            for number, (start, end), (side, word) in zip(encoding.ids, encoding.offsets, words, strict=True)
            if side is not None and not self._is_prompt(side, end)
        ]
        return pieces, bool(encoding.overflowing) or len(text) > self.max_chars

    def vocabulary(self) -> list[str]:
        return list(self.tokenizer.get_vocab())

    def _encode(self, text: str) -> tuple[Encoding, Edit | None]:
        text = text[: self.max_chars]
        if not text.isascii():
            text = _SURROGATE.sub("\ufffd", text)
        edit = find_edit(text) if self._pooling == "edit" else None
        if edit is None:
            return self.tokenizer.encode(self._prompt + text), None
        shift = len(self._prompt)
        edit = Edit(self._prompt + edit.text, edit.start + shift, edit.end + shift, edit.old)
        return self.tokenizer.encode(edit.text, edit.old), edit

    def _is_prompt(self, side: int | None, end: int) -> bool:
        return side == 0 and 0 < end <= len(self._prompt)

    def _is_legible(self, encoding: Encoding) -> bool:
        left_out = encoding.special_tokens_mask
        if self._prompt:
            places = zip(encoding.sequence_ids, encoding.offsets, strict=True)
            left_out = [side is None or self._is_prompt(side, end) for side, (_, end) in places]
        marks = zip(encoding.ids, left_out, strict=True)
        return self._legibility.is_mostly_read([number for number, is_mark in marks if not is_mark])

    def _weights(self, encoding: Encoding, edit: Edit | None) -> NDArray[np.float32]:
        count = len(encoding.ids)
        if self._pooling == "cls":
            return np.eye(1, count, dtype=np.float32)
        pooled = max(1, count - self._unpooled)
        # A span with no tokens (plain text, or an edit past the cut) keeps these whole-text weights.
        weights = [[0.0] * (count - pooled) + [1 / pooled] * pooled] * SPANS[self._pooling]
        if edit:
            sides = encoding.sequence_ids
            new = [
                side == 0 and start < edit.end and end > edit.start
                for side, (start, end) in zip(sides, encoding.offsets, strict=True)
            ]
            old = [side == 1 for side in sides]
            for row, span in ((1, new), (2, old)):
                if size := sum(span):
                    weights[row] = [inside / size for inside in span]
        return np.array(weights, dtype=np.float32)


class _Legibility:
    """Letters are lost in an unknown piece, or when read singly in a script that has no longer pieces."""

    def __init__(self, tokenizer: Tokenizer, unknown: set[int]) -> None:
        self.tokenizer, self._unknown = tokenizer, unknown
        self._balances: dict[int, int] = {}
        self._scripts: dict[str, bool] = {}

    def is_mostly_read(self, ids: list[int]) -> bool:
        """For a text's tokens, less the model's own marks."""
        for number in ids:
            if number not in self._balances:
                self._balances[number] = self._read_less_lost(number)
        return sum(map(self._balances.__getitem__, ids)) >= 0

    def _read_less_lost(self, number: int) -> int:
        if number in self._unknown:
            return -_LOST_LETTERS
        piece = self.tokenizer.decode([number])
        script, count = letters_of(piece)
        # An ideograph is a word, and cannot be read in any other way.
        if count != 1 or piece.isascii() or script == "CJK":
            return count
        if script not in self._scripts:
            self._scripts[script] = self._has_words_of(script)
        return 1 if self._scripts[script] else -1

    def _has_words_of(self, script: str) -> bool:
        """It goes piece by piece, since a whole multilingual vocabulary would take tens of megabytes."""
        tokenizer, size = self.tokenizer, self.tokenizer.get_vocab_size(with_added_tokens=False)
        pieces = ((number, tokenizer.id_to_token(number)) for number in range(size))
        likely = (number for number, piece in pieces if piece and (script == "Latin" or not piece.isascii()))
        found = (letters_of(tokenizer.decode([number])) for number in likely)
        words = (count for own, count in found if own == script and count > 1)
        return len(list(islice(words, LEAST_PIECES))) == LEAST_PIECES


def letters_of(text: str) -> tuple[str, int]:
    """The script of a piece's first letter, as Unicode's names have it, and how many letters there are."""
    letters = [character for character in text if character.isalpha()]
    if not letters:
        return "", 0
    word = unicodedata.name(letters[0], "unnamed").replace("-", " ").partition(" ")[0]
    return word if word == "CJK" else word.title(), len(letters)
