"""How a kept head does on each of today's labels, and whether it has been taught them."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import asdict, replace

from ...federation.history import CLEAR_OF_NOISE, LabelCounts, Pooled
from ...federation.run import Run
from ...models.evaluation.intervals import LabelScores, scores_by_label
from ..store import Store

_NAMED = 5


class LabelStatus(LabelScores, frozen=True):
    """On the texts that devices hold out. A score that has no examples, or is lost in noise, is null.

    `taught` is null where noise leaves that open, and in a run with no survey until a held-out text tells.
    """

    taught: bool | None


def are_taught(run: Run, round: int) -> dict[str, bool | None]:
    """By label, whether the head of a round has trained on texts that have it."""
    found = {}
    for label in run.label_list.labels:
        known = [run.memory.teaching[id] for id in (label.id, *label.merged) if id in run.memory.teaching]
        since = [each for each in known if round > each.after]
        if any(each.has_texts for each in since) or (not known and (run.label_means or not round)):
            found[label.name] = round > 0
        else:
            is_open = any(each.may_have_texts or not run.label_means for each in since)
            found[label.name] = None if is_open or not known else False
    return found


def lacking(run: Run, round: int) -> list[str]:
    """The labels that the fleet has taught only to later heads than that of a round."""
    then, now = are_taught(run, round), are_taught(run, run.round + 1)
    return [name for name in run.labels if round and now[name] and not then[name]]


def warning_of_lack(run: Run, round: int) -> str:
    """Nothing if the head of that round has been taught all that later ones have."""
    names = lacking(run, round)
    return f"It has not been taught {in_brief(names)}, as later heads have." if names else ""


def in_brief(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(map(repr, names[:_NAMED])) + more


def scores_today(
    store: Store, run: Run, round: int, validated: int | None
) -> tuple[Pooled | None, dict[str, LabelStatus]]:
    """For the head of a `round`, from the counts of the round in which it was `validated`.

    It cannot get the texts of a later label right. Those are added as the newest validation counted them.
    """
    found, names = store.label_counts(validated) if validated else None, run.labels
    counts, pooled = LabelCounts((), (), (), (), 0, 0).of_labels(run.label_list), None
    if found:
        counts, untaught = found.of_labels(run.label_list), lacking(run, round)
        later = np.array(
            [each.name in untaught and each.id not in found.ids for each in run.label_list.labels]
        )
        pooled = counts.without(later).pooled()
        if later.any():
            newest = store.last_validated(round + 1, run.round)
            newest = newest and store.label_counts(newest.number)
            counts = _with_later_texts(counts, newest and newest.of_labels(run.label_list), later, run)
            pooled = pooled and _with_zeros(counts.without(later).pooled() or pooled, counts, later)
    taught, tally = are_taught(run, round), counts.tally
    # Of a label that no survey has found, a few texts are only noise.
    is_unknown = np.array([not each for each in are_taught(run, run.round + 1).values()])
    tally[:, is_unknown & (tally.max(axis=0) < CLEAR_OF_NOISE * math.sqrt(3) * counts.noise)] = 0
    return pooled, {
        name: LabelStatus(**asdict(scores), taught=taught[name])
        for name, scores in scores_by_label(names, tally, counts.variances).items()
    }


def _with_later_texts(
    counts: LabelCounts, newest: LabelCounts | None, later: np.ndarray, run: Run
) -> LabelCounts:
    """With one label a text, they are taken for the other labels, as often as each is given."""
    if newest is None:
        return counts
    texts, given = newest.tally[0] * later, counts.tally[1] * (not run.settings.multi_label)
    texts *= counts.examples / max(newest.examples - texts.sum(), counts.examples)
    return replace(
        counts,
        missed=(counts.missed + texts).tolist(),
        mistaken=(counts.mistaken + texts.sum() * given / max(given.sum(), 1)).tolist(),
        examples=counts.examples + float(texts.sum()) * (not run.settings.multi_label),
    )


def _with_zeros(pooled: Pooled, counts: LabelCounts, later: np.ndarray) -> Pooled:
    """The `later` labels each count for an F1 of zero."""
    scored = int((~later & (counts.tally.any(axis=0) | bool(counts.noise))).sum())
    f1, low, high = (
        round(each * scored / (scored + int(later.sum())), 2) for each in (pooled.macro_f1, *pooled.interval)
    )
    return replace(pooled, macro_f1=f1, interval=(low, high), is_approximate=True)
