"""The tokens of ASCII text as BERT's tokenizer finds them, but in any order, which is all that a mean needs.

The tokenizer spends most of its time on offsets, and that would be most of a prediction's.
"""

import string
from typing import Self

from tokenizers import models, normalizers, pre_tokenizers

from ..tokens import TextReader

_MARKS = string.punctuation.encode()
_ALL_BUT_MARKS = bytes(code for code in range(128) if code not in _MARKS)
_CONTROLS = bytes(code for code in (*range(32), 127) if code not in b"\t\n\r")
_TO_WORDS = bytes.maketrans(
    string.ascii_uppercase.encode() + _MARKS, string.ascii_lowercase.encode() + b" " * len(_MARKS)
)


class BagReader:
    """Threads may share it."""

    def __init__(self, reader: TextReader) -> None:
        tokenizer, self._max_length, self._max_chars = reader.tokenizer, reader.max_length, reader.max_chars
        self._spell = tokenizer.model.tokenize
        self._frame = tokenizer.encode("").ids
        longest = tokenizer.model.max_input_chars_per_word
        # Piece by piece, since a copy of the whole vocabulary would leave megabytes behind.
        pieces = map(tokenizer.model.id_to_token, range(tokenizer.get_vocab_size(with_added_tokens=False)))
        self._words = {
            piece.encode(): number
            for number, piece in enumerate(pieces)
            if piece and piece.isalnum() and len(piece) <= longest
        }
        self._marks = {code: self._spell(chr(code))[0].id for code in _MARKS}

    @classmethod
    def of(cls, reader: TextReader) -> Self | None:
        """None unless the tokenizer is uncased BERT's."""
        tokenizer, normalizer = reader.tokenizer, reader.tokenizer.normalizer
        fits = (
            isinstance(tokenizer.model, models.WordPiece)
            and isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
            and isinstance(normalizer, normalizers.BertNormalizer)
            and normalizer.lowercase
            and normalizer.clean_text
            and all(token.special for token in tokenizer.get_added_tokens_decoder().values())
        )
        return cls(reader) if fits else None

    def read(self, text: str) -> list[int] | None:
        """None for a text that is not ASCII, or that takes several windows."""
        if not text.isascii() or len(text) > self._max_chars:
            return None
        data, ids, words = text.encode(), self._frame.copy(), self._words
        for word in data.translate(_TO_WORDS, _CONTROLS).split():
            if word in words:
                ids.append(words[word])
            else:
                ids += [piece.id for piece in self._spell(word.decode())]
        for code in data.translate(None, _ALL_BUT_MARKS):
            ids.append(self._marks[code])
        return ids if len(ids) <= self._max_length else None
