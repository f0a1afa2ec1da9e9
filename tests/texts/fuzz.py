"""Damage each reader's sample at random. The outcome must be examples or a clear error.

Usage: python -m tests.texts.fuzz SECONDS [SEED]
"""

import json
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path
from random import Random

from edgewit.texts.emoji import EMOJI_LABELS
from edgewit.texts.errors import InputError, InputWarning
from edgewit.texts.reading.examples import Columns, read_examples, tidy_text
from tests.texts.writers import CHATS, INPUTS, LABELLED, mailbox_of, ods

_ROWS = [('A "naïve" café, really', "later"), ("Call me", "urgent")]
_MESSAGES = [("Sam", "Tea ☕\nat: six"), ("Robin 🌸", "<Media omitted>"), ("Robin 🌸", "Dog 🐶")]
_WRITTEN = {
    **{name: write(_ROWS) for name, write in LABELLED.items()},
    **{name: write(_MESSAGES) for name, write in CHATS.items()},
    "no header": (INPUTS / "headerless_sms.txt").read_bytes(),
    "spill": "label,text,,\nlater,a,,\nurgent,Call me, now,\n",
    "nested": json.dumps(
        [{"fields": {"text": text}, "responses": {"label": [{"value": label}]}} for text, label in _ROWS]
    ),
    "mailbox": mailbox_of(_ROWS),
    "ods": ods([("text", "label"), *_ROWS]),
    "folder": "A naïve café",
}
SAMPLES = {name: data.encode() if isinstance(data, str) else data for name, data in _WRITTEN.items()}
_PIECES = [
    piece.encode() for piece in [*'"\n\t,:[]{}<>#\x00\u200e\u200b', " - ", "__label__", "null", "\\ud800"]
]
_VALUES = [None, True, 1, 1.5, "", " ", "reject", [], {}, [[]], [{}], [None], {"choices": 1}, {"text": []}]


def damaged(data, random):
    if data[:1] in b"[{" and random.random() < 0.5:
        try:
            return "\n".join(json.dumps(_retyped(json.loads(v), random)) for v in data.splitlines()).encode()
        except ValueError:
            pass
    for _ in range(random.randint(1, 4)):
        at, other = (random.randrange(len(data) + 1) for _ in range(2))
        piece = random.choice([random.randbytes(1), random.choice(_PIECES), data[other : other + 30], b""])
        data = data[:at] + piece + data[at + random.choice([0, len(piece), len(piece), 20]) :]
    return data


def _retyped(value, random):
    if random.random() < 0.06:
        return random.choice(_VALUES)
    if isinstance(value, dict):
        return {key: _retyped(inner, random) for key, inner in value.items() if random.random() > 0.04}
    return [_retyped(inner, random) for inner in value] if isinstance(value, list) else value


def read_or_refuse(reader, data, folder):
    """Whether it was read."""
    file = folder / "labels/later/file.txt"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    path = folder / "labels" if reader == "folder" else file
    columns = Columns("2", "1", header=False) if reader == "no header" else Columns()
    labels = EMOJI_LABELS if reader in CHATS else ("later", "urgent")
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        try:
            examples = read_examples(path, labels, columns)
        except InputError as error:
            assert str(error).startswith(f"{path}: ") and len(str(error)) < 2000
            return False
    assert all(tidy_text(example.text) and example.label in labels for example in examples)
    return True


def main(seconds, seed=0):
    random, outcomes, end = Random(seed), Counter(), time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < end:
            for reader, sample in SAMPLES.items():
                data = damaged(sample, random)
                try:
                    outcomes["read" if read_or_refuse(reader, data, Path(folder)) else "refused"] += 1
                except Exception as error:
                    outcomes["crashed"] += 1
                    print(reader, repr(error), data)
    print(dict(outcomes))
    return bool(outcomes["crashed"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
