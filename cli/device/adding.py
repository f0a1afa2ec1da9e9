"""What `edgewit device add` takes from a file."""

from collections.abc import Sequence
from pathlib import Path

from ...protocol.errors import EdgewitError
from ...texts.emoji import EMOJI_LABELS, label_by_emoji
from ...texts.reading.examples import Columns, Example, has_labels, read_examples, read_texts


def examples_to_add(
    file: Path, labels: Sequence[str], columns: Columns, from_emoji: bool
) -> tuple[list[Example], int]:
    """The examples, and how many raw messages gave none."""
    # A pipe can be read only once, so it is never inspected.
    may_be_raw = set(labels) == set(EMOJI_LABELS) and not columns.label and file.is_file()
    if not (from_emoji or (may_be_raw and not has_labels(file, columns))):
        return read_examples(file, labels, columns), 0
    if not set(EMOJI_LABELS) <= set(labels):
        raise EdgewitError(
            "This run's labels are not the emoji categories. "
            "Leave out --from-emoji, or join a run that was made with --labels emoji."
        )
    labelled = [label_by_emoji(message) for message in read_texts(file, columns)]
    return [example for examples in labelled for example in examples], labelled.count([])
