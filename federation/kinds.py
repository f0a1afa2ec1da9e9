"""Finding the query, the aggregation and the schedule that are in use. Nothing else asks which they are.

All three build on a run's state, which looks them up here, so each is imported on first use.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..protocol.errors import EdgewitError
from ..protocol.settings import Settings

if TYPE_CHECKING:
    from .aggregation.plain import Aggregation
    from .queries.interface import Query
    from .schedules.interface import Schedule


def queries_for(settings: Settings) -> Mapping[str, "Query"]:
    """Under `text_privacy` there are only the queries that keep to it."""
    from .queries import QUERIES, bounded

    return bounded.BOUNDED if settings.text_mu else QUERIES


def query_for(kind: str, settings: Settings) -> "Query":
    if query := queries_for(settings).get(kind):
        return query
    raise EdgewitError(f"There is no kind of task named {kind!r}.")


def aggregation_for(settings: Settings) -> "Aggregation":
    if settings.secure_aggregation:
        from .aggregation.masked import MaskedAggregation as Kind
    elif settings.dp_noise:
        from .aggregation.private import PrivateAggregation as Kind
    elif settings.aggregator != "mean":
        from .aggregation.robust import RobustAggregation as Kind
    elif (
        settings.text_mu
        and settings.codec == "float32"
        and settings.clip_norm
        and settings.cohort_size not in (1, 2)
    ):
        from .aggregation.preferred import PreferablyMasked as Kind
    else:
        from .aggregation.plain import Aggregation as Kind
    return Kind(settings)


def schedule_for(settings: Settings, name: str | None = None) -> "Schedule":
    name = name or settings.schedule
    if name == "buffered":
        from .schedules.buffered import Buffered as Kind
    elif name == "automatic":
        from .schedules.automatic import Automatic as Kind
    else:
        from .schedules.synchronous import Synchronous as Kind
    return Kind(settings)
