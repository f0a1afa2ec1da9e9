"""Which devices have news, which are absent, what stands in for those, and who knows which labels."""

from collections.abc import Sequence

from ...federation.absence import KEPT_S, StandIn
from ...federation.ledger import Attendance
from ...federation.run import Run
from ...protocol.tensors import Tensors, pack, unpack
from ...storage.sql import Sql
from .devices import READY, readiness


class Attendances:
    def __init__(self, database: Sql) -> None:
        self._database = database

    def note_news(self, device: int, news: bool | None) -> None:
        """`news` is None from an agent that cannot report any. Call it before the check-in is noted."""
        self._database.execute(
            "UPDATE devices SET silent = ?, "
            "news = coalesce(?, CASE WHEN state IN ('preparing', 'no_examples') THEN 1 ELSE news END) "
            "WHERE id = ?",
            *(news is None, news, device),
        )

    def note_asked(self, round: int) -> None:
        """Whoever is asked to train has had the chance to pass their news on."""
        self._database.execute(
            "UPDATE devices SET news = 0 "
            "WHERE id IN (SELECT device FROM tasks WHERE round = ? AND kind = 'train')",
            round,
        )

    def count(self, run: Run, now: float) -> Attendance:
        [counts] = self._database.rows(
            "SELECT count(*) FILTER (WHERE teacher), count(*) FILTER (WHERE teacher AND NOT ready), "
            "count(*) FILTER (WHERE ready AND NOT teacher), count(*) FILTER (WHERE ready AND news = 1), "
            "count(*) FILTER (WHERE ready AND silent = 1) FROM "
            f"(SELECT {READY} AS ready, accepted > 0 AND seen_at > ? AS teacher, news, silent "
            "FROM devices WHERE revoked = 0 AND state != 'no_examples') AS fleet",
            *(*readiness(run, now), now - KEPT_S),
        )
        return Attendance(*counts)

    def with_news(self, run: Run, now: float) -> list[str]:
        sql = f"SELECT name FROM devices WHERE news = 1 AND {READY}"
        return [row[0] for row in self._database.rows(sql, *readiness(run, now))]

    def label_changes(self, device: int) -> int:
        """How many of the changes to the run's labels the device knows of."""
        return self._database.value("SELECT label_changes FROM devices WHERE id = ?", device)

    def note_enrolment(self, device: int, label_changes: int) -> None:
        """One that has been heard from before keeps the labels that its examples are stored under."""
        sql = "UPDATE devices SET label_changes = ? WHERE id = ? AND seen_at IS NULL"
        self._database.execute(sql, label_changes, device)

    def note_label_changes(self, device: int, count: int) -> None:
        self._database.execute("UPDATE devices SET label_changes = ? WHERE id = ?", count, device)

    def stand_ins(self, run: Run, now: float) -> list[StandIn]:
        """Of the devices that are not ready, from the latest."""
        rows = self._database.rows(
            "SELECT name, stand_ins.examples, round, tensors FROM stand_ins JOIN devices ON id = device "
            f"WHERE NOT ({READY}) AND seen_at > ? ORDER BY round DESC, name",
            *(*readiness(run, now), now - KEPT_S),
        )
        return [StandIn(name, examples, round, unpack(tensors)) for name, examples, round, tensors in rows]

    def save_stand_ins(self, stand_ins: Sequence[StandIn], most: int, now: float) -> None:
        """Keep these, and the latest of the others, up to `most` in all."""
        self._database.execute_many(
            "INSERT INTO stand_ins SELECT id, ?, ?, ? FROM devices WHERE name = ? ON CONFLICT (device) "
            "DO UPDATE SET round = excluded.round, examples = excluded.examples, tensors = excluded.tensors",
            [(each.round, each.examples, pack(each.tensors), each.device) for each in stand_ins[:most]],
        )
        self._database.execute(
            "DELETE FROM stand_ins WHERE device NOT IN (SELECT device FROM stand_ins "
            "JOIN devices ON id = device WHERE seen_at > ? ORDER BY round DESC LIMIT ?)",
            *(now - KEPT_S, most),
        )

    def replace_stand_ins(self, tensors: Tensors) -> None:
        self._database.execute("UPDATE stand_ins SET tensors = ?", pack(tensors))

    def drop_stand_in(self, device: int) -> None:
        self._database.execute("DELETE FROM stand_ins WHERE device = ?", device)
