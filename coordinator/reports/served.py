"""The head that devices predict with: where it came from, and how it did."""

from typing import Literal

import msgspec

from ...federation.history import Validation
from ...federation.run import Run
from ..store import Store

ServedAs = Literal["best", "latest", "first", "rollback", "rollout"]


class Served(msgspec.Struct, frozen=True):
    """`round` made the head or, unless it is `trained`, is the one after which it came in.

    `validation` is that of `validated_round`: the head's own or, until a latest head has one, its nearest
    forerunner's.
    """

    round: int
    trained: bool
    why: ServedAs
    validated_round: int | None
    validation: Validation | None


def served_head(store: Store, run: Run) -> Served:
    number, made_by = store.round_of(run.served), store.round_that_trained(run.served)
    jump = next(iter(store.events.latest(1, ("rollback", "rollout"))), None)
    if jump and jump.round >= number:
        why = "rollback" if jump.kind == "rollback" else "rollout"
    elif number == 0:
        why = "first"
    else:
        why = "best" if run.served == run.rival and run.settings.keep_best else "latest"
    if why == "latest":
        since = max(jump.round if jump else 0, run.first_round)
        checked = store.last_validated(max(since + 1, number - 2 * run.settings.evaluate_every), number)
    else:
        checked = made_by if made_by and made_by.validation else None
    return Served(
        number, made_by is not None, why, checked and checked.number, checked and checked.validation
    )


def describe(served: Served, digest: str) -> str:
    origin = f"round {served.round:,}'s" if served.round else "the one from before training"
    what = {
        "best": f"{origin}, the best",
        "latest": f"{origin}, the latest",
        "first": origin,
        "rollback": f"{origin}, by a rollback",
        "rollout": f"the one that a rollout carried over after round {served.round:,}",
    }[served.why]
    told = f"The served head, {digest[:12]}, is {what}."
    if checked := served.validation:
        whose = "Its" if served.validated_round == served.round else f"Round {served.validated_round:,}'s"
        where = (
            "over devices' validation shares"
            if checked.averaged
            else "on the median device's validation share"
        )
        personal = f"{checked.personal_f1.median:.1f} personal, " if checked.personal_f1 else "with noise, "
        told += (
            f"\n{whose} {'mean ' * checked.averaged}macro F1 {where}: "
            f"{personal}{checked.f1.median:.1f} shared."
        )
    return told
