"""Words, and their vectors: from a word2vec or GloVe file, or else from a hub model's input embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import gensim.utils
import numpy as np
from gensim.models import KeyedVectors
from tokenizers.pre_tokenizers import BertPreTokenizer
from transformers import AutoModel, AutoTokenizer

from .data import edited

MAX_WORDS = 128


@dataclass(frozen=True, eq=False)
class WordVectors:
    table: np.ndarray  # [words, width]; row 0 pads, and is zero
    texts: list[np.ndarray]  # each text's rows of the table


def words_of(text: str) -> list[str]:
    return [word for word, _ in BertPreTokenizer().pre_tokenize_str(edited(text).lower())][:MAX_WORDS]


def numbered(texts: Sequence[list[str]], vocabulary: Sequence[str]) -> list[np.ndarray]:
    """Each text's words as places in the vocabulary, counted from 1. A word outside it is 0."""
    numbers = {word: number for number, word in enumerate(vocabulary, 1)}
    return [np.array([numbers.get(word, 0) for word in words] or [0]) for words in texts]


def load_vectors(source: str, texts: Sequence[str]) -> WordVectors:
    """Vectors for the words of `texts`. They are pretrained, so looking up a test word learns nothing."""
    split = [words_of(text) for text in texts]
    words = sorted({word for text in split for word in text})
    found = _from_file(Path(source), words) if Path(source).is_file() else _from_model(source, words)
    if not found:
        raise ValueError(f"{source} has none of the texts' words. Give vectors for their language.")
    table = np.stack(list(found.values()))
    table = np.pad(table / table.std(), ((1, 0), (0, 0))).astype(np.float32)
    return WordVectors(table, numbered(split, list(found)))


def _from_file(path: Path, words: Sequence[str]) -> dict[str, np.ndarray]:
    """word2vec's binary format (`.bin`), its text format, or GloVe's, which is that with no first line."""
    binary = ".bin" in path.suffixes
    try:
        vectors = KeyedVectors.load_word2vec_format(str(path), binary=binary, no_header=not _counted(path))
    except (ValueError, EOFError, OSError) as error:
        raise ValueError(f"{path} is not a word2vec or GloVe file ({error}). Download it again.") from None
    # Google's vectors keep letter case, so that most names are found only with a capital.
    spellings = {word: word if word in vectors else word.title() for word in words}
    return {word: vectors[spelling] for word, spelling in spellings.items() if spelling in vectors}


def _counted(path: Path) -> bool:
    with gensim.utils.open(str(path), "rb") as file:  # which also reads .gz
        first = file.readline(100).split()
    return len(first) == 2 and all(number.isdigit() for number in first)


def _from_model(model: str, words: Sequence[str]) -> dict[str, np.ndarray]:
    """A word's vector is the mean of its pieces' input embeddings. No layer of the model runs."""
    pieces = AutoTokenizer.from_pretrained(model)(list(words), add_special_tokens=False)["input_ids"]
    table = AutoModel.from_pretrained(model).get_input_embeddings().weight.detach().numpy()
    return {word: table[ids].mean(axis=0) for word, ids in zip(words, pieces, strict=True) if ids}
