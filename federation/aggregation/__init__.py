"""Aggregation: how a round's contributions become its total."""

from ...protocol.settings import Settings
from .plain import Aggregation
from .private import PrivateAggregation
from .robust import RobustAggregation
from .secure import SecureAggregation


def aggregation_for(settings: Settings) -> Aggregation:
    if settings.secure_aggregation:
        return SecureAggregation(settings)
    if settings.dp_noise:
        return PrivateAggregation(settings)
    return Aggregation(settings) if settings.aggregator == "mean" else RobustAggregation(settings)
