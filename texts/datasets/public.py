"""The public sets that come with their labels, ready to simulate."""

import csv
import json
import re
import unicodedata
from collections.abc import Callable

from ..emoji import EMOJI_LABELS, label_by_emoji
from ..errors import InputError
from ..reading.examples import Example
from ..text import NO_TAGS, listed, quoted, tidy_text
from ..typography import plain_words
from .downloads import path_of
from .humor import HUMOR_LABELS
from .splits import Splits, place_of, split_by_text

_PARTS = ("train", "val", "test")
_VALIDATION_SHARE = 0.1
_FOLDS = (
    (re.compile(r"(?:https?://|www\.)\S+"), " url "),
    (re.compile(r"@[\w\u0900-\u0963\u200c\u200d]+"), " user "),
    (re.compile(r"#[\w\u0900-\u0963\u200c\u200d]+"), " hashtag "),
    (re.compile(r"(?<![a-z])rt(?![a-z])"), " "),
)


def load_splits(name: str) -> Splits:
    """`emoji-hindi`, `tweeteval-emoji`, `oneliners`, `banking77` or `nlupp`, from the data folder."""
    if name not in _LOADERS:
        raise InputError(f"There is no labelled set {quoted(name)}. Use one of: {listed(list(_LOADERS))}.")
    return _LOADERS[name]()


def load_hindi_comments(part: str) -> list[str]:
    """One of MACD's own parts (train, val or test), with or without emojis."""
    with path_of("emoji-hindi", f"hindi_{part}.csv").open(encoding="utf-8", newline="") as file:
        return [tidy_text(row["text"]) for row in csv.DictReader(file) if row["text"].strip()]


def load_oneliners(label: str) -> list[str]:
    """One class's lines as they were published. The files are Latin-1, in which U+0085 ends no line."""
    file = "Jokes16000.txt" if label == "funny" else "MIX16000.txt"
    return [line for line in _lines("oneliners", file, "latin-1") if line.strip()]


def _emoji_hindi() -> Splits:
    """The paper splits after copying a text for each emoji, which puts one text on several sides."""
    comments = (comment for part in _PARTS for comment in load_hindi_comments(part))
    examples = (example for comment in comments for example in label_by_emoji(comment))
    return split_by_text(EMOJI_LABELS, (e for e in examples if _letters(e.text)), key=_letters)


def _letters(text: str) -> str:
    """What is left of a text by a fold that is coarser than the tweet cleaning."""
    text = unicodedata.normalize("NFC", text).lower()
    for pattern, word in _FOLDS:
        text = pattern.sub(word, text)
    return "".join(filter(str.isalpha, text))


def _tweeteval() -> Splits:
    """The published splits and texts.

    Some texts keep the variation selector of the emoji that was cut from them, which hints at the label.
    Published scores include that hint, so it stays.
    """
    name = "tweeteval-emoji"
    labels = tuple(line.split("\t")[2].strip("_").lower() for line in _lines(name, "mapping.txt"))

    def examples(part: str) -> list[Example]:
        rows = zip(_lines(name, f"{part}_text.txt"), _lines(name, f"{part}_labels.txt"), strict=True)
        return [Example(tidy_text(text), labels[int(number)]) for text, number in rows]

    return Splits(labels, *map(examples, _PARTS))


def _oneliners() -> Splits:
    """Each text once, as plain words. A text that is in both classes is dropped."""
    classes = {label: dict.fromkeys(map(plain_words, load_oneliners(label))) for label in HUMOR_LABELS}
    dropped = {""} | (classes["funny"].keys() & classes["not_funny"].keys())
    examples = (Example(text, label) for label in classes for text in classes[label] if text not in dropped)
    return split_by_text(HUMOR_LABELS, examples)


def _banking77() -> Splits:
    """The published test split. None was published for validation, so that is cut from the training one."""

    def examples(file: str) -> list[Example]:
        with path_of("banking77", file).open(encoding="utf-8", newline="") as rows:
            return [Example(tidy_text(row["text"]), row["category"]) for row in csv.DictReader(rows)]

    published = examples("train.csv")
    splits = Splits(tuple(sorted({example.label for example in published})), [], [], examples("test.csv"))
    for example in published:
        (splits.validation if place_of(example.text) < _VALIDATION_SHARE else splits.train).append(example)
    return splits


def _nlupp() -> Splits:
    """Of the 20 banking folds, the first two are for testing, and the last two for validation."""

    def examples(folds: range) -> list[Example]:
        rows = (
            row
            for fold in folds
            for row in json.loads(path_of("nlupp", f"banking/fold{fold}.json").read_bytes())
        )
        return [
            Example(tidy_text(row["text"]), tag) for row in rows for tag in row.get("intents") or [NO_TAGS]
        ]

    parts = examples(range(2, 18)), examples(range(18, 20)), examples(range(2))
    return Splits(tuple(sorted({example.label for example in parts[0]} - {NO_TAGS})), *parts)


def _lines(name: str, file: str, encoding: str = "utf-8") -> list[str]:
    return path_of(name, file).read_bytes().decode(encoding).removesuffix("\n").split("\n")


_LOADERS: dict[str, Callable[[], Splits]] = {
    "emoji-hindi": _emoji_hindi,
    "tweeteval-emoji": _tweeteval,
    "oneliners": _oneliners,
    "banking77": _banking77,
    "nlupp": _nlupp,
}
