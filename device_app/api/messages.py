"""What apps send to a device, and the answers that `Device` has no record for."""

from typing import Annotated

import msgspec
from msgspec import Meta

from ...models.head import MAX_LABELS
from ...texts.text import MAX_TEXT_CHARS
from ..store.listing import Example

MAX_BODY_BYTES = 4 * 1024 * 1024
MAX_TEXTS = 1000
"""The most texts or examples in one request or answer, so that no request keeps a thread for long."""

_Text = Annotated[str, Meta(description=f"Not blank, and up to {MAX_TEXT_CHARS:,} characters.")]
_Label = Annotated[str, Meta(description="One of the device's labels, in any letter case.")]
_Precision = Annotated[float, Meta(gt=0, lt=1)]
_SOME_TEXTS = Meta(description=f"Up to {MAX_TEXTS:,}.", extra_json_schema={"maxItems": MAX_TEXTS})


class _AppRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A query string or a body."""


class Text(_AppRequest, frozen=True):
    text: _Text


class Question(Text, frozen=True):
    """With a `precision` such as 0.95, predictions that are not `unsure` are that often right."""

    precision: _Precision | None = None


class EvaluationQuery(_AppRequest, frozen=True):
    precision: Annotated[float, Meta(ge=0, lt=1, description="With 0, none is asked for.")] = 0


class LabelledText(_AppRequest, frozen=True):
    """With `multi_label`, a list gives all of the text's tags, and may be empty."""

    text: _Text
    label: _Label | Annotated[list[_Label], Meta(max_length=MAX_LABELS)]


class Feedback(LabelledText, frozen=True):
    """With `multi_label`, one tag is added, or is rejected unless it `applies`. The text's others stay."""

    applies: bool = True


class Ranking(_AppRequest, frozen=True):
    """With no label, the texts are ranked by the run's last."""

    texts: Annotated[list[_Text], _SOME_TEXTS]
    label: _Label | None = None


class NewExamples(_AppRequest, frozen=True):
    """With `merge`, a text keeps the labels that it was added with before."""

    examples: Annotated[list[LabelledText], _SOME_TEXTS]
    merge: bool = False


class NewLabel(_AppRequest, frozen=True):
    label: Annotated[str, Meta(description="From 1 to 64 printable characters.")]


class ExampleQuery(_AppRequest, frozen=True):
    search: Annotated[str, Meta(description="A part of the text, in any letter case.")] = ""
    label: _Label | None = None
    limit: Annotated[int, Meta(ge=0, le=MAX_TEXTS)] = 100
    offset: Annotated[int, Meta(ge=0, le=10**12)] = 0


class Labels(msgspec.Struct, frozen=True):
    labels: tuple[str, ...]
    multi_label: bool


class ExamplePage(msgspec.Struct, frozen=True):
    """`total` counts all that match, whatever the limit and the offset."""

    examples: list[Example]
    total: int


class AddedExamples(msgspec.Struct, frozen=True):
    """`warnings` has a sentence for each way in which they would make a useless model.

    `changed` counts the texts whose earlier label was replaced.
    """

    added: int
    skipped: int
    changed: int
    warnings: list[str]


class Erased(msgspec.Struct, frozen=True):
    """How many labels the text had."""

    erased: int
