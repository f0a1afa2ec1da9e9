"""Drawing devices, in an order that follows from the seed, the round and each name."""

import math

import numpy as np

from ...protocol.seeds import stable_hash
from ...protocol.settings import Settings
from ..ledger import Candidates


def draw_cohort(
    candidates: Candidates, settings: Settings, round: int, first: Candidates | None = None
) -> tuple[list[str], int]:
    """Whom to invite, and how many of their updates end the round at once. `first` go before the rest."""
    ready = len(candidates.names)
    wanted = min(settings.cohort_size or ready, ready)
    invited = math.ceil(wanted * (1 + settings.over_selection) - 1e-9)
    drawn = first_drawn(first, invited, settings.seed, round) if first else []
    drawn += first_drawn(candidates, invited, settings.seed, round)
    return list(dict.fromkeys(drawn))[:invited], wanted


def first_drawn(candidates: Candidates, count: int, seed: int, round: int) -> list[str]:
    """Who else is there never reorders two devices."""
    mixed = candidates.keys ^ np.uint64(stable_hash("cohort", seed, round))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's finaliser
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    first = np.argpartition(mixed, count)[:count] if count < len(mixed) else np.arange(len(mixed))
    return candidates.at(first[np.argsort(mixed[first])])
