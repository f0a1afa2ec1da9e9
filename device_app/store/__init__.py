"""A device's private store: examples, cached features, its model and what it has sent."""

import os
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import platformdirs

from ...protocol.errors import EdgewitError
from ...storage.database import Database
from .accounts import TextAccounts
from .examples import Examples
from .facts import Alone, Fact, StrategyMemory
from .features import Features
from .outbox import Outbox
from .sent import SentLog
from .shards import Shards

STORE = "device.sqlite3"
MIGRATIONS = tuple(
    Path(__file__).with_name(name).read_text(encoding="utf-8")
    for name in ("schema.sql", *(f"version_{number}.sql" for number in range(2, 6)))
)

_Fact = TypeVar("_Fact", bound=Fact)


class StoredModel(NamedTuple):
    """The shared head to predict with, its bundle, and the personal part fitted to it."""

    bundle: str
    head: bytes
    personal: bytes


def default_home() -> Path:
    return Path(os.environ.get("EDGEWIT_HOME") or platformdirs.user_data_path("edgewit") / "device")


def not_joined(home: Path) -> EdgewitError:
    return EdgewitError(
        f"The device in {home} has not joined a run. Run `edgewit device join URL --token TOKEN`, or "
        "`edgewit device create` for one with no fleet, or name another folder with --home."
    )


class Store(Database):
    """The agent, its worker and any number of apps may have it open at once."""

    def __init__(self, home: Path, *, create: bool = False) -> None:
        if create:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif not (home / STORE).is_file():
            raise not_joined(home)
        super().__init__(home / STORE, MIGRATIONS, create=create, or_read=True)
        self.home = home
        self.examples, self.features, self.shards = Examples(self), Features(self), Shards(self)
        self.outbox, self.sent, self.accounts = Outbox(self), SentLog(self), TextAccounts(self)

    def bundle_path(self, bundle: str) -> Path:
        return self.home / "bundles" / bundle

    def fact(self, kind: type[_Fact]) -> _Fact:
        value = self.value("SELECT value FROM facts WHERE name = ?", kind.__name__)
        return kind() if value is None else self.decoded(value, kind)

    def save(self, fact: Fact, **changes: object) -> None:
        value = msgspec.json.encode(msgspec.structs.replace(fact, **changes))
        with self.transaction():
            self.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", type(fact).__name__, value)

    def is_alone(self) -> bool:
        """Whether the device has never had a fleet."""
        return bool(self.fact(Alone).named_head)

    def model(self) -> StoredModel | None:
        row = self.row("SELECT bundle, head, personal FROM model")
        return None if row is None else StoredModel(*row)

    def bundle(self) -> str | None:
        return self.value("SELECT bundle FROM model")

    def save_model(self, model: StoredModel) -> None:
        self.execute(
            "INSERT OR REPLACE INTO model (rowid, bundle, head, personal) VALUES (1, ?, ?, ?)", *model
        )

    def save_personal(self, personal: bytes) -> None:
        self.execute("UPDATE model SET personal = ?", personal)

    def drop_run_state(self) -> None:
        """Delete what was meant for one run alone."""
        with self.transaction():
            self.execute("DELETE FROM outbox")
            self.save(StrategyMemory())
