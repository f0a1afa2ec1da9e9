"""Queries: all that a coordinator learns from devices' examples is the answer to one of these.

To add one, write a file like `survey.py` here and in the browser, and list it in both.
"""

from ..kinds import queries_for
from ..run import Run
from .interface import Query
from .survey import Survey
from .training import Training
from .validation import Validating

QUERIES: dict[str, Query] = {query.kind: query for query in (Survey(), Validating(), Training())}
"""A device that has several in hand answers them in this order, since its update may close the round."""


def due_query(run: Run, devices: int) -> Query:
    """What to ask first in the next round, when so many devices are there to be asked."""
    return next(query for query in queries_for(run.settings).values() if query.is_due(run, devices))
