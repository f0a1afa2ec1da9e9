"""The humour task of FedHumor (Guo et al.): graded headlines, and each user's labels for them."""

import csv
import re
from dataclasses import dataclass
from decimal import Decimal

from ..errors import InputError
from ..text import listed, quoted, tidy_text
from .downloads import path_of

HUMOR_LABELS = ("not_funny", "funny")

_SPLITS = {"train": "train.csv", "dev": "dev.csv", "test": "test.csv", "funlines": "train_funlines.csv"}
_REPLACED = re.compile(r"<([^<>/]*)/>")


@dataclass(frozen=True)
class Graded:
    text: str
    grade: Decimal
    """The judges' mean, from 0 (not funny) to 3 (funny)."""


def load_humicroedit(split: str) -> list[Graded]:
    """One split's headlines, each with its edit inline: `Senate passes <budget/sandwich>`."""
    if split not in _SPLITS:
        raise InputError(f"Humicroedit has no split {quoted(split)}. Use one of: {listed(list(_SPLITS))}.")
    with path_of("humicroedit", _SPLITS[split]).open(encoding="utf-8", newline="") as file:
        return [
            Graded(with_edit(row["original"], row["edit"]), Decimal(row["meanGrade"]))
            for row in csv.DictReader(file)
        ]


def implicit_label(grade: Decimal | float, alpha: Decimal | float) -> str:
    """Funny when the grade reaches the user's threshold (FedHumor 6.2).

    Both are rounded to nine decimal places, so that an alpha computed as `0.1 * 3` still means 0.3.
    """
    return HUMOR_LABELS[Decimal(f"{grade:.9f}") >= Decimal(f"{alpha:.9f}")]


def with_edit(original: str, edit: str) -> str:
    """Join the published columns. Raises ValueError unless `original` has exactly one `<word/>`."""
    before, replaced, after = _REPLACED.split(original)
    return tidy_text(f"{before}<{replaced.strip()}/{edit.strip()}>{after}")
