"""How soon a second process moves a run's rounds on, after the first is killed or frozen.

    python -m benchmarks.fleet.takeover --bundle humor

The time runs from the signal until the other process says, from inside a write, that it has taken over.
"""

import argparse
import json
import signal
import statistics
import tempfile
import time
from pathlib import Path

import psycopg

from benchmarks.harness.postgres_server import PostgresServer
from edgewit.coordinator.folder import create_run, first_head
from edgewit.demo.processes import Child, Processes
from edgewit.models.bundle import Bundle
from edgewit.protocol.settings import Settings
from edgewit.storage.postgres.server import LOCKS, WRITING
from edgewit.texts.datasets.humor import HUMOR_LABELS

_TAKEN_OVER = "now moves the rounds on"
_WRITER = (
    "SELECT pid, xact_start FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' "
    f"AND granted AND classid = {LOCKS} AND objid = {WRITING} AND datname = current_database()"
)
_GIVE_UP_S = 60


def freeze(process: Child, url: str, *, in_transaction: bool) -> float:
    """Stop it while it holds the writers' lock, or while it does not. Returns when that was."""
    give_up_at = time.monotonic() + _GIVE_UP_S
    with psycopg.connect(url, autocommit=True) as watcher:
        while time.monotonic() < give_up_at:
            if bool(watcher.execute(_WRITER).fetchall()) != in_transaction:
                continue
            process.send_signal(signal.SIGSTOP)
            stopped_at = time.monotonic()
            time.sleep(0.05)
            writer = watcher.execute(_WRITER).fetchall()
            time.sleep(0.3 if writer else 0)  # a running process would be done by then
            if bool(writer and writer == watcher.execute(_WRITER).fetchall()) == in_transaction:
                return stopped_at
            process.send_signal(signal.SIGCONT)
    raise TimeoutError("It was never caught at that moment.")


def takeovers(process: Child) -> int:
    return process.output().count(_TAKEN_OVER)


def measure(root: Path, bundle: Bundle, url: str, repeats: int) -> dict[str, list[float]]:
    folder, head = root / "run", first_head(bundle, HUMOR_LABELS)
    create_run(folder, bundle, head, Settings(automatic="none"), database=url)
    took_s: dict[str, list[float]] = {"killed": [], "frozen": [], "frozen_in_a_transaction": []}
    with Processes(root) as processes:
        leader, other = processes.coordinator(folder)[0], processes.coordinator(folder)[0]
        for fault in [*took_s] * repeats:
            time.sleep(1)  # until the other has joined again
            before = takeovers(other)
            if fault == "killed":
                leader.kill()
                start = time.monotonic()
            else:
                start = freeze(leader, url, in_transaction=fault != "frozen")
            while takeovers(other) == before:
                if time.monotonic() > start + _GIVE_UP_S:
                    raise TimeoutError(f"No process took over from one that was {fault}.")
                time.sleep(0.01)
            took_s[fault].append(time.monotonic() - start)
            if fault == "killed":
                leader = processes.coordinator(folder)[0]
            else:
                leader.send_signal(signal.SIGCONT)
                time.sleep(2)
            leader, other = other, leader
    return took_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bundle", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="edgewit-takeover-") as scratch, PostgresServer() as server:
        took_s = measure(Path(scratch), Bundle.open(options.bundle), server.new_database(), options.repeats)
    summary = {
        fault: {"median_s": round(statistics.median(times), 2), "longest_s": round(max(times), 2)}
        for fault, times in took_s.items()
    }
    print(json.dumps(summary, indent=2))


if __name__ == "__main__":
    main()
