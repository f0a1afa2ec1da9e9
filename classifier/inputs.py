"""Checking the texts and labels that a `Classifier` is given, in the forms that scikit-learn's users have."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np

from ..models.head import MAX_LABELS
from ..protocol.errors import EdgewitError
from ..texts.errors import InputError
from ..texts.text import listed, quoted, tidy_text

Label = str | int | bool
Form = Literal["one", "lists", "matrix"]
"""One label a text, a list of labels for each, or a matrix of zeros and ones with a column for each label."""

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


class BadInput(EdgewitError, ValueError):
    """scikit-learn and its users expect a `ValueError`."""


class Given(NamedTuple):
    """Each text's labels, the `form` that they came in, and a matrix's `columns`."""

    form: Form
    by_text: list[list[Label]]
    columns: list[Label] | None = None


def checked_texts(texts: Any) -> list[str]:
    """A blank text is kept, since a table's column often has some."""
    checked = []
    for number, text in enumerate(_rows(texts, "texts"), 1):
        text = text[0] if isinstance(text, list) and len(text) == 1 else text
        if isinstance(text, _COLLECTIONS):
            raise BadInput(f"Text {number} has {len(text)} parts. Give one string for each example.")
        try:
            checked.append(tidy_text(text) if not isinstance(text, str) or text.strip() else "")
        except InputError as error:
            raise BadInput(f"Text {number}: {error}") from None
    return checked


def checked_labels(labels: Any, count: int, multi_label: bool | None, names: Sequence[Label] | None) -> Given:
    """For so many texts. The `names` are the estimator's, and are those of a matrix's columns."""
    if labels is None:
        raise BadInput("The texts have no labels. Give one for each, as in fit(texts, labels).")
    rows = _rows(labels, "labels")
    if len(rows) != count:
        raise BadInput(f"There are {count:,} texts and {len(rows):,} labels. Give one entry for each text.")
    if getattr(labels, "shape", ())[1:] == (1,) and not multi_label:
        rows = [row[0] for row in rows]
    several = next((number for number, row in enumerate(rows, 1) if isinstance(row, _COLLECTIONS)), None)
    if several and multi_label is False:
        raise BadInput(
            f"Text {several} has a list of labels, and this classifier gives one label a text. "
            "Give it one, or make a classifier with multi_label=True."
        )
    by_text = [
        [checked_label(each, f"Text {number}") for each in (row if isinstance(row, _COLLECTIONS) else [row])]
        for number, row in enumerate(rows, 1)
    ]
    if not several or not _is_matrix(by_text):
        return Given("lists" if several or multi_label else "one", by_text)
    columns = list(names or range(len(by_text[0])))
    if len(columns) != len(by_text[0]):
        raise BadInput(f"The matrix has {len(by_text[0])} columns, and there are {len(columns)} labels.")
    return Given("matrix", [list(compress(columns, row)) for row in by_text], columns)


def checked_label(label: Any, where: str) -> Label:
    label = label.item() if isinstance(label, np.generic) else label
    label = int(label) if isinstance(label, float) and label.is_integer() else label
    if not isinstance(label, str | int) or not str(label).strip():
        raise BadInput(f"{where} has the label {label!r}. A label is a name or a whole number.")
    return label


def meanings_of(labels: Any) -> dict[Label, str]:
    """What the estimator's `labels` say that each means. A list's are their own names."""
    if isinstance(labels, Mapping):
        return {checked_label(label, "`labels`"): str(meaning) for label, meaning in labels.items()}
    names = [] if labels is None else [checked_label(each, "`labels`") for each in _rows(labels, "labels")]
    return {name: str(name) for name in names}


def classes_of(given: Given, known: Sequence[Label], named: Sequence[Label]) -> list[Label]:
    """All labels, sorted unless they are a matrix's columns. If some are `named`, there may be no others."""
    found = {label for labels in given.by_text for label in labels}
    if named and (others := found - set(named)):
        raise BadInput(f"The label {quoted(min(others, key=str))} is unknown. Use one of: {listed(named)}.")
    if given.columns and known and given.columns != list(known):
        raise BadInput(f"The matrix has {len(given.columns)} columns, and the classifier has other labels.")
    classes = {*found, *known, *named}
    if len({isinstance(label, str) for label in classes}) > 1:
        raise BadInput("Some labels are names and some are numbers. Make them all one or the other.")
    if len(classes) > MAX_LABELS:
        raise BadInput(f"There are {len(classes):,} different labels, and the limit is {MAX_LABELS:,}.")
    return given.columns or sorted(classes)


def _rows(values: Any, what: str) -> list[Any]:
    """From a list, an array, a sparse matrix, or a table's columns."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise BadInput(f"The {what} must be a list, not one {type(values).__name__}. Put it in a list.")
    if hasattr(values, "toarray"):
        values = values.toarray()  # pyright: ignore[reportAttributeAccessIssue]
    return np.asarray(values).tolist() if hasattr(values, "shape") else list(values)


def _is_matrix(rows: Sequence[Sequence[Label]]) -> bool:
    return (
        len(set(map(len, rows))) == 1
        and bool(rows[0])
        and all(each in (0, 1) for row in rows for each in row)
    )
