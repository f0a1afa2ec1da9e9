"""What an operator can do to a run. The dashboard and the commands call the same functions."""

import time

from msgspec.structs import replace

from ..federation.changes import rolled_back
from ..federation.labels import with_todays_labels
from ..federation.resting import last_round_of_period, woken
from ..federation.run import Run, restarted
from . import tokens
from .errors import Conflict, NotFound
from .reports.labels import warning_of_lack
from .store import Store

MOST_ADDED = 10**6


def pause(store: Store) -> None:
    """Hand out no more tasks, and stop the clock. Work that is under way may still arrive."""
    with store.transaction():
        run = live_run(store)
        if not run.paused:
            store.events.add("pause", run.round, "Paused the run.", time.time())
        store.save_run(run, paused=True)


def resume(store: Store) -> None:
    """Go on after a pause or a stop."""
    with store.transaction():
        run = live_run(store)
        if run.paused or run.stopped:
            now, since = time.time(), store.events.latest(1, ("pause",))
            if run.phase and since:
                paused_s = max(now - max(since[0].at, run.phase.started_at), 0)
                run = replace(run, phase=replace(run.phase, paused_s=run.phase.paused_s + paused_s))
                store.tasks.postpone(run.round, paused_s)
            store.save_run(restarted(run, now), paused=False, failure="", stopped=False)
            store.events.add("resume", run.round, "Resumed the run.", now)


def stop(store: Store) -> None:
    """End the run now. An open round is called off, and devices keep the served head."""
    with store.transaction():
        run = live_run(store)
        if not run.stopped:
            store.events.add("stop", run.round, "Stopped the run.", time.time())
        store.save_run(store.cancel_phase(run), stopped=True, paused=False, failure="")


def add_rounds(store: Store, count: int) -> None:
    """Run `count` more rounds than planned. A stopped run goes on for that many."""
    with store.transaction():
        run = live_run(store)
        if run.exhausted:
            raise Conflict(
                "The privacy budget is spent. To go on, raise it: `edgewit coordinator set DIR dp_epsilon=N`."
            )
        if not 1 <= count <= MOST_ADDED:
            raise Conflict(f"Add from 1 to {MOST_ADDED:,} rounds.")
        last, is_idle = adds_from(run) + count, _is_idle(run)
        if is_idle:  # the operator asks for more than the new texts
            run = woken(replace(run, memory=run.memory.back_to(0)), brief=True)
        if run.last_round:
            told = f"Set the last round to {last:,} (was {run.last_round:,})."
            if run.tuning and not run.tuning.last_round:  # so that a new survey does not move the plan
                run = replace(run, tuning=replace(run.tuning, last_round=run.settings.rounds))
            run = replace(run, extra_rounds=last - run.settings.rounds)
        else:
            told = f"Had the run train up to round {last:,}."
            run = replace(run, period=replace(run.period, rounds=last - run.period.after_round))
        store.save_run(run, stopped=False)
        store.events.add("settings", run.round, told, time.time())


def adds_from(run: Run) -> int:
    """The round after which added rounds come."""
    return run.round if _is_idle(run) else last_round_of_period(run)


def _is_idle(run: Run) -> bool:
    """A paused run may be at rest too."""
    return run.done or (run.period.rested_at is not None and not run.last_round)


def roll_back(store: Store, head: str) -> str:
    """Serve, and train on from, a kept head, named by its round or the start of its hash."""
    with store.transaction():
        run = live_run(store)
        digest = find_head(store, head)
        run = store.reset_strategy(store.cancel_phase(run))
        bundle, chosen = store.bundle_of(digest), with_todays_labels(run, store.head(digest))
        store.add_head(chosen, bundle)
        digest = store.save_run(rolled_back(run, chosen, bundle)).head
        number = store.round_of(digest)
        which = f"of round {number:,}" if number else "from before training"
        told = (
            f"Rolled back to the head {which}, {digest[:12]}. {warning_of_lack(store.run(), number)}".strip()
        )
        store.events.add("rollback", run.round, told, time.time())
        return digest


def revoke_device(store: Store, name: str) -> None:
    """Shut a device out, and drop its update from the open round."""
    with store.transaction():
        device = store.devices.revoke(name)
        if device is None:
            raise NotFound(f"No device is named {name!r}. `edgewit coordinator status` lists them.")
        store.tokens.delete_of_device(device)
        store.tasks.withdraw(device, "It was revoked.")
        store.events.add("revocation", store.run().round, f"Revoked the device {name}.", time.time())


def revoke_token(store: Store, token: str) -> None:
    """Withdraw a token, given whole or by its id."""
    with store.transaction():
        if not store.tokens.delete(token_id := tokens.id_of(token)):
            raise NotFound("There is no such token. `edgewit coordinator tokens` lists their ids.")
        store.events.add("revocation", store.run().round, f"Revoked the token {token_id}.", time.time())


def find_head(store: Store, name: str | None) -> str:
    """The hash of the head that `name` means: a round, the start of a hash, or by default the served one."""
    if name is None:
        return store.run().served
    if name.isascii() and name.isdigit() and len(name) < 8:
        found = _likeliest_meant(store, store.heads_of_round(int(name)), int(name))
    else:
        found = store.heads_starting(name.lower())
    if len(found) != 1:
        raise NotFound(
            f"No one kept head matches {name!r}. Give a recent round, or 8 or more of its hash's digits."
        )
    return found[0]


def live_run(store: Store) -> Run:
    run = store.run()
    if run.simulated:
        raise Conflict("This run is a simulation, so it can be looked at but not steered.")
    return run


def _likeliest_meant(store: Store, heads: list[str], round: int) -> list[str]:
    """Of a round's heads, from the newest. A later survey leaves one too, which was never validated."""
    alike = [head for head in heads if store.bundle_of(head) == store.bundle_of(heads[0])]
    preferred = [store.run().served, *(record.head for record in store.rounds(round, round))]
    return [*(head for head in preferred if head in alike), *heads][:1]
