"""Schedules keep their state in one record, and every answer is kept as tensors among the uploads."""

from typing import Any

import msgspec
import numpy as np

from ...protocol.tensors import pack
from ...storage.sql import Sql


def migrate(database: Sql) -> None:
    record = database.value("SELECT record FROM run")
    if record is None:
        return
    run = database.decoded(record, dict[str, Any])
    database.execute("UPDATE run SET record = ?", msgspec.json.encode(_regrouped(run)))
    if moment := database.value("SELECT record FROM simulated_moment"):
        fields = msgspec.msgpack.decode(moment)
        fields["run"] = _regrouped(fields["run"])
        database.execute("UPDATE simulated_moment SET record = ?", msgspec.msgpack.encode(fields))
    phase = run.get("stage") or {}
    if phase.get("sum"):
        _pack_stages(database)
    elif phase.get("kind") == "evaluate" or run.get("unjudged"):
        _pack_validations(database, run.get("round", 0))


def _regrouped(run: dict[str, Any]) -> dict[str, Any]:
    state = {name: run[name] for name in ("gathered", "gathering_since", "unjudged") if name in run}
    return {name: value for name, value in run.items() if name not in state} | {"schedule_state": state}


class _Keys(msgspec.Struct):
    public: bytes
    floor: int


def _pack_stages(database: Sql) -> None:
    """Keys were kept as JSON, and shares as bare bytes."""
    sql = "SELECT task, kind, body FROM uploads JOIN tasks ON id = task WHERE kind IN (?, ?, ?)"
    for task, kind, body in database.rows(sql, "keys", "shares", "unmask"):
        if kind == "keys":
            keys = msgspec.json.decode(body, type=_Keys)
            body = keys.public + bytes([keys.floor])
        packed = pack({kind: np.frombuffer(body, np.uint8)})
        database.execute("UPDATE uploads SET body = ? WHERE task = ?", packed, task)


def _pack_validations(database: Sql, round: int) -> None:
    """Those of the open validation were kept only with their tasks."""
    sql = "SELECT id, metrics FROM tasks WHERE round = ? AND kind = 'evaluate' AND status = 'accepted'"
    for task, metrics in database.rows(sql, round):
        named = msgspec.json.decode(metrics or "{}") or {}
        tensors = {name: np.array([value], np.float64) for name, value in named.items() if value is not None}
        database.execute("INSERT INTO uploads VALUES (?, ?)", task, pack(tensors))
