"""Where a run stands and why, for the status command and the dashboard."""

import time
from typing import Any, Literal

import msgspec

from ...federation.aggregation import aggregation_for
from ...federation.aggregation.plain import Spend
from ...federation.resting import rest_in_words, what_wakes
from ...federation.run import Phase, Run
from ...federation.schedules.buffered import tally_of
from ...federation.schedules.synchronous import least_charged, quorum
from ...federation.secure.retries import named
from ...federation.tuning.choosing import chosen, is_automatic
from ...protocol.messages import LEAST_FLOOR
from ...protocol.settings import Settings
from ..runner import StoreLedger
from ..store import Store
from ..store.devices import DeviceStatus
from .health import cautions
from .plan import Plan, last_round, plan_of
from .served import Served, served_head
from .simulation import Simulation, explain, simulation_of
from .views import find_devices

RunPhase = Literal[
    "waiting", "surveying", "training", "evaluating", "resting", "paused", "stopped", "done", "simulating"
]
WakeCause = Literal["examples", "join", "operator", "clock"]

_PHASES: dict[str, RunPhase] = {"survey": "surveying", "train": "training", "evaluate": "evaluating"}
_GATHERED = {"keys": "keys", "shares": "sealed shares", "unmask": "last shares"}
_NOT_READY = {
    "preparing": "encoding",
    "no_examples": "without examples",
    "sitting_out": "sitting out",
    "enrolled": "enrolled but not running",
    "away": "away",
}


class RunStatus(msgspec.Struct, frozen=True, kw_only=True):
    """`round` is the last one closed, and `last_round` is 0 in a run that has none.

    `chosen` has those of the `settings` that the run has chosen for itself. `open_round` is the one that
    devices are training for. `devices_needed` more must join before a round can start. `wakes_on` is empty
    unless the run is resting.
    """

    phase: RunPhase
    why: str
    round: int
    last_round: int
    done: bool
    simulated: bool
    head_sha256: str
    best_sha256: str | None
    served_sha256: str
    labels: tuple[str, ...]
    device_counts: dict[str, int]
    settings: Settings
    privacy: Spend | None
    chosen: dict[str, Any]
    resting: bool
    wakes_on: list[WakeCause]
    served: Served
    plan: Plan
    open_round: int | None
    devices_needed: int
    simulation: Simulation | None


def run_status(store: Store) -> RunStatus:
    now = time.time()
    with store.snapshot():
        run = store.run()
        counts = store.roster.count_by_state(now)
        phase, why = _explain(store, run, counts, now)
        if run.sums.retry and not run.done:
            why += f" {run.sums.retry.reason} It is tried again with fresh secrets."
        why += _wasted_round(store, run) + _unable_devices(store, counts, now)
        why += _untrained_devices(store, run)
        why = " ".join([*cautions(store), why])
        wakes_on = _wake_causes(store, run, now)
        served, simulation = served_head(store, run), simulation_of(store) if run.simulated else None
    if simulation:
        why = f"{why} {explain(store, run, simulation)}".strip()
    enrolled = sum(count for state, count in counts.items() if state not in ("revoked", "left"))
    missing = aggregation_for(run.settings).least_ready() - enrolled
    return RunStatus(
        phase=phase,
        why=why,
        round=run.round,
        last_round=last_round(run),
        done=run.done,
        simulated=run.simulated,
        head_sha256=run.head,
        best_sha256=run.rival,
        served_sha256=run.served,
        labels=run.labels,
        device_counts=counts,
        settings=run.settings,
        chosen=chosen(run.settings, run.tuning),
        privacy=run.spend,
        resting=run.resting,
        wakes_on=wakes_on,
        served=served,
        plan=plan_of(run),
        open_round=run.phase.round if run.phase and run.phase.purpose == "train" else None,
        devices_needed=0 if run.done or run.simulated else max(0, missing),
        simulation=simulation,
    )


def all_devices(store: Store) -> list[DeviceStatus]:
    return store.devices.statuses(time.time())


def _wake_causes(store: Store, run: Run, now: float) -> list[WakeCause]:
    if not run.resting:
        return []
    if run.settings.dp_noise:
        return ["operator", "clock"]
    causes: list[WakeCause] = ["examples", "join", "operator"]
    return [*causes, "clock"] if store.roster.attendance(run, now).silent else causes


def _wasted_round(store: Store, run: Run) -> str:
    """A warning if the last round had updates, and could use too few of them."""
    for last in store.rounds(run.round, run.round):
        if last.refused and last.accepted < max(1, aggregation_for(run.settings).least_updates()):
            refused = "Too many updates in round {} were" if last.accepted else "Every update in round {} was"
            reason = store.tasks.a_refusal(run.round) or _last_note(store, run)
            return f" {refused.format(run.round)} refused, so it learned nothing. {reason}".rstrip()
    return ""


def _last_note(store: Store, run: Run) -> str:
    return next((event.text for event in store.events.latest(1, ("sum",)) if event.round == run.round), "")


def _unable_devices(store: Store, counts: dict[str, int], now: float) -> str:
    if "unable" not in counts:
        return ""
    unable = find_devices(store, "", "unable", "name", 1, now)
    first, others = unable.items[0], f", with {unable.total - 1:,} more" if unable.total > 1 else ""
    return f" The device {first.name} is left out{others}. {first.reason}"


def _untrained_devices(store: Store, run: Run) -> str:
    names = store.roster.untrained() if run.done else []
    if not names:
        return ""
    others = f" and of {len(names) - 1:,} more" if len(names) > 1 else ""
    return f" The examples of the device {names[0]}{others} have trained nothing."


def _progress(store: Store, run: Run, phase: Phase, now: float) -> tuple[RunPhase, str]:
    tally, left_s, needed = store.tasks.tally(phase), max(0.0, phase.deadline_at - now), quorum(phase)
    if phase.sum:
        return _PHASES[phase.purpose], (
            f"{named(phase)} has {_GATHERED.get(phase.kind, 'masked inputs')} from {tally.accepted} of "
            f"{_counted(phase.wanted, 'device')}. It needs {phase.sum.least}, and waits up to {left_s:.0f} s."
        )
    noun = {"survey": "answer", "train": "update", "evaluate": "validation"}[phase.kind]
    has = f"has {tally.accepted} of {_counted(phase.wanted, noun)}"
    if phase.kind == "survey":
        return "surveying", f"The survey {has}, and waits up to {left_s:.0f} s."
    if phase.kind == "evaluate":
        return "evaluating", f"Round {phase.round} {has}, and waits up to {left_s:.0f} s more."
    away = store.tasks.count_awaited_but_away(phase, now)
    if not needed:
        ending = f"It closes within {left_s:.0f} s, however many arrive."
    elif tally.accepted + tally.refused >= needed:
        ending = f"It has its quorum, and closes within {left_s:.0f} s."
    elif tally.pending and store.roster.ready(run, now, beside=phase).names:
        ending = f"It needs {needed} for a quorum, or it asks other devices in {left_s:.0f} s."
    elif tally.pending > away and not phase.waited_s:
        ending = f"It needs {needed} for a quorum, and waits for the {tally.pending} that it has asked."
    else:
        ending = f"It needs {needed} for a quorum, and no other device is ready to be asked."
        if 1 < needed == aggregation_for(phase.settings).least_updates():
            ending += " To go on with fewer, lower min_devices with `edgewit coordinator set`."
    gone = f" Of those asked, {away:,} {'is' if away == 1 else 'are'} away." if away else ""
    return "training", f"Round {phase.round} {has}.{gone} {ending}"


def _buffering(store: Store, phase: Phase, now: float) -> tuple[RunPhase, str]:
    assert phase.buffer
    turns, least = store.tasks.turns(phase), aggregation_for(phase.settings).least_updates()
    tally, left_s = tally_of(turns), phase.deadline_at - now
    subject, noun = {
        "survey": ("The survey", "answer"),
        "train": (f"Round {phase.round}'s buffer", "update"),
        "evaluate": (f"Round {phase.round}'s head", "validation"),
    }[phase.kind]
    told = f"{subject} has {tally.accepted} of {_counted(phase.wanted, noun)}, each from a different device."
    if stale := sum(turn.status == "accepted" and turn.staleness > 0 for turn in turns):
        told += f" Of those, {stale:,} came from an older head."
    told += (
        f" Devices are asked as they appear, and {tally.pending:,} {'has' if tally.pending == 1 else 'have'}"
    )
    told += " yet to answer."
    if left_s > 0 and phase.kind == "train" and phase.buffer.turn_from < phase.round:
        told += f" Those that trained in round {phase.buffer.turn_from} or later wait for others' turns."
    if left_s > 0 and least < phase.wanted:
        told += f" In {left_s:,.0f} s it makes do with {least} (patience_s)."
    elif tally.accepted < least:
        told += f" It waits for {least} however long that takes (min_updates, or else min_devices)."
    return _PHASES[phase.kind], told


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _at_rest(store: Store, run: Run, now: float) -> str:
    told = f"The run is resting after round {run.round}. {what_wakes(run)}"
    here, ready = store.roster.attendance(run, now), store.roster.count_ready(run, now)
    if run.settings.dp_noise:
        return told
    if here.silent:
        told += f" An older agent cannot report news, so it also wakes after {rest_in_words(run)}."
    needed = aggregation_for(run.settings).least_ready()
    if ready < needed and run.settings.schedule != "buffered":
        return f"{told} That needs {needed} devices to be ready ({_rule(run, needed)}), not {ready}."
    return f"{told} A device has news, so it is about to." if here.with_news else told


def _rule(run: Run, needed: int) -> str:
    """The setting that asks for so many ready devices."""
    if needed == run.settings.min_devices:
        return "min_devices"
    return (
        "secure_aggregation"
        if run.settings.secure_aggregation and needed == LEAST_FLOOR
        else "dp_ready_share"
    )


def _explain(store: Store, run: Run, counts: dict[str, int], now: float) -> tuple[RunPhase, str]:
    if run.stopped:
        return "stopped", f"The operator stopped the run after round {run.round}."
    if run.done and run.exhausted:
        return (
            "done",
            f"The run ended after round {run.round}, since another would exceed its privacy budget.",
        )
    if run.done:
        paused = " It is also paused, so any more would wait until it is resumed." if run.paused else ""
        if (
            run.tuning
            and run.tuning.last_round
            and is_automatic(run.settings, "rounds")
            and run.extra_rounds == run.first_round
        ):
            return (
                "done",
                f"The run ended after round {run.round}, since more rounds had stopped helping.{paused}",
            )
        rounds = "The one round is" if run.round == 1 else f"All {run.round:,} rounds are"
        return "done", f"{rounds} done.{paused}"
    if run.simulated:
        return "simulating", ""
    if run.failure:
        return "paused", f"{run.failure} So the run paused itself. Mend that, serve again, and resume it."
    if run.paused:
        return "paused", "The operator paused the run. No tasks go out until it is resumed."
    if run.resting:
        return "resting", _at_rest(store, run, now)
    if run.phase:
        return (
            _buffering(store, run.phase, now) if run.phase.buffer else _progress(store, run, run.phase, now)
        )
    ready, needed = store.roster.count_ready(run, now), aggregation_for(run.settings).least_ready()
    rule = _rule(run, needed)
    others = ", ".join(f"{counts[state]} {words}" for state, words in _NOT_READY.items() if state in counts)
    detail = f" Not ready: {others}." if others else ""
    if not counts:
        return "waiting", f"No device has joined yet. A round needs {needed} ({rule})."
    if run.settings.schedule == "buffered":
        return "waiting", f"Round {run.round + 1} starts as soon as a device is ready.{detail}"
    if ready < needed:
        return (
            "waiting",
            f"A round needs {_counted(needed, 'ready device')} ({rule}), and has {ready}.{detail}",
        )
    if run.sums.noisy and len(least_charged(run, StoreLedger(store, run, now), 0)) < LEAST_FLOOR:
        return "waiting", f"Too few of the ready devices have any privacy budget left.{detail}"
    if run.sums.retry:
        return "waiting", f"The run pauses before it tries again.{detail}"
    return "waiting", f"Round {run.round + 1} starts once the devices that are on their way are in.{detail}"
