"""One coordinator process under a crowd of mock devices, on loopback.

Usage: python -m benchmarks.crowd BUNDLE [rounds] [uploads] [held] [held-tls] [fleet]

\b
rounds    How often rounds with a cohort of 10 close, among 40, 200 and 2,000 waiting devices.
uploads   How long an ordinary check-in takes while 500 slow uploads are under way.
held      Memory, and how soon a drawn device hears, with as many held check-ins as open files allow.
held-tls  The same over TLS.
fleet     Check-ins a second, the costs of a round and a view, and memory, with 100,000 enrolled devices.

With no part named, it runs them all. See load_generator.py for what the devices skip. It needs Linux, and
exits with 1 if a check fails.
"""

import asyncio
import gc
import random
import time

import click
import numpy as np
from msgspec.structs import replace

from benchmarks.harness.live_fleet import judge
from benchmarks.harness.load_generator import Connection, MockDevice
from benchmarks.harness.served_crowd import Crowd, Setup, Usage, served_crowd
from edgewit.cli.output import table
from edgewit.coordinator.server import HELD_SHARE
from edgewit.federation.run import with_settings
from edgewit.models.bundle import Bundle
from edgewit.web.server import room_for_connections

Checks = dict[str, object]

PARTS = ("rounds", "uploads", "held", "held-tls", "fleet")

LEAST_SHARE_OF_ROUNDS = 1 / 3
MOST_P99_MS = 100
MOST_HEARING_S = 1.0
MOST_MB, LEAST_CHECK_INS_PER_S = 500, 3000
MOST_GROWTH = 1.25
"""A cohort ten times the size may cost this much more a device, for the noise of a shared machine."""

_WAITING = (40, 200, 2000)
_SLOW_UPLOADS, _BYSTANDERS = 500, 100
_SLOW_LABELS = 77
"""A delta for so many may take over a minute to arrive."""

_SETTLING_S = 3.0
_MOST_HELD = 25_000  # one address has about 28,000 ports to dial from
_VIEWS = (
    "/metrics",
    *(f"/v1/operator/{view}" for view in ("status", "devices", "devices?order=slowest&search=9", "hardware")),
)


def errors_of(crowd: Crowd) -> object:
    return dict(crowd.target.errors) or "none"


async def rounds(setup: Setup) -> Checks:
    rows, per_s, errors = [], {}, 0
    for size in _WAITING:
        async with served_crowd(setup, size, cohort_size=10) as crowd:
            await crowd.gather()
            await crowd.resume()
            await asyncio.sleep(_SETTLING_S)
            first, before = crowd.store.run().round, crowd.usage()
            await asyncio.sleep(setup.seconds)
            closed, used = crowd.store.run().round - first, crowd.usage().since(before)
            per_s[size], errors = closed / used.wall_s, errors + crowd.target.errors.total()
            each = (
                (f"{1000 * used.cpu_s / closed:.0f}", round(used.requests / closed)) if closed else ("", "")
            )
            rows.append((size, closed, f"{per_s[size]:.1f}", *each, errors_of(crowd)))
    print(table(("Waiting", "rounds", "a second", "CPU ms a round", "requests a round", "errors"), rows))
    fewest, *others = _WAITING
    least = LEAST_SHARE_OF_ROUNDS * per_s[fewest]
    checks: Checks = {
        f"Rounds among {size:,} are a third as frequent as among {fewest}": per_s[size] >= least > 0
        for size in others
    }
    return checks | {"No errors in those rounds": not errors}


async def uploads(setup: Setup) -> Checks:
    size = _SLOW_UPLOADS + _BYSTANDERS
    async with served_crowd(setup, size, _SLOW_LABELS, min_devices=_SLOW_UPLOADS, cohort_size=0) as crowd:
        slow, bystanders = crowd.devices[:_SLOW_UPLOADS], crowd.devices[_SLOW_UPLOADS:]
        await crowd.by_turns(slow, lambda device, _: device.turn(hold=False))
        await crowd.resume()
        await crowd.until(lambda: crowd.store.run().phase)

        async def send(device: MockDevice) -> None:
            await asyncio.sleep(random.uniform(0, 1))
            device.upload_s = setup.seconds + 2 * _SETTLING_S
            await device.turn(hold=False)

        sending = [crowd.start(send(device)) for device in slow]
        await crowd.until(lambda: crowd.target.sending == _SLOW_UPLOADS)
        # Each check-in is timed from when it was due, so that a stall counts for all that it holds up.
        took_ms, began = [], time.monotonic()

        async def check_in(device: MockDevice) -> None:
            for due_at in np.arange(began + random.uniform(0, 1), began + setup.seconds).tolist():
                await asyncio.sleep(due_at - time.monotonic())
                await device.turn(hold=False)
                took_ms.append(1000 * (time.monotonic() - due_at))

        await asyncio.gather(*map(check_in, bystanders))
        still_sending = crowd.target.sending
        await asyncio.gather(*sending)
        await crowd.until(lambda: crowd.store.run().round)
        accepted = crowd.store.rounds(1, 1)[0].accepted
    figures = np.percentile(took_ms, (50, 99, 100))
    row = still_sending, len(took_ms), *(f"{ms:.1f}" for ms in figures), errors_of(crowd)
    print(table(("Slow uploads", "check-ins", "median ms", "p99 ms", "slowest ms", "errors"), [row]))
    return {
        f"A check-in's 99th percentile is under {MOST_P99_MS} ms": figures[1] < MOST_P99_MS,
        "Every slow upload was under way throughout, and accepted": still_sending == accepted == len(slow),
        "No errors beside slow uploads": not crowd.target.errors,
    }


async def held(setup: Setup, size: int, tls: bool) -> Checks:
    """The first draw finds everyone waiting. Later ones come while the crowd fetches new heads."""
    async with served_crowd(setup, size, tls=tls, cohort_size=100) as crowd:
        alone_mb, before = crowd.peak_mb(), crowd.usage()
        await crowd.gather()
        await asyncio.sleep(_SETTLING_S)
        # A check-in with no answer may only be queued, so the store must have its device as ready too.
        waiting = min(crowd.target.waiting, crowd.store.roster.count_ready(crowd.store.run(), time.time()))
        gathering = crowd.usage().since(before)
        await crowd.resume()
        await asyncio.sleep(setup.seconds)
        await crowd.as_operator("POST", "/v1/operator/pause")
        await asyncio.sleep(_SETTLING_S)
        tasks = crowd.store.rows("SELECT id, round, issued_at FROM tasks WHERE kind = 'train'")
        heard_at, memory_mb, closed = crowd.target.heard_at, crowd.peak_mb(), crowd.store.run().round
    first_s = [heard_at.get(task, np.inf) - at for task, number, at in tasks if number == 1]
    later_s = [heard_at[task] - at for task, number, at in tasks if number > 1 and task in heard_at]
    kind = "TLS" if tls else "plain HTTP"
    print(f"Over {kind}, {waiting:,} of {size:,} check-ins were held. Errors: {errors_of(crowd)}")
    print(f"Gathering them took {1000 * gathering.cpu_s / size:.2f} ms of the coordinator's CPU time each.")
    print(f"Its peak memory was {memory_mb:.0f} MB: {1000 * (memory_mb - alone_mb) / size:.1f} kB a device.")
    rows = [
        (name, len(times), f"{1000 * np.median(times):.0f}", f"{1000 * max(times):.0f}")
        for name, times in (("The first", first_s), (f"Later, as {closed} rounds closed", later_s))
        if times
    ]
    print(table(("Draw", "devices", "heard in a median of, ms", "at most, ms"), rows))
    return {
        f"Over {kind}, 95% were held at once": waiting >= 0.95 * size,
        f"Over {kind}, the first cohort heard in {MOST_HEARING_S:g} s": first_s
        and max(first_s) < MOST_HEARING_S,
        f"No errors over {kind}": not crowd.target.errors,
    }


async def fleet(setup: Setup, size: int) -> Checks:
    """The devices share a few connections, as they would behind a proxy, and do not ask to be held."""

    async def call(device: MockDevice, connection: Connection) -> None:
        device.connection = connection
        await device.answer_tasks()

    # The run waits for one more device than there is, so that each tick counts those that are ready.
    async with served_crowd(setup, size, min_devices=size + 1, max_devices=size + 1) as crowd:
        store, named = crowd.store, {device.name: device for device in crowd.devices}
        await crowd.resume()
        before = crowd.usage()
        await crowd.by_turns(crowd.devices, call)
        check_ins = crowd.usage().since(before)

        async def call_cohorts(up_to_round: int) -> None:
            sql = (
                "SELECT name FROM tasks JOIN devices ON devices.id = device "
                "WHERE round = ? AND status = 'pending'"
            )
            while not (phase := store.run().phase) or phase.round < up_to_round:
                asked = store.rows(sql, phase.round) if phase else []
                await crowd.by_turns((named[row[0]] for row in asked), call)

        with store.transaction():  # so that each cohort is drawn from the whole fleet
            store.execute("UPDATE devices SET gone_at = gone_at + 3600")
        costs: dict[int, Usage] = {}
        for cohort, count in ((size // 1000, 10), (size // 100, 2)):
            with store.transaction():
                run = store.run()
                store.save_run(with_settings(run, replace(run.settings, cohort_size=cohort, min_devices=2)))
            await call_cohorts(run.round + 3)
            first, before = store.run().round + 1, crowd.usage()
            await call_cohorts(first + count)
            costs[cohort] = Usage(*np.divide(crowd.usage().since(before), count))
            assert all(each.accepted == cohort for each in store.rounds(first, first + count - 1))
        for _ in range(2):  # the first look reads every device
            before = crowd.usage()
            for path in 4 * _VIEWS:
                await crowd.as_operator("GET", path)
        views = crowd.usage().since(before)
        memory_mb = crowd.peak_mb()
    stages = {f"{size:,} check-ins": check_ins} | {f"A round of {n:,}": used for n, used in costs.items()}
    stages["The dashboard's views"] = views
    rows = [
        (
            name,
            f"{wall:.2f}",
            f"{cpu:.2f}",
            f"{asked:,.0f}",
            f"{asked / wall:,.0f}",
            f"{1000 * cpu / asked:.2f}",
        )
        for name, (wall, cpu, asked) in stages.items()
    ]
    print(table(("", "wall s", "CPU s", "requests", "a second", "CPU ms a request"), rows))
    print(f"The coordinator's peak memory was {memory_mb:.0f} MB. Errors: {errors_of(crowd)}")
    small, large = (used.cpu_s / cohort for cohort, used in costs.items())
    return {
        f"In {MOST_MB} MB": memory_mb < MOST_MB,
        f"{LEAST_CHECK_INS_PER_S:,} check-ins a second": size / check_ins.wall_s >= LEAST_CHECK_INS_PER_S,
        "A round's cost is linear in its cohort": large <= MOST_GROWTH * small,
        "No errors in the fleet": not crowd.target.errors,
    }


@click.command(help=__doc__)
@click.argument("bundle", type=Bundle.open)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--seconds", type=click.FloatRange(1, 50), default=15, help="How long each count lasts.")
@click.option(
    "--held", "most_held", type=click.IntRange(100, _MOST_HELD), default=_MOST_HELD, help="At most."
)
@click.option("--devices", type=click.IntRange(2000, 200_000), default=100_000, help="The fleet's size.")
@click.option("--database", metavar="URL", help="An empty PostgreSQL database, which is left empty again.")
@click.option("--timeout", "timeout_s", type=float, default=600, help="Seconds after which a part gives up.")
def main(
    bundle: Bundle,
    parts: tuple[str, ...],
    seconds: float,
    most_held: int,
    devices: int,
    database: str | None,
    timeout_s: float,
) -> None:
    room = int(HELD_SHARE * room_for_connections())  # which also raises this process's limit of open files
    # The mock devices' own collections would count as the coordinator's delays.
    gc.set_threshold(100_000, 50, 1000)
    setup, size = Setup(bundle, database, seconds, timeout_s), min(most_held, room)
    measures = {
        "rounds": lambda: rounds(setup),
        "uploads": lambda: uploads(setup),
        "held": lambda: held(setup, size, tls=False),
        "held-tls": lambda: held(setup, size, tls=True),
        "fleet": lambda: fleet(setup, devices),
    }
    checks: Checks = {}
    for part in parts or PARTS:
        checks |= asyncio.run(measures[part]())
        print(flush=True)
    judge(checks)


if __name__ == "__main__":
    main()
