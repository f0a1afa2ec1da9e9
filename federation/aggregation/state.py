"""What an aggregation remembers between batches. It is stored, so its fields' names are fixed."""

import msgspec


class Retry(msgspec.Struct, frozen=True):
    """A sum that has been dropped so many times in a row, why it last was, and who `declined` to be in it."""

    purpose: str
    tries: int
    dropped_at: float
    reason: str
    declined: tuple[str, ...] = ()


class AggregationState(msgspec.Struct, frozen=True, kw_only=True):
    """How many sums have `begun`, how many were `noisy`, and the `most` of those that one device was in.

    `committee` names the members of the latest sum's, in their order. Answers go unmasked until the run has
    rested `unmasked_until` times.
    """

    begun: int = 0
    noisy: int = 0
    most: int = 0
    retry: Retry | None = None
    committee: tuple[str, ...] = ()
    unmasked_until: int = 0

    @property
    def owes_validation(self) -> bool:
        return self.retry is not None and self.retry.purpose == "evaluate"
