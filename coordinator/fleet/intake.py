"""Writing a group of devices' requests to the store, inside its transaction."""

import logging

from msgspec.structs import replace

from ...federation.run import Run
from ...models.head import Head
from ...protocol.messages import MAX_WAIT_S, Receipt
from .. import tokens
from ..errors import CutShort, NotFound
from ..store import Store
from ..store.devices import Presence
from .answers import GRACE_S, take_check_in, take_upload
from .dispatch import SILENCE_S, Dispatcher
from .replies import has_news, pace_s, pause_s, why_left_out
from .requests import Arrival, Beat, Outcomes, Request, Upload

log = logging.getLogger(__name__)


class Intake:
    """`most_held` check-ins may be held open at once. The others are told when to come back."""

    def __init__(self, store: Store, dispatcher: Dispatcher, most_held: int) -> None:
        self._store, self._dispatcher, self.most_held = store, dispatcher, most_held
        self._head: Head | None = None

    def take(self, group: list[Request], run: Run, now: float, outcomes: Outcomes) -> bool:
        """Add to `outcomes` all but those of check-ins. Returns whether a task may have been answered."""
        for request in group:
            try:
                if isinstance(request, Upload):
                    outcomes[request.future] = self._take_upload(request, run, now)
                elif isinstance(request, Beat):
                    outcomes[request.future] = self._take_beat(request, now)
            except (NotFound, CutShort) as error:
                outcomes[request.future] = error
        arrivals = [each for each in group if isinstance(each, Arrival) and each.sharing != "copy"]
        answered = bool(arrivals) and self._take_check_ins(arrivals, run, now)
        return answered or any(isinstance(request, Upload) for request in group)

    def _take_upload(self, upload: Upload, run: Run, now: float) -> Receipt:
        if self._head is None or self._head.sha256 != run.head:
            self._head = self._store.head(run.head)
        return take_upload(self._store, run, self._head, upload, now)

    def _take_beat(self, beat: Beat, now: float) -> Receipt:
        """It changes how the device is shown, and never who is asked or waited for."""
        if self._store.tasks.state(beat.task, beat.device) is None:
            raise NotFound("This device has no task with that id. Check in for new work.")
        self._store.devices.note_training(beat.device, now, SILENCE_S)
        return Receipt("accepted")

    def _take_check_ins(self, arrivals: list[Arrival], run: Run, now: float) -> bool:
        store, dispatcher, rows = self._store, self._dispatcher, []
        dispatcher.follow(run)
        room = self.most_held - len(dispatcher.holds)
        enrolled = store.devices.count() if room < len(arrivals) else 0
        for arrival in arrivals:
            device, message = arrival.device, replace(arrival.message, news=has_news(run, arrival.message))
            tokens.renew(store, arrival.holder)
            arrival.unable = why_left_out(run, message)
            if message.hold and room > 0:
                arrival.held_until, room = now + MAX_WAIT_S, room - 1
            elif message.hold:
                arrival.wait_s = pace_s(run, enrolled, device in dispatcher.awaited)
            if message.hold:
                arrival.paused_s = max(pause_s(run, message, now) - arrival.wait_s, 0)
            self._note_changes(arrival, now)
            rows.append((device, message, arrival.unable, _presence(arrival, now)))
        store.devices.note_check_ins(rows)
        answered = False
        for each in arrivals:
            if each.message.report or each.device in dispatcher.awaited:
                answered |= take_check_in(store, run, each.device, each.message, each.unable, now)
        return answered

    def _note_changes(self, arrival: Arrival, now: float) -> None:
        store = self._store
        known = arrival.unable and store.devices.status(arrival.device, now)
        if known and known.reason != arrival.unable:
            log.warning("The device %s is left out. %s", known.name, arrival.unable)


def _presence(arrival: Arrival, now: float) -> Presence:
    may_stay_away = arrival.held_until is not None or (arrival.unable and not arrival.wait_s)
    away_s = MAX_WAIT_S if may_stay_away else arrival.wait_s
    return Presence(now, now + arrival.wait_s + arrival.paused_s, now + away_s + arrival.paused_s + GRACE_S)
