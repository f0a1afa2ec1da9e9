"""The bundled sample: short texts and their funniness, model-written and model-labelled.

It lets a fresh install scale features and run the demo. It is no benchmark: no person graded it.
"""

import csv
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path


@dataclass(frozen=True)
class SampleText:
    text: str
    kind: str
    """One of plain, dry, irony, whimsy, absurd and pun."""
    grade: Decimal
    """From 0 (not funny) to 3 (funny), as in Humicroedit."""


def load_sample() -> list[SampleText]:
    """Every text of the sample, in a fixed order in which the kinds are mixed."""
    with Path(__file__).with_name("sample.csv").open(encoding="utf-8", newline="") as file:
        return [SampleText(row["text"], row["kind"], Decimal(row["grade"])) for row in csv.DictReader(file)]
