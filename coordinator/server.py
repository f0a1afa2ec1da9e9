"""Serving a coordinator's folder: the WSGI server, and the clock that drives deadlines."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..federation.history import Round
from ..federation.schedules.synchronous import restarted
from ..models.bundle import Bundle
from ..protocol.addresses import is_loopback
from ..protocol.errors import EdgewitError
from ..storage.database import StoreError
from ..storage.folders import sole_use
from ..web.server import listening
from .fleet import MAX_HELD, Fleet
from .http.access import MAX_DOWNLOADS
from .http.app import create_app
from .reconfigure import take_config
from .reports.status import run_status
from .runner import TICK_S
from .store import Store
from .tls import server_context

log = logging.getLogger(__name__)

_WORKING_THREADS = 16


@contextmanager
def serving(folder: Path, host: str = "127.0.0.1", port: int = 0, allow_http: bool = False) -> Iterator[str]:
    """Serve in the background, from where the run was, and yield the address."""
    tls = server_context(folder)
    if not tls and not allow_http and not is_loopback(host):
        raise EdgewitError(
            f"Plain HTTP on {host} would show tokens and deltas to the network. "
            "Run `edgewit coordinator certificate`, or pass --allow-http if a proxy adds TLS."
        )
    with Store(folder) as store, sole_use(folder, "coordinator"):
        _resume(store)
        fleet = Fleet(store)
        stopping = threading.Event()
        clock = threading.Thread(target=_keep_time, args=(fleet, stopping), name="clock")
        threads = MAX_HELD + MAX_DOWNLOADS + _WORKING_THREADS
        with listening(create_app(fleet), host, port, threads, tls) as address:
            clock.start()
            try:
                yield address
            finally:
                stopping.set()
                fleet.close()
                clock.join()


def _resume(store: Store) -> None:
    store.check()
    run = store.run()
    Bundle.open(store.bundle_path(run.bundle))
    if not run.simulated:
        with store.transaction():
            store.save_run(restarted(take_config(store), time.time()))


def _keep_time(fleet: Fleet, stopping: threading.Event) -> None:
    told: object = None
    told_round = fleet.store.run().round
    while not stopping.wait(TICK_S):
        try:
            fleet.tick()
            run = fleet.store.run()
            finished = run.phase.round - 1 if run.phase else run.round
            for closed in fleet.store.rounds(told_round + 1, finished):
                told_round = closed.number
                log.info("%s", _outcome(closed))
            if (now := (run.done, run.paused, run.phase is None)) != told:
                told = now
                log.info("%s", run_status(fleet.store).why)
        except Exception as error:  # the clock must outlive any one failure, such as a full disk
            log.error("%s", error, exc_info=not isinstance(error, StoreError))
            stopping.wait(5)


def _outcome(closed: Round) -> str:
    told = f"Round {closed.number} closed with {closed.accepted} of {closed.invited} updates."
    if checked := closed.validation:
        loss, f1 = checked.loss.median, checked.personal_f1.median
        told += f" {checked.statistic.capitalize()} loss {loss:.3f}, personal F1 {f1:.1f}."
    return told
