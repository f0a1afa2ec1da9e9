"""Noticing that several agents share one enrolment, as they do when a home has been copied.

An agent draws an id when it starts. After a restart the old id is never heard again, so two ids that take
turns are two agents. This is kept in memory, and found out afresh after the coordinator restarts.
"""

import threading
from dataclasses import dataclass

from ...protocol.messages import CheckIn, Sharing

_MOST_AGENTS = 16
_REMEMBERED_S = 3600.0
"""An agent is silent while it trains, and must not come back as a newcomer."""


@dataclass(slots=True)
class _Agent:
    id: str
    moved: bool
    first_at: float
    last_at: float
    gone_at: float
    sharing: Sharing | None = None

    def is_beside(self, other: "_Agent") -> bool:
        return self.last_at > other.first_at and other.last_at > self.first_at


class Copies:
    """Threads share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._agents: dict[int, list[_Agent]] = {}  # by device, from the one that was heard longest ago

    def hear(self, device: int, message: CheckIn, now: float, gone_at: float) -> tuple[Sharing | None, bool]:
        """The agent's part in a shared enrolment if it has one, and whether that has just changed.

        The original is the one whose home has not moved, or else the one that was heard first.
        """
        if message.agent is None:
            return None, False
        with self._lock:
            known = self._agents.get(device, [])
            newcomer = _Agent(message.agent, message.moved, now, now, gone_at)
            agent = next((each for each in known if each.id == message.agent), newcomer)
            agent.last_at, agent.gone_at, before = now, gone_at, agent.sharing
            others = [each for each in known if each is not agent and each.gone_at > now - _REMEMBERED_S]
            self._agents[device] = [*others, agent][-_MOST_AGENTS:]
            beside = [each for each in others if each.gone_at > now and each.is_beside(agent)]
            first = min([*beside, agent], key=lambda each: (each.moved, each.first_at))
            agent.sharing = ("original" if first is agent else "copy") if beside else None
            return agent.sharing, agent.sharing != before
