"""Deciding when each check-in is answered, and with what. All of it happens inside a store's transaction."""

from msgspec.structs import replace

from ...federation.run import Run
from ...protocol.messages import HEARTBEAT_S, MAX_WAIT_S, CheckInReply
from ..store import Store
from .answers import GRACE_S, take_check_in
from .holds import Holds
from .replies import has_only_an_old_head, is_news, reply_for
from .requests import Arrival, Outcomes

SILENCE_S = 2 * HEARTBEAT_S + GRACE_S
"""After this, a device that has sent no heartbeat no longer shows as training."""


class Dispatcher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.run: Run | None = None
        self._have_drawn_heard = True
        self.holds = Holds()
        self.awaited = frozenset[int]()

    def follow(self, run: Run) -> None:
        if run != self.run:
            # Tasks are issued only as the run's record changes, so who has one can be remembered until then.
            self.awaited = frozenset(self._store.tasks.pending_devices(run) if run.phase else ())
            self._have_drawn_heard = False
            if self.run is None or _what_all_hear(run) != _what_all_hear(self.run):
                self.holds.note_news()
            self.run = run

    def dispatch(self, arrivals: list[Arrival], run: Run, now: float, outcomes: Outcomes) -> None:
        """Add to `outcomes` the answers that are due, to these check-ins and to those that are held."""
        self.follow(run)
        if not self._have_drawn_heard:
            self._answer_news(self.holds.of(self.awaited), run, now, outcomes, for_tasks=True)
            self._have_drawn_heard = True
        for arrival in arrivals:
            for abandoned in self.holds.of([arrival.device] if arrival.sharing != "copy" else []):
                self._end_hold(abandoned, replace(self._reply(abandoned, run), task=None), outcomes)
            self._answer_or_hold(arrival, run, now, outcomes)
        in_rounds = not (run.done or run.resting or run.paused)
        self._answer_news(self.holds.next_in_turn(now, in_rounds), run, now, outcomes)
        for arrival in self.holds.ended(now, MAX_WAIT_S):
            self._end_hold(arrival, self._final(arrival, self._reply(arrival, run), now), outcomes)

    def _end_hold(self, arrival: Arrival, outcome: CheckInReply, outcomes: Outcomes) -> None:
        """Only with its outcome in hand, so that a failing store leaves none unheld and unanswered."""
        outcomes[arrival.future] = outcome
        self.holds.release(arrival.device)

    def _answer_or_hold(self, arrival: Arrival, run: Run, now: float, outcomes: Outcomes) -> None:
        reply = self._reply(arrival, run)
        if arrival.sharing == "copy":  # it gets heads, and leaves no mark on the original's record
            outcomes[arrival.future] = replace(reply, wait_s=MAX_WAIT_S)
        elif arrival.held_until is None:
            outcomes[arrival.future] = self._final(arrival, reply, now)
        elif has_only_an_old_head(reply, arrival.message) and not reply.unable:
            self.holds.keep(arrival, is_behind=True)
        elif _is_worth_telling(reply, arrival):
            outcomes[arrival.future] = self._final(arrival, reply, now)
        else:
            self.holds.keep(arrival, is_behind=False)

    def _answer_news(
        self, held: list[Arrival], run: Run, now: float, outcomes: Outcomes, *, for_tasks: bool = False
    ) -> None:
        for arrival in held:
            reply = self._reply(arrival, run)
            if _is_worth_telling(reply, arrival):
                self._end_hold(arrival, self._final(arrival, reply, now), outcomes)
            elif for_tasks:  # it may have been drawn, while it was held, for what it cannot do
                take_check_in(
                    self._store, run, arrival.device, replace(arrival.message, report=None), "", now
                )

    def _reply(self, arrival: Arrival, run: Run) -> CheckInReply:
        may_have_task = arrival.device in self.awaited and arrival.sharing != "copy"
        return reply_for(self._store, run, arrival, may_have_task)

    def _final(self, arrival: Arrival, reply: CheckInReply, now: float) -> CheckInReply:
        message, task = arrival.message, reply.task
        if task and task.kind == "train":
            self._store.devices.note_training(arrival.device, now, SILENCE_S)
        if task or is_news(reply, message) or reply.unable != arrival.unable:
            return reply
        return replace(reply, wait_s=arrival.wait_s + arrival.paused_s) if reply.resting else reply


def _what_all_hear(run: Run) -> object:
    settings = run.phase.settings if run.phase else run.settings
    return (
        run.served,
        run.bundle,
        run.done,
        run.resting,
        run.schedule_state.stalled,
        run.earlier_labels,
        settings,
    )


def _is_worth_telling(reply: CheckInReply, arrival: Arrival) -> bool:
    return bool(reply.task) or is_news(reply, arrival.message) or reply.unable != arrival.unable
