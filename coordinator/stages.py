"""Moving a live run on: drawing a cohort, closing its round and judging the new head.

Every function here runs inside its caller's transaction, so a crash leaves the run before a step or
after it, never within one.
"""

import math
import secrets
import sqlite3
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ..protocol.errors import EdgewitError
from ..protocol.messages import Metrics
from ..protocol.settings import Settings
from ..protocol.tensors import decode_delta
from . import privacy
from .aggregate import Update
from .history import Round, Validation
from .rounds import beats_rival, close_round, cohort_sizes, device_keys, draw_order, is_evaluated, quorum_of
from .store import Run, Stage, Store, TaskKind

GATHER_S = 3.0
"""How long the first round waits for enrolled devices that have not checked in."""

QUORUM_PATIENCE = 10
"""After this many deadlines, min_devices updates close a round, since the rest may have left for good."""

_READY = "NOT revoked AND state = 'ready' AND bundle = ? AND gone_at > ? AND due_at < ?"
_TASKS = "FROM tasks WHERE round = ? AND kind = ? AND status ="


def advance(store: Store, now: float) -> None:
    """Take every step that is due."""
    run = store.run()
    if run.paused or run.simulated:
        return
    if run.stage and _is_over(store, run.stage, now):
        _retire_pending(store, run.stage, now)
        finish = _close_training if run.stage.kind == "train" else _close_evaluation
        run = finish(store, run, run.stage, now)
    elif run.stage and (now >= run.stage.deadline_at or not _is_awaited(store, run.stage)):
        _call_more(store, run, run.stage, now)
    if run.stage is None and not run.done:
        _open_round(store, run, now)


def may_be_over(store: Store, stage: Stage) -> bool:
    """A quick test to make after each answer, so that a round's cost stays linear in its cohort."""
    if not _is_awaited(store, stage):
        return True
    if stage.invited == stage.wanted:
        return False
    return store.value(f"SELECT count(*) {_TASKS} 'accepted'", stage.round, stage.kind) >= stage.wanted


def count_ready(store: Store, run: Run, now: float) -> int:
    """Devices that could train and are due to check in before a deadline that starts now."""
    return store.value(f"SELECT count(*) FROM devices WHERE {_READY}", *_readiness(run, now))


def least_ready(settings: Settings) -> int:
    """The ready devices that a round needs. A private one with few would spend its budget on noise."""
    share = math.ceil(settings.dp_population * settings.dp_ready_share) if settings.dp_noise else 0
    return max(settings.min_devices, share)


def cancel_stage(store: Store, run: Run) -> Run:
    """Call off whatever is under way. Uploads for an open round go with it."""
    if run.stage is None:
        return run
    which = "" if run.stage.kind == "train" else "AND status = 'pending'"
    store.execute("DELETE FROM uploads")
    store.execute(
        f"UPDATE tasks SET status = 'cancelled' WHERE round = ? AND kind = ? {which}",
        *(run.stage.round, run.stage.kind),
    )
    return store.save_run(run, stage=None)


def restart_deadline(store: Store, run: Run, now: float) -> Run:
    """Give the cohort its full time again, after a spell in which it could not answer."""
    stage = run.stage and replace(run.stage, deadline_at=now + run.stage.settings.deadline_s)
    return store.save_run(run, stage=stage, gathering_since=None)


def apply_settings(store: Store, run: Run, settings: Settings) -> Run:
    """Use these settings from the next round on."""
    if settings.taste_rank != run.settings.taste_rank:
        raise EdgewitError(
            f"taste_rank is part of the head, so it is fixed at `init`. "
            f"Set it back to {run.settings.taste_rank}, or start a new run."
        )
    if run.round or run.stage:
        privacy.check_change(run.settings, settings)
    privacy.check_population(settings)
    affordable = privacy.affordable_rounds(settings) if settings.dp_noise else None
    return store.save_run(run, settings=settings, affordable_rounds=affordable)


def _readiness(run: Run, now: float) -> tuple[str, float, float]:
    return run.bundle, now, now + run.settings.deadline_s


def _drawn(store: Store, run: Run, now: float) -> list[int]:
    """The ready devices, in the order that the next round invites them."""
    rows = store.rows(f"SELECT id, name FROM devices WHERE {_READY}", *_readiness(run, now))
    order = draw_order(device_keys([row["name"] for row in rows]), run.settings.seed, run.round + 1)
    return [rows[place]["id"] for place in order]


def _open_round(store: Store, run: Run, now: float) -> None:
    ready = count_ready(store, run, now)
    if ready < least_ready(run.settings) or (not run.gathered and _still_gathering(store, run, ready, now)):
        return
    if run.settings.dp_noise:
        return _open_private_round(store, run, now)
    invited, wanted = cohort_sizes(ready, run.settings)
    _open_stage(store, run, "train", run.round + 1, _drawn(store, run, now)[:invited], wanted, now)


def _open_private_round(store: Store, run: Run, now: float) -> None:
    """Its cohort is stored before any device hears of it, so a restart can never draw it again."""
    ready = _drawn(store, run, now)
    cohort = [ready[place] for place in privacy.sample_cohort(len(ready), run.settings)]
    _open_stage(store, run, "train", run.round + 1, cohort, len(cohort), now)


def _still_gathering(store: Store, run: Run, ready: int, now: float) -> bool:
    """A short run could end before a device that is still encoding has had a turn, so wait for those."""
    if 0 < run.settings.cohort_size <= ready and run.gathering_since and now > run.gathering_since + GATHER_S:
        return False
    [(preparing, unheard)] = store.rows(
        "SELECT total(gone_at > ? AND (state = 'preparing' OR state = 'ready' AND bundle != ?)), "
        "total(state = 'enrolled') FROM devices WHERE NOT revoked",
        *(now, run.bundle),
    )
    patience_s = run.settings.deadline_s if preparing else GATHER_S if unheard else 0
    if patience_s and run.gathering_since is None:
        run = store.save_run(run, gathering_since=now)
    return now < (run.gathering_since or 0) + patience_s


def _open_stage(
    store: Store, run: Run, kind: TaskKind, round: int, devices: Sequence[int], wanted: int, now: float
) -> Run:
    stage = Stage(
        kind=kind,
        round=round,
        settings=run.settings,
        invited=len(devices),
        wanted=wanted,
        started_at=now,
        deadline_at=now + run.settings.deadline_s,
    )
    _invite(store, stage, devices, now)
    return store.save_run(run, stage=stage, gathered=True, gathering_since=None)


def _invite(store: Store, stage: Stage, devices: Sequence[int], now: float) -> None:
    store.execute_many(
        "INSERT INTO tasks (id, round, kind, device, issued_at) VALUES (?, ?, ?, ?, ?)",
        [(secrets.token_hex(16), stage.round, stage.kind, device, now) for device in devices],
    )


def _is_awaited(store: Store, stage: Stage) -> bool:
    return bool(store.value(f"SELECT EXISTS (SELECT 1 {_TASKS} 'pending')", stage.round, stage.kind))


def _is_over(store: Store, stage: Stage, now: float) -> bool:
    counts = store.task_counts(stage)
    accepted, all_answered = counts.get("accepted", 0), not counts.get("pending")
    if stage.kind == "evaluate" or stage.settings.dp_noise:
        return all_answered or now >= stage.deadline_at
    quorum = quorum_of(stage.wanted, stage.settings)
    if now >= max(stage.deadline_at, stage.started_at + QUORUM_PATIENCE * stage.settings.deadline_s):
        quorum = min(quorum, stage.settings.min_devices)
    has_quorum = accepted + counts.get("refused", 0) >= quorum  # a refused device has had its say
    return accepted >= stage.wanted or (has_quorum and (all_answered or now >= stage.deadline_at))


def _call_more(store: Store, run: Run, stage: Stage, now: float) -> None:
    """No quorum, by the deadline or from everyone asked. What has arrived is kept, and others are asked."""
    sql = "SELECT device FROM tasks WHERE round = ? AND status IN ('pending', 'accepted', 'refused')"
    asked = {row[0] for row in store.rows(sql, stage.round)}
    missing = stage.wanted - store.task_counts(stage).get("accepted", 0)
    more = [device for device in _drawn(store, run, now) if device not in asked][:missing]
    if not more and now < stage.deadline_at:
        return
    _invite(store, stage, more, now)
    restart_deadline(store, replace(run, stage=replace(stage, invited=stage.invited + len(more))), now)


def _retire_pending(store: Store, stage: Stage, now: float) -> None:
    pending = "round = ? AND kind = ? AND status = 'pending'"
    if now >= stage.deadline_at:  # they may be gone for good, so no round waits on them until they check in
        store.execute(
            f"UPDATE devices SET late = late + 1, gone_at = 0 "
            f"WHERE id IN (SELECT device FROM tasks WHERE {pending})",
            *(stage.round, stage.kind),
        )
    store.execute(f"UPDATE tasks SET status = 'late' WHERE {pending}", stage.round, stage.kind)


def _close_training(store: Store, run: Run, stage: Stage, now: float) -> Run:
    before = store.state(run)
    uploads = store.rows(
        "SELECT name, device, tasks.examples, body FROM uploads "
        "JOIN tasks ON tasks.id = task JOIN devices ON devices.id = device"
    )

    def update(row: sqlite3.Row) -> Update:
        delta = decode_delta(row["body"], stage.settings.codec, before.head.tensors)
        return Update(row["name"], row["examples"], delta)

    after = close_round(before, [update(row) for row in uploads], stage.settings)
    counts = store.task_counts(stage)
    store.add_head(after.head, run.bundle)
    store.save_momentum(after.momentum)
    store.execute("DELETE FROM uploads")
    store.save_round(
        Round(
            number=after.round,
            head=after.head.sha256,
            started_at=stage.started_at,
            closed_at=now,
            invited=stage.invited,
            accepted=len(uploads),
            refused=counts.get("refused", 0),
            late=counts.get("late", 0),
            examples=sum(row["examples"] for row in uploads),
        )
    )
    run = store.save_run(run, round=after.round, head=after.head.sha256, stage=None)
    store.prune(run)
    if not uploads or not is_evaluated(run.round, run.last_round, run.settings):
        return run
    return _open_stage(
        store, run, "evaluate", run.round, [row["device"] for row in uploads], len(uploads), now
    )


def _close_evaluation(store: Store, run: Run, stage: Stage, now: float) -> Run:
    rows = store.rows(
        "SELECT metrics FROM tasks WHERE round = ? AND kind = 'evaluate' AND status = 'accepted'", stage.round
    )
    results = [row[0] and msgspec.json.decode(row[0], type=Metrics) for row in rows]
    [closed] = store.rounds(stage.round, stage.round)
    store.save_round(replace(closed, validation=Validation.of(results)))
    # Those who stayed silent count as no change, so that a lone voice cannot pick the head.
    wins = beats_rival([*results, *[None] * (stage.invited - len(results))])
    return store.save_run(run, best=run.head if wins else run.best, stage=None)
