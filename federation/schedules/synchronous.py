"""Synchronous rounds (Bonawitz et al. 2019): a cohort is drawn, and has until a deadline to answer."""

import math

import numpy as np
from msgspec.structs import replace

from ...protocol.seeds import stable_hash
from ...protocol.settings import Settings
from ..aggregation import aggregation_for
from ..aggregation.secure import SecureAggregation
from ..ledger import Arrivals, Candidates, Ledger, Step, Tally
from ..run import Phase, Run

GATHER_S = 3.0
"""How long the first round waits for enrolled devices that have not checked in."""

QUORUM_PATIENCE = 10
"""After this many deadlines, min_devices answers are a quorum, since the rest may have left for good."""


def draw_cohort(
    candidates: Candidates, settings: Settings, round: int, first: Candidates | None = None
) -> tuple[list[str], int]:
    """Whom to invite, and how many of their updates end the round at once. `first` go before the rest."""
    ready = len(candidates.names)
    sampled = aggregation_for(settings).sample(ready)
    if sampled is not None:
        return candidates.at(sampled), len(sampled)
    wanted = min(settings.cohort_size or ready, ready)
    invited = math.ceil(wanted * (1 + settings.over_selection) - 1e-9)
    drawn = first_drawn(first, invited, settings.seed, round) if first else []
    drawn += first_drawn(candidates, invited, settings.seed, round)
    return list(dict.fromkeys(drawn))[:invited], wanted


def willing(candidates: Candidates, run: Run, ledger: Ledger) -> Candidates:
    """Less those who declined the sum that is being tried again, if it can do without them."""
    declined = set(run.sums.retry.declined if run.sums.retry else ())
    return candidates.without(declined) if declined and can_spare(declined, run, ledger) else candidates


def can_spare(devices: set[str], run: Run, ledger: Ledger) -> bool:
    return len(ledger.candidates().without(devices).names) >= aggregation_for(run.settings).least_updates()


def least_charged(run: Run, ledger: Ledger, round: int) -> list[str]:
    """The cohort of a noisy sum: those who have been in the fewest, so that all budgets last alike."""
    candidates, charges = willing(ledger.candidates(), run, ledger), ledger.noisy_sums()
    settings = run.settings
    most, drawn = (
        SecureAggregation(settings).most_sums(),
        first_drawn(candidates, len(candidates.names), settings.seed, round),
    )
    able = sorted(
        (name for name in drawn if charges.get(name, 0) < most), key=lambda name: charges.get(name, 0)
    )
    return able[: settings.cohort_size or None]


def first_drawn(candidates: Candidates, count: int, seed: int, round: int) -> list[str]:
    """The order follows from the seed, the round and each name. Who else is there never reorders two."""
    mixed = candidates.keys ^ np.uint64(stable_hash("cohort", seed, round))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's finaliser
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    first = np.argpartition(mixed, count)[:count] if count < len(mixed) else np.arange(len(mixed))
    return candidates.at(first[np.argsort(mixed[first])])


def gathering_s(settings: Settings, ready: int, arrivals: Arrivals) -> float:
    """How long a first round waits. A short run could end before a device that is encoding has a turn."""
    patience_s = settings.deadline_s if arrivals.preparing else GATHER_S if arrivals.unheard else 0
    return min(patience_s, GATHER_S) if 0 < settings.cohort_size <= ready else patience_s


def quorum(phase: Phase) -> int:
    """The answers that let a phase end at its deadline."""
    if phase.kind != "train" or phase.sum:  # a sum that has too few is dropped, and not held open
        return 0
    settings = phase.settings
    share = math.ceil(phase.wanted * settings.quorum - 1e-9)
    if phase.waited_s / settings.deadline_s > QUORUM_PATIENCE - 1.001:  # this is the last of them
        share = min(share, settings.min_devices)
    return max(share, aggregation_for(settings).least_updates())


def is_over(phase: Phase, tally: Tally, now: float) -> bool:
    has_quorum = tally.accepted + tally.refused >= quorum(phase)  # a refused device has had its say
    return tally.accepted >= phase.wanted or (has_quorum and (not tally.pending or now >= phase.deadline_at))


def ask_more(run: Run, phase: Phase, tally: Tally, ledger: Ledger, now: float) -> Step | None:
    """With no quorum by the deadline, or from all who were asked: keep what has come, and ask others."""
    if tally.pending and now < phase.deadline_at:
        return None
    spare = ledger.candidates(beside=phase)
    if not spare.names and now < phase.deadline_at:
        return None
    more = first_drawn(spare, phase.wanted - tally.accepted, phase.settings.seed, phase.round)
    used_s = phase.settings.deadline_s - max(phase.deadline_at - now, 0)
    phase = replace(phase, invited=phase.invited + len(more), waited_s=phase.waited_s + used_s)
    return Step(restarted(replace(run, phase=phase), now), invited=more)


def restarted(run: Run, now: float) -> Run:
    """The run with a whole deadline from now, as after a spell in which no device could answer."""
    phase = run.phase and replace(run.phase, deadline_at=now + run.phase.span_s)
    return replace(run, phase=phase, gathering_since=None)


def postponed(run: Run, lost_s: float) -> Run:
    """The run as if its clock had stood still for so long."""
    phase = run.phase and replace(run.phase, deadline_at=run.phase.deadline_at + lost_s)
    return replace(run, phase=phase, gathering_since=run.gathering_since and run.gathering_since + lost_s)
