"""Kill a live fleet's processes and cut its link, and then audit the run.

    python -m benchmarks.chaos --bundle humor [--secure] [--postgres] [--set text_privacy=off]

By default every input on the wire must have been charged to its texts. With text_privacy=off there is no
noise, so the run has fixed settings, and its head must be that of a replay.

The seed fixes who is killed, after how many more uploads, and the link's cuts and delays. The system's
scheduler decides the rest, so each run has other cohorts, and the replay follows those.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

import msgspec
import numpy as np
import torch

from benchmarks.harness.postgres_server import PostgresServer
from benchmarks.harness.proxy import proxy
from benchmarks.harness.wiretap import Wiretap
from edgewit.coordinator.folder import create_run, first_head, starting_head
from edgewit.coordinator.moving import attach
from edgewit.coordinator.store import Store
from edgewit.demo.links import LinkQuality, Relay
from edgewit.demo.processes import Processes
from edgewit.device_app import Device
from edgewit.device_app.store import Store as DeviceStore
from edgewit.device_app.store.facts import Guard, Link
from edgewit.federation.answers import Update
from edgewit.federation.ledger import Checkpoint
from edgewit.federation.queries.training import answer_of, apply_updates, figures_of, mean_update, update_of
from edgewit.federation.secure.forms import form_for
from edgewit.models.bundle import Bundle
from edgewit.models.encoder import Encoder
from edgewit.models.head import Head
from edgewit.models.shard import Shard, is_validation
from edgewit.protocol.messages import PERIOD_SHARE, Sum
from edgewit.protocol.seeds import generator
from edgewit.protocol.settings import Settings, make_settings, parse_assignments
from edgewit.protocol.tensors import pack
from edgewit.simulation.fleet import SimulatedFleet
from edgewit.texts.datasets.humor import HUMOR_LABELS, implicit_label
from edgewit.texts.datasets.sample import load_sample
from edgewit.texts.text import tidy_text

People = Mapping[str, Sequence[tuple[str, str]]]

_COORDINATOR_SHARE = 0.6
_HEADS_BETWEEN_CUTS = 60
_STALL_S = 300
_FAULTS = (((0,), False), ((1,), False), ((0, 1), False), ((), True), ((), True), ((0, 1), True))
"""On PostgreSQL: which processes are killed at once, and whether the database is."""


def people(devices: int) -> People:
    sample = load_sample()
    return {
        f"device-{n}": [
            (tidy_text(item.text), implicit_label(item.grade, 0.5 + 0.3 * n))
            for item in sample[30 * n : 40 * n + 40]
        ]
        for n in range(devices)
    }


class Coordinators(ExitStack):
    """One process, or on PostgreSQL two behind nginx, each with a folder of its own."""

    def __init__(self, processes: Processes, folder: Path, database: str | None) -> None:
        super().__init__()
        self._processes, self._folders = processes, [folder]
        if database:
            self._folders.append(folder.with_name("second"))
            attach(self._folders[1], database)
        started = [processes.coordinator(each) for each in self._folders]
        self.children, self._urls = [child for child, _ in started], [url for _, url in started]
        self.url = self._urls[0]
        if database:
            self.url = self.enter_context(proxy(folder.with_name("proxy"), self._urls, with_tls=False))

    def kill(self, which: Iterable[int]) -> None:
        for place in which:
            self.children[place].kill()
            self.children[place].wait()

    def start(self, which: Iterable[int]) -> None:
        for place in which:
            port = int(self._urls[place].rpartition(":")[2])
            self.children[place], _ = self._processes.coordinator(self._folders[place], port)


def run_with_faults(
    root: Path,
    bundle: Bundle,
    fleet: People,
    kills: int,
    seed: int,
    secure: bool = False,
    changes: Mapping[str, object] | None = None,
    postgres: PostgresServer | None = None,
) -> tuple[Wiretap, dict]:
    """Run the fleet in `root` through the kills and a few more rounds. `changes` are to its settings."""
    given = {"rounds": 10**9, "seed": seed, "deadline_s": 1, "keep_rounds": 10**9, **(changes or {})}
    if given.get("text_privacy") == "off":
        given = {"automatic": "none", "strategy": "fedavgm", "weighting": "examples"} | given
    settings = make_settings(given | {"secure_aggregation": secure})
    folder, head = root / "run", starting_head(bundle, HUMOR_LABELS, settings)
    database, random = postgres and postgres.new_database(), generator("chaos", seed)
    token = create_run(folder, bundle, head, settings, database=database).token
    with Processes(root) as processes, Coordinators(processes, folder, database) as coordinators:
        everyone = range(len(coordinators.children))
        with Relay(coordinators.url, seed=seed, record=True) as relay:
            for name, examples in fleet.items():
                with Device.join(relay.url, token, home=root / name, name=name, text_privacy=False) as device:
                    device.add(examples)
                count_charges(root / name)
            agents = {name: processes.agent(root / name) for name in fleet}
            tap, killed = Wiretap(relay.traffic), Counter[str]()
            a_turn = len(fleet) * (
                3 if secure or settings.text_mu else 2
            )  # uploads in a sum, or in a round with its validation

            def await_uploads(count: int) -> None:
                wanted, give_up_at = tap.uploads() + count, time.monotonic() + _STALL_S
                while tap.uploads() < wanted:
                    for child in (*coordinators.children, *agents.values()):
                        if child.poll() is not None:
                            raise child.failure()
                    if time.monotonic() > give_up_at:
                        raise TimeoutError(f"The fleet has stalled, after these kills: {dict(killed)}.")
                    time.sleep(0.005)

            for _ in range(kills):
                delay_s = random.uniform(0, 0.03)
                gap = _HEADS_BETWEEN_CUTS * (len(head.data) + 1000)
                relay.conditions = LinkQuality(delay_s, mean_bytes_between_cuts=gap, outage_s=0.1)
                await_uploads(int(random.integers(1, 2 * a_turn)))
                time.sleep(random.exponential(0.01))  # mostly within the handling of that upload
                if random.random() >= _COORDINATOR_SHARE:
                    name = str(random.choice(list(fleet)))
                    agents[name].kill()
                    agents[name].wait()
                    agents[name] = processes.agent(root / name)
                    killed["agent_kills"] += 1
                    continue
                which, with_database = _FAULTS[random.integers(len(_FAULTS))] if postgres else ((0,), False)
                coordinators.kill(which)
                killed["coordinator_kills"] += len(which)
                if postgres and with_database:
                    postgres.kill()
                    postgres.start()
                    killed["database_kills"] += 1
                coordinators.start(which)
            await_uploads(3 * a_turn)
            coordinators.kill(everyone)
    tap.uploads()
    return tap, {**killed, "cuts": relay.cuts}


def replay(
    bundle: Bundle,
    fleet: People,
    settings: Settings,
    cohorts: Sequence[Mapping[str, int]],
    went_back: Mapping[int, int],
    secrets: Mapping[str, str],
) -> Checkpoint:
    """Train each round's devices again from their texts, with nothing from their uploads.

    A cohort has each device's staleness: how many rounds older than the latest its head was.
    `went_back` has the rounds whose heads a secure run found far worse, and the round that it returned to.
    Devices then draw their examples afresh, by their `secrets`.
    """
    torch.set_num_threads(1)
    texts, shards = [], {}
    for name, examples in fleet.items():
        own, labels = zip(*examples, strict=True)
        places = np.array([HUMOR_LABELS.index(label) for label in labels])
        sides = np.array([is_validation(text) for text in own])
        shards[name] = Shard(name, len(texts) + np.arange(len(own)), places, sides)
        texts += own
    simulated = SimulatedFleet(Encoder(bundle).encode(texts), list(shards.values()), settings)
    state = Checkpoint(0, first_head(bundle, HUMOR_LABELS))
    heads, simulated.secrets = [state.head], dict(secrets)
    for number, cohort in enumerate(cohorts, 1):
        # One at a time, as devices train, since a padded batch rounds differently.
        if settings.secure_aggregation:
            deltas = [each for name in cohort for each in simulated.updates(state.head, [name], number)]
            updates = [unmasked_mean(deltas, settings, state.head)]
        else:
            updates = [
                msgspec.structs.replace(
                    update_of(answer_of(update, settings, number - stale), state.head), staleness=stale
                )
                for name, stale in cohort.items()
                for update in simulated.updates(
                    heads[-1 - stale] if stale else state.head, [name], number - stale
                )
            ]
        state = apply_updates(state, updates, settings)
        heads.append(state.head)
        if number in went_back:
            state = Checkpoint(number, heads[went_back[number]])
    return state


def unmasked_mean(deltas: Sequence[Update], settings: Settings, head: Head) -> Update:
    form = form_for(Sum(0, "train", len(deltas), len(deltas)), settings, head)
    total = sum(form.encode(figures_of(update, settings)) for update in deltas)
    return mean_update(form.decode(total, len(deltas)), len(deltas), settings, head)


def returns_of(store: Store) -> dict[int, int]:
    """Only a round with that event may have been left out of the head that came after it."""
    following = [*(store.head(closed.head).parent for closed in store.rounds()[1:]), store.run().head]
    told = store.rows("SELECT round FROM events WHERE kind = 'sum' AND text LIKE '%far worse%'")
    return {number: store.head(following[number - 1]).round for (number,) in told}


def secret_of(home: Path) -> str:
    with DeviceStore(home) as store:
        return store.fact(Guard).secret


def count_charges(home: Path) -> None:
    """From now on, the device's store notes each time that it charges a text."""
    with DeviceStore(home) as store:
        store.execute("CREATE TABLE charges (text)")
        for name, event in (("first", "INSERT"), ("later", "UPDATE OF spent")):
            note = "INSERT INTO charges VALUES (new.text)"
            store.execute(f"CREATE TRIGGER {name}_charge AFTER {event} ON accounts BEGIN {note}; END")


def spending_of(home: Path, tap: Wiretap) -> tuple[int, float]:
    """How many more inputs the device sent than it charged its texts for, and the most that one has spent."""
    with DeviceStore(home) as store:
        rows = store.rows(
            "SELECT texts.text, count(*) FROM charges JOIN texts ON id = charges.text GROUP BY id"
        )
        sent, spent = tap.inputs[store.fact(Link).token], store.accounts.most_spent()
    charged = (
        max((count for text, count in rows if is_validation(text) == side), default=0) for side in (0, 1)
    )
    return max(len(sent) - sum(charged), 0), spent


def audit(folder: Path, bundle: Bundle, fleet: People, tap: Wiretap) -> dict:
    with Store(folder) as store:
        store.check()
        run, history = store.run(), store.rounds()
        live, waiting = (
            store.checkpoint(run, run.settings.strategy),
            {
                row[0]
                for row in store.rows("SELECT task FROM uploads JOIN tasks ON id = task WHERE kind = 'train'")
            },
        )
        credited = store.value("SELECT sum(accepted) FROM devices")
        accepted = store.rows(
            "SELECT tasks.id, round, name, staleness FROM tasks JOIN devices ON devices.id = device "
            "WHERE kind = 'train' AND status = 'accepted'"
        )
        went_back = returns_of(store)
        dropped = store.events.count(("sum",)) - len(went_back)
        # Some answers are in no round's head: validations, and the inputs of sums that were dropped.
        unused = {
            row[0]
            for row in store.rows(
                "SELECT id FROM tasks WHERE (kind != 'train' AND status = 'accepted') OR status = 'cancelled'"
            )
        }
        issued = {row[0] for row in store.rows("SELECT id FROM tasks")}
    cohorts = [
        {name: stale for _, number, name, stale in accepted if number == n} for n in range(1, run.round + 1)
    ]
    counted = waiting | {task for task, number, *_ in accepted if number <= run.round}
    if run.aggregation.stages:
        unused |= {task for task, number, *_ in accepted if number > run.round}
        unused |= tap.acknowledged - issued  # the committee's tasks are deleted with their phase
        counted, waiting = counted - unused, set()
    distinct = sum(map(len, cohorts)) + len(waiting)
    in_history = sum(closed.accepted for closed in history) + len(waiting)
    if run.settings.text_mu:
        spending = [spending_of(folder.parent / name, tap) for name in fleet]
        verdict = {
            "uncharged": sum(uncharged for uncharged, _ in spending),
            "most_spent": round(max(spent for _, spent in spending), 3),
            "within_budget": all(spent**2 <= PERIOD_SHARE * run.settings.text_mu**2 for _, spent in spending),
        }
    else:
        secrets = {name: secret_of(folder.parent / name) for name in fleet}
        again = replay(bundle, fleet, run.settings, cohorts, went_back, secrets)
        verdict = {
            "same_head": again.head.sha256 == run.head,
            "same_strategy_state": pack(again.strategy_state) == pack(live.strategy_state),
        }
    return {
        "rounds": run.round,
        "short_rounds": sum(len(cohort) < len(fleet) for cohort in cohorts),
        "stale": sum(stale > 0 for cohort in cohorts for stale in cohort.values()),
        "acknowledged": len(tap.acknowledged),
        "sent_again": sum(times > 1 for times in tap.sent.values()),
        "dropped_sums": dropped,
        "went_back": len(went_back),
        "lost": len(tap.acknowledged - counted - unused),
        "miscounted": max(abs(count - distinct) for count in (len(counted), credited, in_history)),
        **verdict,
    }


def is_sound(result: Mapping[str, int]) -> bool:
    held = all(result.get(name, True) for name in ("same_head", "same_strategy_state", "within_budget"))
    return held and not result["lost"] + result["miscounted"] + result.get("uncharged", 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bundle", type=Path, required=True)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--devices", type=int, default=4, choices=range(2, 6))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--secure", action="store_true", help="With secure aggregation.")
    parser.add_argument("--postgres", action="store_true", help="Two processes and nginx, on PostgreSQL.")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="Change a setting.")
    options = parser.parse_args()
    bundle, fleet = Bundle.open(options.bundle), people(options.devices)
    changes, server = parse_assignments(options.set), PostgresServer() if options.postgres else nullcontext()
    with tempfile.TemporaryDirectory(prefix="edgewit-chaos-") as scratch, server as postgres:
        tap, faults = run_with_faults(
            Path(scratch), bundle, fleet, options.kills, options.seed, options.secure, changes, postgres
        )
        result = faults | audit(Path(scratch, "run"), bundle, fleet, tap)
    print(json.dumps(result, indent=2))
    raise SystemExit(0 if is_sound(result) else 1)


if __name__ == "__main__":
    main()
