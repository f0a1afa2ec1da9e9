"""Whose news has been heard, and what stands in for absent devices."""

from collections.abc import Sequence

from ...federation.absence import KEPT_S, StandIn
from ...federation.run import Run
from ...protocol.tensors import Tensors, pack, unpack
from ...storage.sql import Sql

READY = "revoked = 0 AND state = 'ready' AND bundle = ? AND gone_at > ? AND due_at < ?"


class Attendances:
    def __init__(self, database: Sql) -> None:
        self._database = database

    def note_asked(self, round: int) -> None:
        """Whoever is asked to train has had the chance to pass their news on."""
        self._database.execute(
            "UPDATE devices SET news = 0 "
            "WHERE news = 1 AND id IN (SELECT device FROM tasks WHERE round = ? AND kind = 'train')",
            round,
        )

    def stand_ins(self, run: Run, now: float) -> list[StandIn]:
        """Of the devices that are not ready, from the latest."""
        rows = self._database.rows(
            "SELECT name, stand_ins.examples, round, tensors FROM stand_ins "
            "CROSS JOIN devices "  # or SQLite would go through the devices, and look for each one's stand-in
            f"WHERE id = device AND NOT ({READY}) AND seen_at > ? ORDER BY round DESC, name",
            *(run.bundle, now, now + run.settings.deadline_s, now - KEPT_S),
        )
        return [StandIn(name, examples, round, unpack(tensors)) for name, examples, round, tensors in rows]

    def old_stand_ins(self, round: int, most: int) -> list[StandIn]:
        """Up to `most` of those from that round or before, from the latest."""
        rows = self._database.rows(
            "SELECT name, stand_ins.examples, round, tensors FROM stand_ins JOIN devices ON id = device "
            "WHERE device IN (SELECT device FROM stand_ins WHERE round <= ? ORDER BY round DESC LIMIT ?) "
            "ORDER BY round DESC, name",
            *(round, most),
        )
        return [StandIn(name, examples, made, unpack(tensors)) for name, examples, made, tensors in rows]

    def save_stand_ins(self, stand_ins: Sequence[StandIn], most: int, now: float) -> None:
        """Keep these, and the latest of the others, up to `most` in all."""
        self._database.execute_many(
            "INSERT INTO stand_ins SELECT id, ?, ?, ? FROM devices WHERE name = ? ON CONFLICT (device) "
            "DO UPDATE SET round = excluded.round, examples = excluded.examples, tensors = excluded.tensors",
            [(each.round, each.examples, pack(each.tensors), each.device) for each in stand_ins[:most]],
        )
        self._database.execute(
            "DELETE FROM stand_ins WHERE device NOT IN (SELECT device FROM stand_ins "
            "CROSS JOIN devices WHERE id = device AND seen_at > ? ORDER BY round DESC LIMIT ?)",
            *(now - KEPT_S, most),
        )

    def replace_stand_ins(self, tensors: Tensors) -> None:
        self._database.execute("UPDATE stand_ins SET tensors = ?", pack(tensors))

    def drop_stand_in(self, device: int) -> None:
        self._database.execute("DELETE FROM stand_ins WHERE device = ?", device)
