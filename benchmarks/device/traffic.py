"""What a real agent sends and receives: while it is idle, and to upload a ten-label head's delta.

Usage: python -m benchmarks.device.traffic BUNDLE

Bytes are TCP payload, both ways together, through a relay on loopback. TLS records and handshakes count, and
TCP/IP headers do not. It exits with 1 if a check fails.
"""

import tempfile
from contextlib import ExitStack
from itertools import dropwhile, pairwise, product, takewhile
from pathlib import Path
from typing import Any, Literal, get_args
from unittest.mock import patch

import click

from benchmarks.harness.live_fleet import judge, new_device, new_run, wait_until
from edgewit.cli.output import table
from edgewit.coordinator.fleet import MAX_HELD
from edgewit.coordinator.server import serving
from edgewit.coordinator.tls import fingerprint
from edgewit.demo.links import Carried, Relay
from edgewit.demo.processes import Processes
from edgewit.models.bundle import Bundle
from edgewit.protocol.messages import MAX_WAIT_S

Waiting = Literal["held", "paced"]
"""Devices beyond those whose check-ins can be held are told when to come back."""

MOST_IDLE_BYTES_PER_S, LEAST_SAVING = 40, 3


def after_pauses(traffic: list[Carried]) -> list[int]:
    """Where each burst of an idle agent begins."""
    pairs = enumerate(pairwise(list(traffic)), 1)
    return [place for place, (before, after) in pairs if after.at - before.at > MAX_WAIT_S * 0.9]


def idle_rate(traffic: list[Carried], waiting: Waiting) -> float:
    """Over the latest whole cycle. Each is like the last."""
    *_, first, last = after_pauses(traffic)
    # A held check-in's pause ends with its answer, and a paced one's with its request.
    seen = "held" if traffic[first].direction == "down" else "paced"
    seen += ", reconnecting" if traffic[first].connection != traffic[last].connection else ""
    if seen != waiting:
        raise click.ClickException(f"An agent was meant to be {waiting}, and was {seen}.")
    return sum(len(each.data) for each in traffic[first:last]) / (traffic[last].at - traffic[first].at)


def upload_bytes(traffic: list[Carried]) -> int:
    """The request, with its headers."""
    request = dropwhile(lambda each: not each.data.startswith(b"PUT "), traffic)
    return sum(len(each.data) for each in takewhile(lambda each: each.direction == "up", request))


@click.command(help=__doc__)
@click.argument("bundle", type=Bundle.open)
def main(bundle: Bundle) -> None:
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers, processes = stack.enter_context(ExitStack()), stack.enter_context(Processes(root))

        def watch_agent(waiting: Waiting = "held", tls: bool = False, **settings: Any) -> list[Carried]:
            folder = root / f"run-{len(processes.children)}"
            token = new_run(folder, bundle, 10, tls, **settings)
            with patch("edgewit.coordinator.fleet.MAX_HELD", MAX_HELD if waiting == "held" else 0):
                url, pin = servers.enter_context(serving(folder)), fingerprint(folder)
            relay = servers.enter_context(Relay(url, record=True))
            home = new_device(folder.with_suffix(".device"), relay.url, token, fingerprint=pin)
            relay.traffic.clear()
            processes.agent(home)
            return relay.traffic

        # These runs wait for a second device that can train, which never comes.
        idle = {case: watch_agent(*case) for case in product(get_args(Waiting)[::-1], (False, True))}
        uploads = [watch_agent(rounds=1, min_devices=1, codec=codec) for codec in ("float32", "int8")]
        wait_until(lambda: all(len(after_pauses(each)) >= 2 for each in idle.values()), processes.children)
        wait_until(lambda: all(map(upload_bytes, uploads)), processes.children)
        rates = {case: idle_rate(traffic, case[0]) for case, traffic in idle.items()}
        exact, rounded = map(upload_bytes, uploads)
    rows = [
        (waiting, *(f"{rates[waiting, tls]:.1f}" for tls in (False, True))) for waiting in get_args(Waiting)
    ]
    print(table(("Idle B/s", "plain", "TLS"), rows))
    print(
        f"\nAn upload of 384 by 10: float32 {exact:,} B, int8 {rounded:,} B, {exact / rounded:.2f}x smaller"
    )
    met = {
        f"Under {MOST_IDLE_BYTES_PER_S} B/s, {waiting}, {'TLS' if tls else 'plain'}": rate
        < MOST_IDLE_BYTES_PER_S
        for (waiting, tls), rate in rates.items()
    }
    judge(met | {f"Int8 is {LEAST_SAVING}x smaller": exact >= LEAST_SAVING * rounded})


if __name__ == "__main__":
    main()
