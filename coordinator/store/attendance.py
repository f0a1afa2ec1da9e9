"""Whose news has been heard, and what stands in for absent devices."""

from collections.abc import Sequence

from ...federation.absence import KEPT_S, StandIn
from ...federation.run import Run
from ...protocol.tensors import Tensors, pack, unpack
from ...storage.sql import Sql
from .roster import Roster


class Attendances:
    def __init__(self, database: Sql, roster: Roster) -> None:
        self._database, self._roster = database, roster

    def note_asked(self, round: int) -> None:
        """Whoever is asked to train has had the chance to pass their news on."""
        self._database.execute(
            "UPDATE devices SET news = 0 "
            "WHERE news = 1 AND id IN (SELECT device FROM tasks WHERE round = ? AND kind = 'train')",
            round,
        )

    def stand_ins(self, run: Run, now: float) -> list[StandIn]:
        """Of the devices that are not ready, from the latest."""
        kept = [row[0] for row in self._database.rows("SELECT device FROM stand_ins")]
        absent = self._roster.absent(run, now, kept)
        return self._stand_ins(", ".join(map(str, absent))) if absent else []

    def old_stand_ins(self, round: int, most: int) -> list[StandIn]:
        """Up to `most` of those from that round or before, from the latest."""
        return self._stand_ins(
            "SELECT device FROM stand_ins WHERE round <= ? ORDER BY round DESC LIMIT ?", round, most
        )

    def _stand_ins(self, devices: str, *parameters: object) -> list[StandIn]:
        rows = self._database.rows(
            "SELECT name, stand_ins.examples, round, tensors FROM stand_ins JOIN devices ON id = device "
            f"WHERE device IN ({devices}) ORDER BY round DESC, name",
            *parameters,
        )
        return [StandIn(name, examples, round, unpack(tensors)) for name, examples, round, tensors in rows]

    def save_stand_ins(self, stand_ins: Sequence[StandIn], most: int, now: float) -> None:
        """Keep these, and the latest of the others, up to `most` in all."""
        self._database.execute_many(
            "INSERT INTO stand_ins SELECT id, ?, ?, ? FROM devices WHERE name = ? ON CONFLICT (device) "
            "DO UPDATE SET round = excluded.round, examples = excluded.examples, tensors = excluded.tensors",
            [(each.round, each.examples, pack(each.tensors), each.device) for each in stand_ins[:most]],
        )
        sql = (
            "DELETE FROM stand_ins WHERE device NOT IN (SELECT device FROM stand_ins "
            "CROSS JOIN devices WHERE id = device AND seen_at > ? ORDER BY round DESC LIMIT ?)"
        )
        self._database.execute(sql, now - KEPT_S, most)

    def replace_stand_ins(self, tensors: Tensors) -> None:
        self._database.execute("UPDATE stand_ins SET tensors = ?", pack(tensors))

    def drop_stand_in(self, device: int) -> None:
        self._database.execute("DELETE FROM stand_ins WHERE device = ?", device)
