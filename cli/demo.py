"""`edgewit demo`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .coordinator.links import present_link
from .output import json_option, say, show, table
from .running import until_interrupted, wait_for_ever

if TYPE_CHECKING:
    from ..demo.tastes import DemoResult


@click.command(
    short_help="Train three real agents with different tastes.", epilog="Example: edgewit demo --exit"
)
@click.option("--exit", "then_exit", is_flag=True, help="Stop after training.")
@click.option("--bundle", type=click.Path(path_type=Path), help="Use this bundle, and export none.")
@click.option(
    "--profiles", is_flag=True, help="Emulate a laptop, a Pi and a phone: threads, links and drop-outs."
)
@click.option(
    "--host", default="127.0.0.1", help="This machine's address, to let phones join over plain HTTP."
)
@json_option
def demo(then_exit: bool, bundle: Path | None, profiles: bool, host: str, as_json: bool) -> None:
    """Train three devices with different tastes, as real processes on this machine."""
    from ..demo.tastes import run_demo

    logging.getLogger("edgewit.coordinator").setLevel(logging.WARNING)  # the demo tells its own story
    with until_interrupted(), run_demo(bundle, say, profiles, host) as result:
        show(as_json, result, _describe(result))
        if not then_exit:
            if not as_json:
                say(f"\nTo rate texts yourself, join in a browser: {result.link}")
                present_link(result.link, "run the demo with --host and this machine's address")
            say(f"\nThe dashboard stays up until Ctrl-C: {result.dashboard}")
            wait_for_ever()


def _describe(result: "DemoResult") -> str:
    scores = table(
        ("device", "laughs from grade", "examples", "F1 before", "F1 after"),
        [
            (
                d.name + (f" (emulated {d.emulated})" if d.emulated else ""),
                d.alpha,
                d.examples,
                d.f1_before,
                d.f1_after,
            )
            for d in result.devices
        ],
    )
    adapted = table(
        ("device", "finds funny", "the shared head would", "odds of funny in training"),
        [
            (
                d.name,
                f"{d.adaptation.own_share:.0%}",
                f"{d.adaptation.head_share:.0%}",
                f"x {d.adaptation.factor:g}",
            )
            for d in result.devices
        ],
    )
    picks = table(
        (*(device.name for device in result.devices), "text"),
        [(*item.labels.values(), item.text) for item in result.disagreements],
    )
    orders = table(
        ("device", "first picks"),
        [
            ("" if place else order.name, text)
            for order in result.orders
            for place, text in enumerate(order.top)
        ],
    )
    fix = result.correction
    corrected = "\n".join(
        [
            f"{fix.name} corrects one text, which goes from {fix.before} to {fix.after}:",
            f"  {fix.text}",
            f"That also changes {fix.others_moved} of the {fix.others} others.",
            *(f"  {text}" for text in fix.moved),
        ]
    )
    return (
        f"\nMacro F1 on texts that no device holds:\n\n{scores}\n\n"
        "Diversity adaptation allows for how readily each laughs, so the shared head learns only their order:"
        f"\n\n{adapted}\n\nWhere they disagree:\n\n{picks}\n\n"
        f"{corrected}\n\n"
        f"With the simulated crowd's taste basis, each person gets an order of their own:\n\n{orders}"
    )
