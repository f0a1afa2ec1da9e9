"""The tables of tasks and of the open round's uploads."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from ...federation.answers import Answer
from ...federation.ledger import Invitation, Tally, TaskStatus, Turn
from ...federation.queries import QUERIES
from ...federation.queries.bounded import BOUNDED
from ...federation.run import Phase, Run
from ...protocol.messages import Cost, Metrics, Receipt, TaskKind
from ...protocol.tensors import unpack
from ...storage.sql import Sql, as_json
from .costs import CostsByRound

_OF_PHASE = "round = ? AND kind = ?"
_OPEN = "round IN (?, ?) AND status = 'pending'"
"""Given the last closed round, whose head may be being validated, and the next."""


class TaskRecord(msgspec.Struct, frozen=True):
    """A task that went to a device, and what became of it."""

    device: int
    name: str
    emulated: str | None
    round: int
    kind: TaskKind
    status: TaskStatus
    reason: str
    issued_at: float
    answered_at: float | None
    examples: int | None
    cost: Cost | None
    metrics: Metrics | None


class TaskState(NamedTuple):
    status: TaskStatus
    reason: str
    round: int
    kind: TaskKind


class TaskTiming(NamedTuple):
    id: str
    status: TaskStatus
    answered_at: float | None
    took_s: float | None


class Tasks:
    def __init__(self, database: Sql) -> None:
        self._database = database

    def issue(self, invitation: Invitation, now: float) -> None:
        phase, devices, afresh = invitation
        if afresh:
            sql = f"UPDATE tasks SET status = 'cancelled' WHERE {_OF_PHASE}"
            self._database.execute(sql, phase.round, phase.kind)
        self._database.execute_many(
            "INSERT INTO tasks (id, round, kind, device, issued_at) "
            "SELECT ?, ?, ?, id, ? FROM devices WHERE name = ?",
            [(secrets.token_hex(16), phase.round, phase.kind, now, name) for name in devices],
        )

    def state(self, task: str, device: int) -> TaskState | None:
        sql = "SELECT status, reason, round, kind FROM tasks WHERE id = ? AND device = ?"
        row = self._database.row(sql, task, device)
        return None if row is None else TaskState(*row)

    def pending_for(self, device: int, closed: int) -> dict[TaskKind, str]:
        """By kind, the ids of a device's tasks on the head of round `closed`."""
        sql = f"SELECT kind, id FROM tasks WHERE device = ? AND {_OPEN} AND staleness = 0"
        return {row[0]: row[1] for row in self._database.rows(sql, device, closed, closed + 1)}

    def last_answered(self, device: int) -> TaskKind | None:
        sql = "SELECT kind FROM tasks WHERE device = ? AND answered_at > 0 ORDER BY answered_at DESC"
        return self._database.value(f"{sql}, kind DESC LIMIT 1", device)

    def pending_devices(self, run: Run) -> list[int]:
        kinds = [*BOUNDED | QUERIES, *run.aggregation.stages]  # naming them lets all of the index be used
        sql = f"SELECT device FROM tasks WHERE {_OPEN} AND kind IN ({', '.join('?' * len(kinds))})"
        return [row[0] for row in self._database.rows(sql, run.round, run.round + 1, *kinds)]

    def turns(self, phase: Phase) -> list[Turn]:
        sql = (
            "SELECT name, status, issued_at, staleness FROM tasks JOIN devices ON devices.id = device "
            f"WHERE {_OF_PHASE} AND status != 'cancelled'"
        )
        rows = self._database.rows(sql, phase.round, phase.kind)
        return [Turn(*row) for row in rows]

    def devices_asked(self, kind: TaskKind, since: int) -> list[int]:
        """Those that hold or have answered such a task from round `since` on. A survey is not put twice."""
        statuses = "'pending', 'accepted', 'refused'"
        if (BOUNDED | QUERIES)[kind].precedes_training:
            statuses += ", 'declined'"
        sql = f"SELECT device FROM tasks WHERE round >= ? AND kind = ? AND status IN ({statuses})"
        return [row[0] for row in self._database.rows(sql, since, kind)]

    def carry(self, phase: Phase, devices: Sequence[str]) -> None:
        """Move their pending tasks on into the next round."""
        self._database.execute_many(
            "UPDATE tasks SET round = round + 1, staleness = staleness + 1 "
            f"WHERE device = (SELECT id FROM devices WHERE name = ?) AND {_OF_PHASE} AND status = 'pending'",
            [(name, phase.round, phase.kind) for name in devices],
        )

    def renew(self, device: int, round: int, now: float) -> None:
        """Make a carried task a fresh one. Its id changes, so that no delta of the old head can answer it."""
        sql = (
            "UPDATE tasks SET id = ?, staleness = 0, issued_at = ? "
            "WHERE device = ? AND round = ? AND status = 'pending' AND staleness > 0"
        )
        self._database.execute(sql, secrets.token_hex(16), now, device, round)

    def postpone(self, closed: int, lost_s: float) -> None:
        """Count the open tasks as issued so much later, since no device could take one meanwhile."""
        sql = f"UPDATE tasks SET issued_at = issued_at + ? WHERE {_OPEN}"
        self._database.execute(sql, lost_s, closed, closed + 1)

    def first_issued(self, round: int) -> float | None:
        """When the latest try at a round's training began."""
        sql = "SELECT min(issued_at) FROM tasks WHERE round = ? AND kind = 'train' AND status != 'cancelled'"
        return self._database.value(sql, round)

    def save_upload(self, task: str, receipt: Receipt, examples: int | None, body: bytes, now: float) -> None:
        if receipt.status == "accepted":
            self._database.execute("INSERT INTO uploads VALUES (?, ?)", task, body)
        sql = "UPDATE tasks SET status = ?, reason = ?, answered_at = ?, examples = ? WHERE id = ?"
        self._database.execute(sql, receipt.status, receipt.reason, now, examples, task)

    def save_metrics(self, task: str, metrics: Metrics | None) -> None:
        self._database.execute("UPDATE tasks SET metrics = ? WHERE id = ?", as_json(metrics), task)

    def save_cost(self, task: str, device: int, cost: Cost) -> bool:
        """Returns whether the device had such a training task."""
        CostsByRound(self._database).add(task, device, cost)
        sql = "UPDATE tasks SET cost = ? WHERE id = ? AND device = ? AND kind = 'train'"
        return self._database.execute(sql, as_json(cost), task, device) > 0

    def note_late_answer(self, task: str, now: float) -> None:
        self._database.execute(
            "UPDATE tasks SET answered_at = coalesce(answered_at, ?) WHERE id = ?", now, task
        )

    def decline(self, device: int, closed: int, reason: str, now: float, task: str | None = None) -> bool:
        """Its open tasks, or just that one. Returns whether it had any."""
        sql = (
            "UPDATE tasks SET status = 'declined', reason = ?, answered_at = ? "
            f"WHERE device = ? AND {_OPEN} AND id = coalesce(?, id)"
        )
        return self._database.execute(sql, reason, now, device, closed, closed + 1, task) > 0

    def decline_for_the_gone(self, phase: Phase, now: float) -> None:
        """For devices that were already on their way out when they were asked."""
        sql = (
            f"UPDATE tasks SET status = 'declined', reason = 'It has gone away.' WHERE {_OF_PHASE} "
            "AND status = 'pending' AND EXISTS "
            "(SELECT 1 FROM devices WHERE devices.id = device AND seen_at < issued_at AND gone_at < ?)"
        )
        self._database.execute(sql, phase.round, phase.kind, now)

    def withdraw(self, device: int, reason: str) -> None:
        """Take back a device's open tasks, and its update for the open round."""
        sql = (
            "UPDATE tasks SET status = 'declined', reason = ? "
            "WHERE device = ? AND (status = 'pending' OR id IN (SELECT task FROM uploads))"
        )
        self._database.execute(sql, reason, device)
        self._database.execute(
            "DELETE FROM uploads WHERE task IN (SELECT id FROM tasks WHERE device = ?)", device
        )

    def end(self, phase: Phase) -> None:
        sql = f"UPDATE tasks SET status = 'late' WHERE {_OF_PHASE} AND status = 'pending'"
        self._database.execute(sql, phase.round, phase.kind)
        self._clear(phase)

    def cancel(self, phase: Phase, closed: int) -> None:
        """Call off the open phase, and all that was begun after the round `closed` had made its head."""
        self._database.execute(
            "UPDATE tasks SET status = 'cancelled' WHERE round > ?1 OR (round = ?1 AND status = 'pending')",
            closed,
        )
        self._database.execute("DELETE FROM uploads")
        self._clear(phase)

    def _clear(self, phase: Phase) -> None:
        """Only a query's own tasks stay."""
        sql = "DELETE FROM uploads WHERE (SELECT kind FROM tasks WHERE id = task) = ?"
        self._database.execute(sql, phase.kind)
        if phase.kind != phase.purpose:
            self._database.execute(f"DELETE FROM tasks WHERE {_OF_PHASE}", phase.round, phase.kind)

    def tally(self, phase: Phase) -> Tally:
        sql = f"SELECT status, count(*) FROM tasks WHERE {_OF_PHASE} GROUP BY status"
        return Tally(**{row[0]: row[1] for row in self._database.rows(sql, phase.round, phase.kind)})

    def any_pending(self, phase: Phase) -> bool:
        sql = f"SELECT 1 FROM tasks WHERE {_OF_PHASE} AND status = 'pending' LIMIT 1"
        return bool(self._database.value(sql, phase.round, phase.kind))

    def count_awaited_but_away(self, phase: Phase, now: float) -> int:
        sql = (
            f"SELECT count(*) FROM tasks JOIN devices ON devices.id = device WHERE {_OF_PHASE} "
            "AND status = 'pending' AND max(gone_at, training_until) <= ?"
        )
        return self._database.value(sql, phase.round, phase.kind, now)

    def answers(self, phase: Phase) -> list[Answer]:
        sql = (
            "SELECT name, body, tasks.examples, staleness FROM uploads "
            f"JOIN tasks ON tasks.id = task JOIN devices ON devices.id = device WHERE {_OF_PHASE}"
        )
        rows = self._database.rows(sql, phase.round, phase.kind)
        return [Answer(name, unpack(body), examples, staleness) for name, body, examples, staleness in rows]

    def a_refusal(self, round: int) -> str:
        """Why one of a round's updates was refused, or nothing."""
        sql = "SELECT reason FROM tasks WHERE round = ? AND kind = 'train' AND status = 'refused' LIMIT 1"
        return self._database.value(sql, round) or ""

    def timings(self, round: int, since: float) -> list[TaskTiming]:
        """A round's training tasks: the unanswered, and then from the slowest."""
        sql = (
            "SELECT id, status, answered_at, answered_at - issued_at AS took_s FROM tasks "
            "WHERE round = ? AND kind = 'train' "
            "AND (issued_at >= ? OR status != 'cancelled') ORDER BY took_s DESC NULLS FIRST, device"
        )
        rows = self._database.rows(sql, round, since)
        return [TaskTiming(*row) for row in rows]

    def record(self, task: str) -> TaskRecord:
        return self._records("tasks.id = ?", task)[0]

    def latest_of(self, device: int, limit: int) -> list[TaskRecord]:
        return self._records("device = ? ORDER BY round DESC, issued_at DESC LIMIT ?", device, limit)

    def _records(self, which: str, *parameters: object) -> list[TaskRecord]:
        records = []
        for row in self._database.rows(
            "SELECT tasks.*, name, json_extract(hardware, '$.emulated') AS emulated FROM tasks "
            f"JOIN devices ON devices.id = device WHERE {which}",
            *parameters,
        ):
            reported = {name: msgspec.json.decode(row[name] or "null") for name in ("cost", "metrics")}
            records.append(msgspec.convert({**row, **reported}, TaskRecord))
        return records
