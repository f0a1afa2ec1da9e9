"""The queries of a run with `text_privacy`. In each, every text's part is bounded, charged and noised."""

from ..interface import Query
from .count import Counting
from .survey import BoundedSurvey
from .training import BoundedTraining
from .validation import BoundedValidation

BOUNDED: dict[str, Query] = {
    each.kind: each for each in (Counting(), BoundedSurvey(), BoundedValidation(), BoundedTraining())
}
