"""The table of what each round cost its devices."""

import msgspec

from ...federation.history import Validation
from ...protocol.messages import Cost
from ...storage.sql import Sql

_SUMS = (
    "reports",
    "emulated",
    "bytes_up",
    "bytes_down",
    "cpu_s",
    "measured",
    "measured_j",
    "estimated",
    "estimated_j",
)
_ADD = (
    "INSERT INTO costs SELECT round, 1, "
    "CASE WHEN json_extract(hardware, '$.emulated') IS NULL THEN 0 ELSE 1 END, "
    "?, ?, ?, ?, ?, ?, ? FROM tasks JOIN devices ON devices.id = device "
    "WHERE tasks.id = ? AND device = ? AND kind = 'train' AND tasks.cost IS NULL "
    "ON CONFLICT (round) DO UPDATE SET "
    + ", ".join(f"{name} = costs.{name} + excluded.{name}" for name in _SUMS)
)
_UPDATES = (
    "CAST(json_extract(record, '$.accepted') AS BIGINT) "
    "+ coalesce(CAST(json_extract(record, '$.refused') AS BIGINT), 0)"
)
_SO_FAR = (
    f"SELECT number, total(max({_UPDATES}, coalesce(reports, 0))) OVER upto AS updates, "
    f"{', '.join(f'total({name}) OVER upto AS {name}' for name in _SUMS)} "
    "FROM rounds LEFT JOIN costs ON round = number WINDOW upto AS (ORDER BY number)"
)
_SAMPLED = (
    "SELECT max(number) FROM rounds WHERE json_extract(record, '$.validation') IS NOT NULL "
    "GROUP BY (number + ?1 - 2) / ?1 UNION SELECT max(number) FROM rounds"
)


class CostSoFar(msgspec.Struct, frozen=True, kw_only=True):
    """What all rounds up to `round` cost, summed over devices, and how that round's head did.

    Of the `updates`, `reports` came with a cost, and `emulated` of those were from emulated devices. Energy
    was `measured` for some and `estimated` for others. A sum that has no report in it is null.
    """

    round: int
    validation: Validation | None
    updates: int
    reports: int
    emulated: int
    bytes_up: int | None
    bytes_down: int | None
    cpu_s: float | None
    measured: int
    measured_j: float | None
    estimated: int
    estimated_j: float | None


class CostsByRound:
    def __init__(self, database: Sql) -> None:
        self._database = database

    def add(self, task: str, device: int, cost: Cost) -> None:
        """Count a training task's cost towards its round, open or closed, unless the task has one already."""
        measured = estimated = (0, 0.0)
        if cost.energy and cost.energy.estimated:
            estimated = 1, cost.energy.energy_j
        elif cost.energy:
            measured = 1, cost.energy.energy_j
        figures = cost.bytes_up, cost.bytes_down, cost.cpu_s, *measured, *estimated
        self._database.execute(_ADD, *figures, task, device)

    def by_round(self) -> list[CostSoFar]:
        return self._so_far("")

    def sampled(self, step: int) -> list[CostSoFar]:
        """The last validated round of every `step`, and the last round of all."""
        return self._so_far(f"WHERE number IN ({_SAMPLED})", step)

    def _so_far(self, which: str, *parameters: object) -> list[CostSoFar]:
        rows = self._database.rows(
            "SELECT so_far.*, json_extract(record, '$.validation') AS validation "
            f"FROM ({_SO_FAR}) AS so_far JOIN rounds USING (number) {which} ORDER BY number",
            *parameters,
        )
        return [
            CostSoFar(
                round=row["number"],
                validation=row["validation"] and self._database.decoded(row["validation"], Validation),
                updates=int(row["updates"]),
                reports=int(row["reports"]),
                emulated=int(row["emulated"]),
                bytes_up=int(row["bytes_up"]) if row["reports"] else None,
                bytes_down=int(row["bytes_down"]) if row["reports"] else None,
                cpu_s=round(row["cpu_s"], 4) if row["reports"] else None,
                measured=int(row["measured"]),
                measured_j=round(row["measured_j"], 9) if row["measured"] else None,
                estimated=int(row["estimated"]),
                estimated_j=round(row["estimated_j"], 9) if row["estimated"] else None,
            )
            for row in rows
        ]
