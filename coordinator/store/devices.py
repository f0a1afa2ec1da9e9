"""The table of devices: who has enrolled, whether they are there, and the latest that each has reported."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

import msgspec

from ...federation.run import Phase
from ...protocol.messages import Bench, CheckIn, Cost, Hardware, Metrics, Receipt
from ...protocol.tensors import Tensors, pack, unpack
from ...storage.sql import Sql, as_json
from .roster import Roster

_STATUSES = (
    "SELECT id, name, reason, seen_at, accepted, refused, late, examples, "
    "'[' || coalesce(hardware, 'null') || ',' || coalesce(cost, 'null') || ',' "
    "|| coalesce(metrics, 'null') || ']' FROM devices"
)
_ROWS_AT_ONCE = 2000
_NEXT_ID = "(SELECT coalesce(max(id), 0) + 1 FROM devices)"  # a sequence would leave gaps
_decode_reports = msgspec.json.Decoder(tuple[Hardware | None, Cost | None, Metrics | None]).decode


class DeviceStatus(msgspec.Struct, frozen=True):
    """A device, with the latest of each thing that it has reported."""

    id: int
    name: str
    state: str
    reason: str
    seen_at: float | None
    accepted: int
    refused: int
    late: int
    examples: int | None
    hardware: Hardware | None
    cost: Cost | None
    metrics: Metrics | None


class Enrolled(NamedTuple):
    id: int
    nonce_hash: str
    revoked: bool


class Presence(NamedTuple):
    """A device was heard at `seen_at`, is expected again at `due_at`, and counts as away from `gone_at`."""

    seen_at: float
    due_at: float
    gone_at: float


class Devices:
    def __init__(self, database: Sql, roster: Roster) -> None:
        self._database, self._roster = database, roster

    def enrol(self, name: str, nonce_hash: str, now: float) -> Enrolled:
        """The device of that name, which is added unless it is there. One that has left makes way."""
        self._database.execute(
            "UPDATE devices SET name = name || ' (left, #' || id || ')' WHERE name = ? AND state = 'left' "
            "AND NOT EXISTS (SELECT 1 FROM devices AS other "
            "WHERE other.name = devices.name || ' (left, #' || devices.id || ')')",
            name,
        )
        sql = (
            f"INSERT INTO devices (id, name, nonce_hash, enrolled_at) VALUES ({_NEXT_ID}, ?, ?, ?) "
            "ON CONFLICT DO NOTHING"
        )
        self._database.execute(sql, name, nonce_hash, now)
        [row] = self._database.rows("SELECT id, nonce_hash, revoked FROM devices WHERE name = ?", name)
        return Enrolled(*row)

    def set_nonce(self, device: int, nonce_hash: str) -> None:
        self._database.execute("UPDATE devices SET nonce_hash = ? WHERE id = ?", nonce_hash, device)

    def note_departure(self, device: int) -> None:
        """The row stays, since past rounds name it. It is shut out as a revoked one is."""
        self._database.execute(
            "UPDATE devices SET state = 'left', revoked = 1, gone_at = 0, reason = '', nonce_hash = '', "
            "keys = NULL, hardware = NULL, cost = NULL, metrics = NULL, bench = NULL WHERE id = ?",
            device,
        )

    def name(self, device: int) -> str:
        return self._database.value("SELECT name FROM devices WHERE id = ?", device)

    def revoke(self, name: str) -> int | None:
        """Returns the device's id, if there is one of that name."""
        self._database.execute("UPDATE devices SET revoked = 1, gone_at = 0 WHERE name = ?", name)
        return self._database.value("SELECT id FROM devices WHERE name = ?", name)

    def note_check_ins(self, rows: Iterable[tuple[int, CheckIn, str, Presence]]) -> None:
        """Each has a device, its message, why it is unable, and its presence."""

        def values(device: int, said: CheckIn, unable: str, presence: Presence) -> tuple:
            state, reason = ("unable", unable) if unable else (said.state, said.reason)
            reported = said.keys, said.floor, as_json(said.hardware)
            return said.news, state, reason, said.bundle, *reported, *presence, device

        self._database.execute_many(
            "UPDATE devices SET news = ?, state = ?, reason = ?, bundle = ?, keys = ?, floor = ?, "
            "hardware = coalesce(?, hardware), seen_at = ?, due_at = ?, gone_at = ?, training_until = 0, "
            "revision = (SELECT max(revision) + 1 FROM devices) "  # which spares the trigger's second write
            "WHERE id = ? AND revoked = 0",
            [values(*row) for row in rows],
        )

    def note_asked(self, phase: Phase) -> None:
        """Whoever is asked has had the chance to pass their news on."""
        asked = "SELECT device FROM tasks WHERE round = ? AND kind = ?"
        self._database.execute(
            f"UPDATE devices SET news = 0 WHERE news = 1 AND id IN ({asked})", phase.round, phase.kind
        )

    def note_presence(self, device: int, presence: Presence) -> None:
        sql = "UPDATE devices SET seen_at = ?, due_at = ?, gone_at = ?, training_until = 0 WHERE id = ?"
        self._database.execute(sql, *presence, device)

    def note_update(self, device: int, receipt: Receipt, examples: int | None) -> None:
        """A masked one has no count of `examples`, and is credited only once its sum has been used."""
        sql = (
            "UPDATE devices SET accepted = accepted + ?, refused = refused + ?, "
            "examples = coalesce(?, examples) WHERE id = ?"
        )
        self._database.execute(sql, examples is not None, receipt.status == "refused", examples, device)

    def credit(self, names: Iterable[str]) -> None:
        """Count one more accepted update for each."""
        sql = "UPDATE devices SET accepted = accepted + 1 WHERE name = ?"
        self._database.execute_many(sql, [(name,) for name in names])

    def note_training(self, device: int, now: float, trusted_s: float) -> None:
        sql = "UPDATE devices SET seen_at = ?, training_until = ? WHERE id = ?"
        self._database.execute(sql, now, now + trusted_s, device)

    def note_missed_deadline(self, phase: Phase, asked_by: float) -> None:
        """Those who have not answered may be gone for good, so no round waits on them until they check in."""
        sql = (
            "UPDATE devices SET late = late + 1, gone_at = 0 WHERE id IN "
            "(SELECT device FROM tasks "
            "WHERE round = ? AND kind = ? AND status = 'pending' AND issued_at <= ?)"
        )
        self._database.execute(sql, phase.round, phase.kind, asked_by)

    def save_report(
        self, device: int, kind: Literal["cost", "metrics", "bench"], report: msgspec.Struct | None
    ) -> None:
        self._database.execute(f"UPDATE devices SET {kind} = ? WHERE id = ?", as_json(report), device)

    def count(self) -> int:
        return self._database.value("SELECT max(id) FROM devices") or 0  # none is ever deleted

    def count_staying(self, up_to: int) -> int:
        """Devices with that id or a lower one that have not left."""
        left = self._database.value("SELECT count(*) FROM devices WHERE id <= ? AND state = 'left'", up_to)
        return min(up_to, self.count()) - left

    def statuses(self, now: float) -> list[DeviceStatus]:
        return list(self.each_status(now))

    def each_status(self, now: float) -> Iterator[DeviceStatus]:
        """Every device's, by name, with few in memory at once."""
        last = ""
        while found := self._statuses(f"WHERE name > ? ORDER BY name LIMIT {_ROWS_AT_ONCE}", last, now):
            yield from found
            last = found[-1].name

    def status(self, device: int, now: float) -> DeviceStatus | None:
        return next(iter(self._statuses("WHERE id = ?", device, now)), None)

    def _statuses(self, which: str, parameter: object, now: float) -> list[DeviceStatus]:
        rows, found = self._database.rows(f"{_STATUSES} {which}", parameter), []
        states = self._roster.shown_states([row[0] for row in rows], now)
        for (id, name, reason, *counts, reports), state in zip(rows, states, strict=True):
            reason = (
                "" if state in ("away", "revoked") else reason
            )  # it is for the state that the device gave
            fields: list = [*counts, *_decode_reports(reports)]
            found.append(DeviceStatus(id, name, state, reason, *fields))
        return found

    def enrolled_at(self, device: int) -> float:
        return self._database.value("SELECT enrolled_at FROM devices WHERE id = ?", device)

    def hardware(self, device: int) -> Hardware:
        """Of a device that has reported it."""
        record = self._database.value("SELECT hardware FROM devices WHERE id = ?", device)
        return self._database.decoded(record, Hardware)

    def cost(self, device: int) -> Cost:
        """Of a device that has reported one."""
        record = self._database.value("SELECT cost FROM devices WHERE id = ?", device)
        return self._database.decoded(record, Cost)

    def bench(self, device: int) -> Bench | None:
        record = self._database.value("SELECT bench FROM devices WHERE id = ?", device)
        return record and msgspec.json.decode(record, type=Bench)

    def add_simulated(self, examples: Mapping[str, int], now: float) -> None:
        self._database.execute_many(
            "INSERT INTO devices (id, name, nonce_hash, enrolled_at, state, examples) "
            f"VALUES ({_NEXT_ID}, ?, '', ?, 'simulated', ?) ON CONFLICT DO NOTHING",
            [(name, now, count) for name, count in examples.items()],
        )

    def note_simulated(self, rounds: Iterable[tuple[str, int, int, Metrics | None]]) -> None:
        """For each name: how many more of its updates were accepted and refused, and any new metrics."""
        self._database.execute_many(
            "UPDATE devices SET accepted = accepted + ?, refused = refused + ?, "
            "metrics = coalesce(?, metrics) WHERE name = ?",
            [(accepted, refused, as_json(metrics), name) for name, accepted, refused, metrics in rounds],
        )

    def simulated_memories(self) -> dict[str, Tensors]:
        return {row[0]: unpack(row[1]) for row in self._database.rows("SELECT * FROM simulated_memories")}

    def save_simulated_memories(self, memories: Mapping[str, Tensors]) -> None:
        rows = [(name, pack(memory)) for name, memory in memories.items()]
        self._database.execute_many(
            "INSERT INTO simulated_memories VALUES (?, ?) "
            "ON CONFLICT (device) DO UPDATE SET tensors = excluded.tensors",
            rows,
        )
