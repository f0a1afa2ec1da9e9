"""Deciding when each check-in is answered, and with what. All of it happens inside a store's transaction."""

from msgspec.structs import replace

from ...federation.run import Run
from ...protocol.messages import HEARTBEAT_S, MAX_WAIT_S, Orders
from ..store import Store
from .answers import GRACE_S, take_check_in
from .holds import Holds
from .orders import has_only_an_old_head, is_news, orders_for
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
                self._end_hold(abandoned, replace(self._orders(abandoned, run), task=None), outcomes)
            self._answer_or_hold(arrival, run, now, outcomes)
        in_rounds = not (run.done or run.resting or run.paused)
        self._answer_news(self.holds.next_in_turn(now, in_rounds), run, now, outcomes)
        for arrival in self.holds.ended(now, MAX_WAIT_S):
            self._end_hold(arrival, self._final(arrival, self._orders(arrival, run), now), outcomes)

    def _end_hold(self, arrival: Arrival, outcome: Orders, outcomes: Outcomes) -> None:
        """Only with its outcome in hand, so that a failing store leaves none unheld and unanswered."""
        outcomes[arrival.future] = outcome
        self.holds.release(arrival.device)

    def _answer_or_hold(self, arrival: Arrival, run: Run, now: float, outcomes: Outcomes) -> None:
        orders = self._orders(arrival, run)
        if arrival.sharing == "copy":  # it gets heads, and leaves no mark on the original's record
            outcomes[arrival.future] = replace(orders, wait_s=MAX_WAIT_S)
        elif arrival.held_until is None:
            outcomes[arrival.future] = self._final(arrival, orders, now)
        elif has_only_an_old_head(orders, arrival.message) and not orders.unable:
            self.holds.keep(arrival, is_behind=True)
        elif _is_worth_telling(orders, arrival):
            outcomes[arrival.future] = self._final(arrival, orders, now)
        else:
            self.holds.keep(arrival, is_behind=False)

    def _answer_news(
        self, held: list[Arrival], run: Run, now: float, outcomes: Outcomes, *, for_tasks: bool = False
    ) -> None:
        for arrival in held:
            orders = self._orders(arrival, run)
            if _is_worth_telling(orders, arrival):
                self._end_hold(arrival, self._final(arrival, orders, now), outcomes)
            elif for_tasks:  # it may have been drawn, while it was held, for what it cannot do
                take_check_in(
                    self._store, run, arrival.device, replace(arrival.message, report=None), "", now
                )

    def _orders(self, arrival: Arrival, run: Run) -> Orders:
        may_have_task = arrival.device in self.awaited and arrival.sharing != "copy"
        return orders_for(self._store, run, arrival, may_have_task)

    def _final(self, arrival: Arrival, orders: Orders, now: float) -> Orders:
        message, task = arrival.message, orders.task
        if task and task.kind == "train":
            self._store.devices.note_training(arrival.device, now, SILENCE_S)
        if task or is_news(orders, message) or orders.unable != arrival.unable:
            return orders
        return replace(orders, wait_s=arrival.wait_s + arrival.paused_s) if orders.resting else orders


def _what_all_hear(run: Run) -> object:
    settings = run.phase.settings if run.phase else run.settings
    return run.served, run.bundle, run.done, run.resting, run.earlier_labels, settings


def _is_worth_telling(orders: Orders, arrival: Arrival) -> bool:
    return bool(orders.task) or is_news(orders, arrival.message) or orders.unable != arrival.unable
