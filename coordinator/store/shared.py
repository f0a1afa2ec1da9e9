"""What a store in PostgreSQL keeps so that every host's folder can have it: the config and the bundles."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from ...models.bundle import MANIFEST
from ...storage.folders import new_folder
from ...storage.sql import Sql, sole_row

_PART_BYTES = 2**20


class Shared:
    def __init__(self, database: Sql) -> None:
        self._database = database

    def config(self) -> dict[str, object]:
        return msgspec.msgpack.decode(self._database.value("SELECT record FROM config"))

    def save_config(self, values: Mapping[str, object]) -> None:
        self._database.execute(sole_row("config", "record"), msgspec.msgpack.encode(values))

    def bundles(self) -> list[str]:
        rows = self._database.rows("SELECT bundle FROM bundle_parts WHERE name = ? AND part = 0", MANIFEST)
        return [row[0] for row in rows]

    def add_bundle(self, folder: Path) -> None:
        """The folder's name is its id. Each part is its own transaction, so that no device waits long."""
        if folder.name in self.bundles():
            return
        for path in folder.iterdir():
            if path.name != MANIFEST:
                self._add_file(path)
        with self._database.transaction():
            self._add_file(folder / MANIFEST)

    def _add_file(self, path: Path) -> None:
        sql = "INSERT INTO bundle_parts VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        with path.open("rb") as file:
            for part in range(path.stat().st_size // _PART_BYTES + 1):
                self._database.execute(sql, path.parent.name, path.name, part, file.read(_PART_BYTES))

    def fetch_bundle(self, folder: Path) -> None:
        """Make the folder, whose name is the bundle's id, unless another thread or process just has."""
        from filelock import FileLock

        folder.parent.mkdir(exist_ok=True)
        # In this order, since the caller may be in a transaction and so have its turn already.
        with self._database.turn, FileLock(folder.parent.with_suffix(".lock"), mode=0o600):
            if folder.exists():
                return
            if folder.name not in self.bundles():
                raise self._database.damaged(f"it lacks the bundle {folder.name[:12]}")
            listing = "SELECT name, part FROM bundle_parts WHERE bundle = ? ORDER BY name, part"
            reading = "SELECT data FROM bundle_parts WHERE bundle = ? AND name = ? AND part = ?"
            with new_folder(folder) as draft:
                for name, part in self._database.rows(listing, folder.name):
                    with (draft / Path(name).name).open("ab") as file:
                        file.write(self._database.value(reading, folder.name, name, part))
