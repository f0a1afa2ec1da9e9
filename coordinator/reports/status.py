"""Where a run stands and why, for the status command and the dashboard."""

import sqlite3
import time
from typing import Literal

import msgspec

from ...protocol.messages import Cost, Hardware, Metrics
from ...protocol.settings import Settings
from .. import stages
from ..privacy import Spend, spend
from ..rounds import quorum_of
from ..store import Run, Store

Phase = Literal["waiting", "training", "evaluating", "paused", "stopped", "done", "simulating"]

STATE_SQL = (
    "CASE WHEN revoked THEN 'revoked' WHEN state IN ('enrolled', 'simulated') OR gone_at > ? THEN state "
    "ELSE 'away' END"
)
"""A device's state as people see it. Its parameter is the time now."""

_NOT_READY = {
    "preparing": "encoding",
    "no_examples": "without examples",
    "sitting_out": "sitting out",
    "enrolled": "enrolled but not running",
    "away": "away",
}


class DeviceStatus(msgspec.Struct, frozen=True):
    """A device, with the latest of each thing that it has reported."""

    id: int
    name: str
    state: str
    reason: str
    seen_at: float | None
    accepted: int
    refused: int
    late: int
    examples: int | None
    hardware: Hardware | None
    cost: Cost | None
    metrics: Metrics | None

    @classmethod
    def of(cls, row: sqlite3.Row) -> "DeviceStatus":
        """From a row of `devices` that also has `STATE_SQL AS shown_state`."""
        reported = {
            name: msgspec.json.decode(row[name] or "null") for name in ("hardware", "cost", "metrics")
        }
        return msgspec.convert({**row, **reported, "state": row["shown_state"]}, cls)


class RunStatus(msgspec.Struct, frozen=True, kw_only=True):
    """`round` is the last one closed, and `last_round` is 0 in a run that has none."""

    phase: Phase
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


def run_status(store: Store) -> RunStatus:
    now = time.time()
    with store.snapshot():
        run = store.run()
        counts = {
            row[0]: row[1] for row in store.rows(f"SELECT {STATE_SQL}, count(*) FROM devices GROUP BY 1", now)
        }
        phase, why = _explain(store, run, counts, now)
        why += _all_refused(store, run)
    return RunStatus(
        phase=phase,
        why=why,
        round=run.round,
        last_round=run.last_round,
        done=run.done,
        simulated=run.simulated,
        head_sha256=run.head,
        best_sha256=run.best if run.selects_best else None,
        served_sha256=run.served,
        labels=run.labels,
        device_counts=counts,
        settings=run.settings,
        privacy=spend(run.settings, run.round),
    )


def all_devices(store: Store) -> list[DeviceStatus]:
    sql = f"SELECT *, {STATE_SQL} AS shown_state FROM devices ORDER BY name"
    return [DeviceStatus.of(row) for row in store.rows(sql, time.time())]


def _all_refused(store: Store, run: Run) -> str:
    """A warning if the last round had updates and could use none."""
    if not any(last.refused and not last.accepted for last in store.rounds(run.round, run.round)):
        return ""
    reason = store.value("SELECT reason FROM tasks WHERE round = ? AND status = 'refused' LIMIT 1", run.round)
    return f" Every update in round {run.round} was refused, so it learned nothing. {reason or ''}".rstrip()


def _explain(store: Store, run: Run, counts: dict[str, int], now: float) -> tuple[Phase, str]:
    if run.stopped:
        return "stopped", f"The operator stopped the run after round {run.round}."
    if run.done and run.exhausted:
        return (
            "done",
            f"The run ended after round {run.round}, since another would exceed its privacy budget.",
        )
    if run.done:
        paused = " It is also paused, so any more would wait until it is resumed." if run.paused else ""
        return "done", f"All {run.round} rounds are done.{paused}"
    if run.simulated:
        return "simulating", f"The simulation has reached round {run.round}."
    if run.paused:
        return "paused", "The operator paused the run. No tasks go out until it is resumed."
    if stage := run.stage:
        tasks, left_s = store.task_counts(stage), max(0.0, stage.deadline_at - now)
        progress = f"{tasks.get('accepted', 0)} of {stage.wanted}"
        if stage.kind == "evaluate":
            return (
                "evaluating",
                f"Round {stage.round} has {progress} validations, and waits up to {left_s:.0f} s more.",
            )
        quorum = quorum_of(stage.wanted, stage.settings)
        if stage.settings.dp_noise:
            ending = f"It closes within {left_s:.0f} s, however many arrive."
        elif tasks.get("accepted", 0) >= quorum:
            ending = f"It has its quorum, and closes within {left_s:.0f} s."
        else:
            ending = f"It needs {quorum} for a quorum, or it asks other devices in {left_s:.0f} s."
        return "training", f"Round {stage.round} has {progress} updates. {ending}"
    ready, needed = stages.count_ready(store, run, now), stages.least_ready(run.settings)
    rule = "min_devices" if needed == run.settings.min_devices else "dp_ready_share"
    others = ", ".join(f"{counts[state]} {words}" for state, words in _NOT_READY.items() if state in counts)
    detail = f" Not ready: {others}." if others else ""
    if not counts:
        return "waiting", f"No device has joined yet. A round needs {needed} ({rule})."
    if ready < needed:
        return "waiting", f"A round needs {needed} ready devices ({rule}), and has {ready}.{detail}"
    return "waiting", f"Round {run.round + 1} starts once the devices that are on their way are in.{detail}"
