"""What becomes of a device's answer to a task. Only a task's first answer counts, and only in its phase."""

from ..protocol.messages import Receipt
from ..protocol.settings import Settings
from .ledger import TaskStatus


def settled(status: TaskStatus, reason: str, round: int) -> Receipt | None:
    """The receipt for an answer that comes twice or too late, or None if its task is still open."""
    if status == "pending":
        return None
    if status in ("accepted", "refused"):
        return Receipt(status, reason)
    return Receipt("late", f"Round {round} went on without it. Check in for new work.")


def credited_examples(claimed: int, settings: Settings) -> int:
    return min(claimed, settings.max_examples)
