"""Live runs get `text_privacy`. They keep their heads, and lose all else that devices sent without noise."""

from typing import Any

import msgspec

from ...protocol.defaults import first_defaults
from ...storage.sql import Sql

_MU = 6.0


def migrate(database: Sql) -> None:
    record = database.value("SELECT record FROM run")
    run = record and database.decoded(record, dict[str, Any])
    if not run or run.get("simulated"):
        return
    stored = database.value("SELECT record FROM defaults") or msgspec.json.encode(first_defaults())
    defaults = database.decoded(stored, dict[str, Any])
    defaults["plain"]["text_privacy"] = run["settings"]["text_privacy"] = _MU
    for table in ("defaults", "label_means", "stand_ins", "uploads", "momentum"):
        database.execute(f"DELETE FROM {table}")
    database.execute("INSERT INTO defaults VALUES (?)", msgspec.json.encode(defaults))
    closed = run.get("round", 0)
    database.execute(
        "UPDATE tasks SET status = 'cancelled' WHERE round > ?1 OR (round = ?1 AND status = 'pending')",
        closed,
    )
    _begin_period(run, closed)
    database.execute("UPDATE run SET record = ?", msgspec.json.encode(run))


def _begin_period(run: dict[str, Any], closed: int) -> None:
    """What was under way is asked again. The run keeps its last round, and plans its budgets for those left."""
    if (run.get("stage") or {}).get("kind") == "evaluate":
        run["best"] = run["head"]  # its validation cannot be finished, and most heads pass theirs
    run["stage"] = None
    run["schedule_state"] = run.get("schedule_state", {}) | {"unjudged": False}
    run["spell"] = run.get("spell", {}) | {"after_round": closed}
    if tuning := run.get("tuning"):
        last_round = tuning.get("last_round") or (run["settings"]["rounds"] if closed else None)
        run["tuning"] = tuning | {"findings": None, "is_stale": True, "last_round": last_round or None}
