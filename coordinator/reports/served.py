"""The head that devices predict with: where it came from, and how it did."""

from typing import Literal

import msgspec

from ...federation.history import Pooled, Validation, counted
from ...federation.run import Run
from ..store import Store
from .labels import LabelStatus, lacking, scores_today, warning_of_lack

ServedAs = Literal["best", "latest", "first", "rollback", "rollout"]


class Served(msgspec.Struct, frozen=True):
    """`round` made the head or, unless it is `trained`, is the one after which it came in.

    `validation` is that of `validated_round`: the head's own or, if a latest or restored head has none, its
    nearest forerunner's. `scores` are from that validation, on today's labels. Those that later heads have
    been taught are `lacking`, and count against it.
    """

    round: int
    trained: bool
    why: ServedAs
    validated_round: int | None
    validation: Validation | None
    scores: Pooled | None
    lacking: list[str]
    warning: str


def served_head(store: Store, run: Run) -> tuple[Served, dict[str, LabelStatus]]:
    """With its scores by label."""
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
    elif why == "rollback" and made_by:
        earlier = [each.round for each in store.events.all(("rollback", "rollout")) if each.round < number]
        checked = store.last_validated(max([number - run.settings.evaluate_every, *earlier]) + 1, number)
    else:
        checked = made_by if made_by and made_by.validation else None
    validated, validation = (checked.number, checked.validation) if checked else (None, None)
    taught_in = 0 if why == "rollout" and store.head(run.served).is_untrained else number
    scores, by_label = scores_today(store, run, taught_in, validated)
    lack = lacking(run, taught_in), warning_of_lack(run, taught_in)
    return Served(number, made_by is not None, why, validated, validation, scores, *lack), by_label


def describe(served: Served, digest: str) -> str:
    origin = f"round {served.round:,}'s" if served.round else "the one from before training"
    what = {
        "best": f"{origin}, the best",
        "latest": f"{origin}, the latest",
        "first": origin,
        "rollback": f"{origin}, by a rollback",
        "rollout": f"the one that a rollout carried over after round {served.round:,}",
    }[served.why]
    lines = [f"The served head, {digest[:12]}, is {what}. {served.warning}".strip()]
    checked = served.validation
    whose = "Its" if served.validated_round == served.round else f"Round {served.validated_round}'s"
    if served.trained and not checked:
        lines.append("It has not been validated, so it has no scores.")
    if checked and (scores := served.scores):
        low, high = scores.interval
        texts = f"{'about ' * scores.is_approximate}{counted(scores.examples, 'held-out text')}"
        devices = f"{'only ' * checked.is_partial}{counted(checked.devices, 'device')}"
        lines.append(
            f"{whose} macro F1 on today's labels is {scores.macro_f1:.1f} "
            f"(90% interval {low:.0f} to {high:.0f}), on {texts} of {devices}."
        )
    if checked and not served.lacking and (checked.personal_f1 or not served.scores):
        where = (
            "over devices' validation shares"
            if checked.averaged
            else "on the median device's validation share"
        )
        personal = f"{checked.personal_f1.median:.1f} personal, " if checked.personal_f1 else "with noise, "
        lines.append(
            f"{whose} {'mean ' * checked.averaged}macro F1 {where}: {personal}{checked.f1.median:.1f} shared."
        )
    return "\n".join(lines)
