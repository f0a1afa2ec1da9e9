"""Which of a device's verdicts the fleet is not to learn from.

All are held back if they contradict the fleet's wholesale, as after a wrong file or a shifted column. And the
lack of a tag is not a no if the owner never uses that tag. Either finding changes how all of a device's texts
count, so it is drawn from figures that are noised and charged.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...protocol.messages import Allowance, Task
from ..arrays import to_numpy
from ..head import Head
from ..objectives.choices import UNKNOWN
from ..shard import Shard
from ..survey import LabelMeans
from .bounded import Texts, groups_of, tamed_logits
from .budgets import Accounts, Purse

_SHARE = 0.03
"""The most that a check takes, of what a text may still spend."""

_SIZE = 0.45
_SURE, _TAUGHT = 0.5, 0.2
"""A text counts if the head gives one label this probability, and the fleet has this share of the usual
number of examples for the text's own label."""

_AGAINST_EACH_FOR, _LEAST_AGAINST = 2.0, 0.2
"""Labels are held back if so many contradict the head for each that agrees, and are this share of all."""

_USE_SIZE, _USE_PART, _CLEARLY_USED = 0.72, 0.7, 2.5
"""What a text adds to the counts of its tags, and the most of a check's cost that goes to them. A tag is in
use if its count is so many spreads of the noise."""


class Verdict(NamedTuple):
    """`unused` has the tags that the owner seems never to give."""

    contradicts: bool = False
    unused: tuple[str, ...] = ()


def purse_for_check(accounts: Accounts, task: Task) -> Purse:
    """Without `text_privacy` there is no budget to keep to."""
    mu = task.settings.text_mu
    return Purse(accounts, mu, _SHARE) if mu else Purse(Accounts.new(accounts.rows), 1000, 1)


def check(texts: Texts, head: Head, means: LabelMeans, task: Task, unused: Sequence[str]) -> Verdict:
    """The tags that were `unused` at the last check stay so, until they are clearly in use."""
    if not head.multi_label:
        return Verdict(contradicts(texts, head, means, task))
    unused = _unused_tags(texts, head, means, task, unused)
    texts = texts._replace(shard=without_unused(texts.shard, head, unused))
    return Verdict(contradicts(texts, head, means, task), unused)


def without_unused(shard: Shard, head: Head, unused: Sequence[str]) -> Shard:
    return shard.without_noes([label in unused for label in head.labels])


def _unused_tags(
    texts: Texts, head: Head, means: LabelMeans, task: Task, before: Sequence[str]
) -> tuple[str, ...]:
    """Those whose count is e times likelier for someone who never gives them than at the fleet's rate."""
    shard, spread = texts.trained_on(task.settings), 1 / _USE_SIZE
    with texts.purse.release(shard.rows, _USE_PART) as limit:
        weights = limit(slice(None), np.full(len(shard), _USE_SIZE))
    texts.purse.settle()
    counts = weights @ np.sqrt(groups_of(shard.labels, head)) + spread * texts.noise(head.groups)
    expected = np.maximum(means.shares * counts.sum(), 1e-9)
    is_lacking, is_used = counts < expected / 2 - spread**2 / expected, counts > _CLEARLY_USED * spread
    return tuple(
        label
        for label, lacking, used in zip(head.labels, is_lacking, is_used, strict=False)
        if (lacking or label in before) and not used
    )


def contradicts(texts: Texts, head: Head, means: LabelMeans, task: Task) -> bool:
    """One label may contradict, as for someone who is stricter than others, or gives it a new use."""
    shard, count = (
        texts.unlearned(task.settings, task.allowance or Allowance(), surveyed_only=False),
        head.groups,
    )
    is_taught, tallies = means.shares >= _TAUGHT / count, np.zeros(count + 2)
    with texts.purse.release(shard.rows, 1) as limit:
        for which, block in texts.blocks(shard):
            labels, chances = (
                shard.labels[which],
                head.objective.probabilities(tamed_logits(head, to_numpy(block))),
            )
            groups, first = groups_of(labels, head), (np.arange(len(labels)), chances.argmax(axis=1))
            is_made = np.broadcast_to(labels.reshape(len(labels), -1) != UNKNOWN, chances.shape)[first]
            is_told = (chances[first] >= _SURE + 0.2 / count) & (groups @ is_taught > 0) & is_made
            agrees = groups[first] > 0
            parts = np.column_stack([groups * (is_told & ~agrees)[:, None], is_told & agrees, ~is_told])
            tallies += limit(which, np.full(len(labels), _SIZE)) @ parts
    *against, agreeing, unsure = tallies + texts.noise(count + 2) / _SIZE
    wholesale = sum(against) - max(against)
    doubt = 3 * np.sqrt(count + _AGAINST_EACH_FOR**2) / _SIZE
    is_common = sum(against) > _LEAST_AGAINST * (sum(against) + agreeing + unsure)
    return bool(is_common and wholesale > _AGAINST_EACH_FOR * max(agreeing, 0) + doubt)
