"""The open masked sum, devices' keys and floors, and how many noisy sums each has been in."""

from collections.abc import Mapping, Sequence

from ...protocol.messages import LEAST_FLOOR
from ...storage.sql import Sql


class SecureSums:
    def __init__(self, database: Sql) -> None:
        self._database = database

    def transcript(self) -> bytes | None:
        return self._database.value("SELECT record FROM transcript")

    def save_transcript(self, transcript: bytes | None) -> None:
        self._database.execute("DELETE FROM transcript")
        if transcript:
            self._database.execute("INSERT INTO transcript VALUES (?)", transcript)

    def keys(self, names: Sequence[str]) -> dict[str, bytes]:
        """Of those that have published any, in the same order."""
        sql = "SELECT keys FROM devices WHERE name = ? AND revoked = 0"
        return {name: keys for name in names if (keys := self._database.value(sql, name))}

    def floors(self, heard_since: float) -> dict[str, int]:
        sql = f"SELECT name, floor FROM devices WHERE floor > {LEAST_FLOOR} AND revoked = 0 AND seen_at > ?"
        return {row[0]: row[1] for row in self._database.rows(sql, heard_since)}

    def charge(self, sums: Mapping[str, int]) -> None:
        """Add so many to each named device's."""
        rows = [(count, name) for name, count in sums.items()]
        self._database.execute_many("UPDATE devices SET noisy_sums = noisy_sums + ? WHERE name = ?", rows)
