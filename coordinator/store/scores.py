"""The tables of a finished simulation's scores, and of where a timed one stands."""

import msgspec

from ...storage.sql import Sql, as_json, sole_row


class ScoreRow(msgspec.Struct, frozen=True):
    """One way of scoring, from 0 to 100. `auc` runs from 0 to 1, for two labels only."""

    macro_precision: float
    macro_recall: float
    macro_f1: float
    weighted_f1: float
    auc: float | None
    micro_f1: float | None = None


class FinalScores(msgspec.Struct, frozen=True, kw_only=True):
    """What `simulate` printed for the head of `round`, on the data's `split`.

    `macro_f1` is the shared head's over all the scored examples, and `pooled` is that on the whole split.
    `personal` and `shared` are means over devices, with their personal parts and without. The `interval` is
    the 90% one of `macro_f1`, from so many `examples`, which were scored in so many `folds`.
    """

    data: str
    split: str
    round: int
    macro_f1: float | None
    pooled: ScoreRow | None
    personal: ScoreRow | None
    shared: ScoreRow | None
    interval: tuple[float, float] | None = None
    examples: int = 0
    folds: int = 1


class SimulationScores:
    def __init__(self, database: Sql) -> None:
        self._database = database

    def find(self) -> FinalScores | None:
        record = self._database.value("SELECT record FROM scores")
        return None if record is None else self._database.decoded(record, FinalScores)

    def moment(self) -> bytes | None:
        return self._database.value("SELECT record FROM simulated_moment")

    def save_moment(self, moment: bytes) -> None:
        self._database.execute("DELETE FROM simulated_moment")
        self._database.execute("INSERT INTO simulated_moment VALUES (?)", moment)

    def save(self, scores: FinalScores) -> None:
        self._database.execute(sole_row("scores", "record"), as_json(scores))
