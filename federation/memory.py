"""Which training periods a run's head has learned from. Devices compare that with their own texts' marks.

Nothing here is about any one device. It is stored with the run, so its fields' names are fixed.
"""

import secrets
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ..protocol.labels import LabelList
from ..protocol.messages import MOST_PERIODS
from .history import CLEAR_OF_NOISE

_RANDOM_IDS = 2**20


class Teaching(msgspec.Struct, frozen=True):
    """No head up to round `after` had a label's texts. So many were counted, with noise of `variance`."""

    after: int = 0
    texts: float = 0.0
    variance: float = 0.0

    @property
    def has_texts(self) -> bool:
        return self.texts > CLEAR_OF_NOISE * self.variance**0.5

    @property
    def may_have_texts(self) -> bool:
        return self.texts > (CLEAR_OF_NOISE - 1) * self.variance**0.5


class Memory(msgspec.Struct, frozen=True, kw_only=True):
    """`latest` is the id of the newest period. The run's counts include the surveys of those in `surveyed`.

    `learned` has, by id, the last round of each period that the head stands for. `gone` is the number of
    devices that had trained and then left or erased their examples, when the run last made up for them.
    `teaching` is by labels' ids.
    """

    latest: int = 0
    surveyed: tuple[int, ...] = ()
    learned: dict[int, int] = {}
    gone: int = 0
    teaching: dict[str, Teaching] = {}

    def next_id(self, *, is_simulated: bool = False) -> int:
        """Ids rise. Their low bits are random, so a restored backup does not repeat one that it has lost."""
        salt = 0 if is_simulated else secrets.randbelow(_RANDOM_IDS)
        return (self.latest // _RANDOM_IDS + 1) * _RANDOM_IDS + salt

    def after_survey(self, period: int) -> "Memory":
        return replace(self, latest=period, surveyed=(*self.surveyed, period)[-MOST_PERIODS:])

    def with_texts(self, labels: LabelList, counts: Sequence[float], spread: float, round: int) -> "Memory":
        """Once so many texts of each label have been counted, for the heads after a `round` to learn."""
        teaching = dict(self.teaching)
        for label, count in zip(labels.labels, counts, strict=False):
            known = teaching.get(label.id)
            if known and known.has_texts:
                continue
            found = Teaching(round if known else 0, float(count), float(spread) ** 2)
            if known and not found.has_texts:  # several counts together may stand out from their noise
                found = Teaching(round, found.texts + known.texts, found.variance + known.variance)
            teaching[label.id] = found if found.has_texts or not known else replace(found, after=known.after)
        return replace(self, teaching=teaching)

    def after_period(self, last_round: int) -> "Memory":
        learned = self.learned | {self.latest: last_round}
        return replace(self, learned=dict(list(learned.items())[-MOST_PERIODS:]))

    def back_to(self, round: int) -> "Memory":
        """What a head of that round knows. With 0, all texts are to be learned again."""
        learned = {period: last for period, last in self.learned.items() if last <= round}
        return replace(self, latest=self.next_id(), learned=learned)
