"""The open sum of a secure run, and how many noisy ones each device has been in."""

from collections.abc import Mapping

from ...storage.sql import Sql


class SecureSums:
    def __init__(self, database: Sql) -> None:
        self._database = database

    def transcript(self) -> bytes:
        return self._database.value("SELECT record FROM transcript")

    def save_transcript(self, transcript: bytes | None) -> None:
        self._database.execute("DELETE FROM transcript")
        if transcript:
            self._database.execute("INSERT INTO transcript VALUES (?)", transcript)

    def charge(self, sums: Mapping[str, int]) -> None:
        """Add so many to each named device's."""
        rows = [(count, name) for name, count in sums.items()]
        self._database.execute_many("UPDATE devices SET noisy_sums = noisy_sums + ? WHERE name = ?", rows)
