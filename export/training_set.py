"""The public labelled text of a warm start: reading it, keeping private text out, and its targets."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..models.tokens import find_edit
from ..protocol.errors import EdgewitError
from ..texts.datasets.downloads import is_present
from ..texts.datasets.humor import load_humicroedit, with_edit
from ..texts.datasets.splits import place_of
from ..texts.errors import InputError
from ..texts.reading.examples import Columns, Example, has_labels, read_examples, read_texts
from ..texts.typography import plain_words

MIN_TEXTS, MAX_LABELS = 40, 256
_HELD_SHARE, _LEAST_HELD, _MOST_HELD = 0.05, 8, 1000


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """`targets` are standardised grades [texts, 1] or label probabilities [texts, labels]."""

    texts: list[str]
    targets: np.ndarray
    weights: np.ndarray  # of each text in the loss; they even out the labels
    held_out: np.ndarray

    @property
    def graded(self) -> bool:
        return self.targets.shape[1] == 1


def read_labelled(path: Path, columns: Columns) -> list[Example]:
    """A table of texts and labels, or FunLines or Humicroedit as published."""
    return _read_headlines(path, columns) or read_examples(path, columns=columns)


def read_excluded(path: Path, columns: Columns) -> list[str]:
    return [example.text for example in _read_headlines(path, columns)] or read_texts(path, columns)


def _read_headlines(path: Path, columns: Columns) -> list[Example]:
    """Nothing, unless the file has FunLines' columns and no others were asked for."""
    graded, edits = (
        Columns(text, "meanGrade", None, columns.separator, columns.encoding, columns.sheet)
        for text in ("original", "edit")
    )
    if columns.text or columns.from_emoji or not has_labels(path, graded) or has_labels(path, columns):
        return []
    examples = []
    for row, edit in zip(
        read_examples(path, columns=graded), read_examples(path, columns=edits), strict=True
    ):
        try:
            examples.append(Example(with_edit(row.text, edit.text), row.label))
        except ValueError:
            raise InputError(f"{path}: {row.text[:60]!r} must mark one replaced word, as <word/>.") from None
    return examples


def funlines() -> list[Example]:
    if not is_present("humicroedit"):
        raise EdgewitError(
            "This recipe learns from the public FunLines headlines. "
            "Give other text with --warm-start, or run: edgewit data fetch humicroedit"
        )
    return [Example(row.text, f"{row.grade:.6f}") for row in load_humicroedit("funlines")]


def humicroedit_texts() -> list[str]:
    """Every text that a simulation might train or score on, where the set has been fetched."""
    splits = ("train", "dev", "test") if is_present("humicroedit") else ()
    return [row.text for split in splits for row in load_humicroedit(split)]


def without_overlap(examples: Sequence[Example], excluded: Iterable[str]) -> list[Example]:
    """Drop each example that has the words of an excluded text, or is another edit of the same text."""
    taken = {key for text in excluded for key in _keys(text)}
    return [example for example in examples if taken.isdisjoint(_keys(example.text))]


def _keys(text: str) -> list[str]:
    """A text's words before its edit, and after it if it has one."""
    edit = find_edit(text)
    forms = [edit.text[: edit.start] + edit.old + edit.text[edit.end :], edit.text] if edit else [text]
    return [plain_words(form) or form.strip() for form in forms]


def make_training_set(examples: Sequence[Example]) -> TrainingSet:
    """Repeats of a text, and its edits, are held out together. The order of the examples has no effect."""
    examples = sorted(examples, key=lambda example: (example.text, example.label))
    places = np.array([place_of(_keys(example.text)[0]) for example in examples])
    distinct = np.unique(places)
    if len(distinct) < MIN_TEXTS:
        raise EdgewitError(
            f"A warm start needs at least {MIN_TEXTS} different texts that are not excluded, "
            f"and has {len(distinct)}. Give it more."
        )
    held_out = places < distinct[int(np.clip(_HELD_SHARE * len(distinct), _LEAST_HELD, _MOST_HELD))]
    labels = [example.label for example in examples]
    grades = _grades(labels)
    names, numbers, counts = np.unique(
        labels if grades is None else grades, return_inverse=True, return_counts=True
    )
    if len(names) < 2:
        raise EdgewitError(f"Every warm-start text has the label {labels[0]!r}. Give texts of two or more.")
    if grades is not None:
        targets, weights = ((grades - grades.mean()) / grades.std())[:, None], np.ones(len(labels))
    elif len(names) > MAX_LABELS:
        raise EdgewitError(
            f"The warm-start text has {len(names):,} labels, and the limit is {MAX_LABELS}. "
            "Check --label-column, and that grades are all numbers."
        )
    else:
        targets, weights = np.eye(len(names))[numbers], (len(labels) / len(names) / counts)[numbers]
    texts = [example.text for example in examples]
    return TrainingSet(texts, targets.astype(np.float32), weights.astype(np.float32), held_out)


def _grades(labels: Sequence[str]) -> np.ndarray | None:
    """Numbers are grades when one has a fraction. Whole ones alone often stand for unordered classes."""
    grades = np.array([_number(label) for label in labels])
    known = np.isfinite(grades)
    if known.mean() <= 0.5 or not (grades[known] % 1).any():
        return None
    if not known.all():
        raise EdgewitError(
            f"The warm start's labels are grades, but {labels[int(known.argmin())]!r} is not a number. "
            "Correct it or remove its row."
        )
    return grades


def _number(label: str) -> float:
    try:
        return float(unicodedata.normalize("NFKC", label).replace(",", "."))
    except ValueError:
        return math.nan
