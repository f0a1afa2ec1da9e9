"""The table of tokens, which holds only a hash of each secret."""

from typing import Literal, NamedTuple

import msgspec

from ...storage.sql import Sql

Role = Literal["enrol", "device", "operator"]


class StoredToken(NamedTuple):
    """`device` is set for a device's."""

    id: str
    role: Role
    secret_hash: str
    expires_at: float
    device: int | None
    name: str | None
    made_at: float | None


_COLUMNS = ", ".join(StoredToken._fields)


class TokenRecord(msgspec.Struct, frozen=True):
    """A token's public part. One from the first release has no `name` or `made_at`."""

    id: str
    role: Role
    expires_at: float
    name: str | None
    made_at: float | None


class StoredTokens:
    def __init__(self, database: Sql) -> None:
        self._database = database

    def add(self, token: StoredToken) -> None:
        self._database.execute(f"INSERT INTO tokens ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", *token)

    def find(self, token_id: str) -> StoredToken | None:
        row = self._database.row(f"SELECT {_COLUMNS} FROM tokens WHERE id = ?", token_id)
        return None if row is None else StoredToken(*row)

    def working(self, now: float) -> list[TokenRecord]:
        """Enrolment and operator tokens that still work. A device's goes when the device is revoked."""
        sql = (
            "SELECT id, role, expires_at, name, made_at FROM tokens "
            "WHERE device IS NULL AND expires_at > ? ORDER BY rowid"
        )
        return [TokenRecord(*row) for row in self._database.rows(sql, now)]

    def extend(self, token_id: str, expires_at: float) -> None:
        self._database.execute("UPDATE tokens SET expires_at = ? WHERE id = ?", expires_at, token_id)

    def delete(self, token_id: str) -> bool:
        return self._database.execute("DELETE FROM tokens WHERE id = ?", token_id) > 0

    def delete_of_role(self, role: Role) -> None:
        self._database.execute("DELETE FROM tokens WHERE role = ?", role)

    def delete_of_device(self, device: int) -> None:
        self._database.execute("DELETE FROM tokens WHERE device = ?", device)
