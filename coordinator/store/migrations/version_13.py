"""Schedules keep their state in one record, and every answer is kept as tensors among the uploads."""

from typing import Any

import msgspec
import numpy as np

from ....protocol.tensors import pack
from ....storage.sql import Sql


def migrate(database: Sql) -> None:
    record = database.value("SELECT record FROM run")
    if record is None:
        return
    run = database.decoded(record, dict[str, Any])
    phase = run.get("stage") or {}
    if phase.get("sum"):
        _drop_sum(database, run, phase)
    elif phase.get("kind") == "evaluate" or run.get("unjudged"):
        _pack_validations(database, run.get("round", 0))
    database.execute("UPDATE run SET record = ?", msgspec.json.encode(_regrouped(run)))
    if moment := database.value("SELECT record FROM simulated_moment"):
        fields = msgspec.msgpack.decode(moment)
        fields["run"] = _regrouped(fields["run"])
        database.execute("UPDATE simulated_moment SET record = ?", msgspec.msgpack.encode(fields))


def _regrouped(run: dict[str, Any]) -> dict[str, Any]:
    state = {name: run[name] for name in ("gathered", "gathering_since", "unjudged") if name in run}
    return {name: value for name, value in run.items() if name not in state} | {"schedule_state": state}


def _drop_sum(database: Sql, run: dict[str, Any], phase: dict[str, Any]) -> None:
    """Its masks cannot be taken off any more, so it is tried again."""
    for table in ("uploads", "transcript"):
        database.execute(f"DELETE FROM {table}")
    database.execute("DELETE FROM tasks WHERE kind IN ('keys', 'shares', 'unmask')")
    purpose = phase["sum"]["purpose"]
    database.execute(
        "UPDATE tasks SET status = 'cancelled' WHERE round = ? AND kind = ?", phase["round"], purpose
    )
    reason = "A sum was dropped, because the coordinator was upgraded."
    retry = {"purpose": purpose, "tries": 1, "dropped_at": phase["started_at"], "reason": reason}
    run |= {"stage": None, "sums": run.get("sums", {}) | {"retry": retry}}


def _pack_validations(database: Sql, round: int) -> None:
    """Those of the open validation were kept only with their tasks."""
    sql = "SELECT id, metrics FROM tasks WHERE round = ? AND kind = 'evaluate' AND status = 'accepted'"
    for task, metrics in database.rows(sql, round):
        named = msgspec.json.decode(metrics or "{}") or {}
        tensors = {name: np.array([value], np.float64) for name, value in named.items() if value is not None}
        database.execute("INSERT INTO uploads VALUES (?, ?)", task, pack(tensors))
