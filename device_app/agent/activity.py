"""What the agent tells its owner, in the log and in `status`."""

import logging

from ...protocol.errors import EdgewitError
from ...protocol.messages import CheckInReply, DeviceState
from ..holding import HELD_BACK
from ..store import Store
from ..store.facts import Activity, Contribution, Holding

log = logging.getLogger(__name__)

_IS_COPY = (
    "This home is a copy of a device that is running elsewhere, so it gets no tasks. To make it a device "
    "of its own, stop this agent and run `edgewit device join URL --token TOKEN`. Its examples stay."
)
_HAS_COPY = "A copy of this home is running too, and gets no tasks until it joins as a device of its own."
_ADD_ROUNDS = "They still shape its own predictions, and the operator can add rounds."


def explain(store: Store, reply: CheckInReply, state: DeviceState, reason: str) -> tuple[str, str]:
    """The state and reason to show, given the device's own and what the coordinator said."""
    if reply.sharing == "copy":
        return "copy", _IS_COPY
    if reply.unable:
        return "unable", reply.unable
    sentences = [
        reason,
        HELD_BACK * store.fact(Holding).is_held,
        reply.waiting,
        _HAS_COPY if reply.sharing else "",
    ]
    shown = "done" if reply.done else "resting" if reply.resting and state != "preparing" else state
    if reply.resting and state != "preparing":
        sentences.insert(0, reply.resting)
    elif reply.done and state != "no_examples":
        sentences.insert(0, _unused(store))
    return shown, " ".join(filter(None, sentences))


def _unused(store: Store) -> str:
    if store.fact(Contribution).never:
        return f"The run has ended, and this device's examples have trained nothing in it. {_ADD_ROUNDS}"
    if store.examples.has_news() and store.fact(Contribution).revision is not None:
        return f"The run has ended, so the latest changes to the examples have trained nothing. {_ADD_ROUNDS}"
    return ""


def note(store: Store, state: str, reason: str, round: int | None = None) -> None:
    """The log gets a line only when something has changed."""
    try:
        before = store.fact(Activity)
        now = Activity(state, reason, before.round if round is None else round)
        if (now.state, now.reason) != (before.state, before.reason):
            log.info("%s", f"{state.replace('_', ' ').capitalize()}. {reason}".rstrip())
        if now != before:
            with store.transaction(durable=False):
                store.save(now)
    except EdgewitError as error:
        log.error("%s", error)
