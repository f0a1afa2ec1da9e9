"""Whether an encoder can read one text, judged by the tokens that it has made of it anyway."""

import unicodedata
from itertools import islice

from tokenizers import Tokenizer

LEAST_PIECES = 200
"""Of several letters, in a vocabulary that was made for their script."""

_LOST_LETTERS = 3
"""An unknown piece may stand for a whole word."""


class Legibility:
    """Letters are lost in an unknown piece, or when read singly in a script that has no longer pieces."""

    def __init__(self, tokenizer: Tokenizer, unknown: set[int]) -> None:
        self._tokenizer, self._unknown = tokenizer, unknown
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
        piece = self._tokenizer.decode([number])
        script, count = letters_of(piece)
        # An ideograph is a word, and cannot be read in any other way.
        if count != 1 or piece.isascii() or script == "CJK":
            return count
        if script not in self._scripts:
            self._scripts[script] = self._has_words_of(script)
        return 1 if self._scripts[script] else -1

    def _has_words_of(self, script: str) -> bool:
        """It goes piece by piece, since a whole multilingual vocabulary would take tens of megabytes."""
        tokenizer, size = self._tokenizer, self._tokenizer.get_vocab_size(with_added_tokens=False)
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
