"""The coordinator's store, which holds all of a run's state."""

from pathlib import Path
from typing import Literal

import msgspec

from ...models.head import Head
from ...protocol.errors import EdgewitError
from ...protocol.settings import Settings
from ...protocol.tensors import Tensors, pack, sha256, unpack
from ...storage.database import Database, StoreError
from ..history import Round
from ..rounds import RunState

STORE = "coordinator.sqlite3"
MIGRATIONS = (Path(__file__).with_name("schema.sql").read_text(encoding="utf-8"),)

TaskKind = Literal["train", "evaluate"]
TaskStatus = Literal["pending", "accepted", "refused", "declined", "late", "cancelled"]


class Stage(msgspec.Struct, frozen=True, kw_only=True):
    """The training or evaluation under way. It keeps the settings that it began with."""

    kind: TaskKind
    round: int
    settings: Settings
    invited: int
    wanted: int
    started_at: float
    deadline_at: float


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """Where the run stands. `round` is the last one closed, and `head` is the latest."""

    id: str
    settings: Settings
    labels: tuple[str, ...]
    bundle: str
    head: str
    best: str | None = None
    round: int = 0
    first_round: int = 0
    extra_rounds: int = 0
    stage: Stage | None = None
    affordable_rounds: int | None = None
    gathered: bool = False
    gathering_since: float | None = None
    paused: bool = False
    stopped: bool = False
    simulated: bool = False

    @property
    def last_round(self) -> int:
        """0 when there is none."""
        return self.settings.rounds and max(1, self.settings.rounds + self.extra_rounds)

    @property
    def done(self) -> bool:
        return self.stopped or (self.stage is None and (self.exhausted or 0 < self.last_round <= self.round))

    @property
    def exhausted(self) -> bool:
        """Whether another round would go over the privacy budget."""
        return self.affordable_rounds is not None and self.round >= self.affordable_rounds

    @property
    def selects_best(self) -> bool:
        return self.settings.keep_best and self.settings.evaluate_every > 0 and self.last_round > 0

    @property
    def served(self) -> str:
        """The head that devices predict with."""
        return self.best if self.selects_best and self.best else self.head


class Store(Database):
    """A coordinator folder's database. The server and any number of commands may have it open at once."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        if not create and not (folder / STORE).is_file():
            raise EdgewitError(
                f"{folder} is not a coordinator's folder. Make one with `edgewit coordinator init`."
            )
        super().__init__(folder / STORE, MIGRATIONS, create=create)
        self.folder = folder

    def bundle_path(self, bundle: str) -> Path:
        return self.folder / "bundles" / bundle

    def run(self) -> Run:
        return self.decoded(self.value("SELECT record FROM run"), Run)

    def save_run(self, run: Run, **changes: object) -> Run:
        run = msgspec.structs.replace(run, **changes)
        self.execute("INSERT OR REPLACE INTO run (rowid, record) VALUES (1, ?)", msgspec.json.encode(run))
        return run

    def head_data(self, digest: str) -> bytes | None:
        data = self.value("SELECT data FROM heads WHERE sha256 = ?", digest)
        if data is not None and sha256(data) != digest:
            raise StoreError(
                f"{self.path} is damaged (head {digest[:12]} has changed). Restore a backup of it."
            )
        return data

    def head(self, digest: str) -> Head:
        data = self.head_data(digest)
        if data is None:
            raise EdgewitError(f"The head {digest[:12]} is no longer kept.")
        return Head.parse(data)

    def add_head(self, head: Head, bundle: str) -> None:
        row = head.sha256, head.round, head.parent, bundle, head.data
        self.execute("INSERT OR IGNORE INTO heads VALUES (?, ?, ?, ?, ?)", *row)

    def state(self, run: Run) -> RunState:
        momentum = self.value("SELECT tensors FROM momentum")
        return RunState(run.round, self.head(run.head), unpack(momentum) if momentum else {}, run.first_round)

    def save_momentum(self, momentum: Tensors) -> None:
        self.execute("INSERT OR REPLACE INTO momentum (rowid, tensors) VALUES (1, ?)", pack(momentum))

    def rounds(self, first: int = 1, last: int = 2**62) -> list[Round]:
        rows = self.rows(
            "SELECT record FROM rounds WHERE number BETWEEN ? AND ? ORDER BY number", first, last
        )
        return msgspec.json.decode(f"[{','.join(row[0] for row in rows)}]", type=list[Round])

    def save_round(self, round: Round) -> None:
        self.execute("INSERT OR REPLACE INTO rounds VALUES (?, ?)", round.number, as_json(round))

    def task_counts(self, stage: Stage) -> dict[TaskStatus, int]:
        sql = "SELECT status, count(*) FROM tasks WHERE round = ? AND kind = ? GROUP BY status"
        return {row[0]: row[1] for row in self.rows(sql, stage.round, stage.kind)}

    def prune(self, run: Run) -> None:
        """Drop old tasks and heads. A round's summary, the best head and each bundle's first head stay."""
        oldest = run.round - run.settings.keep_rounds
        self.execute("DELETE FROM tasks WHERE round <= ?", oldest)
        self.execute(
            "DELETE FROM heads WHERE round <= ? AND parent IS NOT NULL AND sha256 NOT IN (?, ?)",
            *(oldest, run.head, run.best or ""),
        )


def as_json(message: msgspec.Struct | None) -> str | None:
    """A record as a column's text, which SQLite's JSON functions can read."""
    return None if message is None else msgspec.json.encode(message).decode()
