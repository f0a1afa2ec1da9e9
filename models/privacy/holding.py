"""Whether a device's labels contradict the fleet's wholesale, as after a wrong file or a shifted column.

The verdict decides whether all of its texts count, so it is drawn from figures that are noised and charged.
"""

import numpy as np

from ...protocol.messages import Allowance, Task
from ..arrays import to_numpy
from ..head import Head
from ..metrics import softmax
from ..survey import LabelMeans
from .bounded import Texts, tamed_logits
from .budgets import Accounts, Purse

_SHARE = 0.03
"""The most that a check takes, of what a text may still spend."""

_SIZE = 0.45
_SURE, _TAUGHT = 0.5, 0.2
"""A text counts if the head gives one label this probability, and the fleet has this share of the usual
number of examples for the text's own label."""

_AGAINST_EACH_FOR, _LEAST_AGAINST = 2.0, 0.2
"""Labels are held back if so many contradict the head for each that agrees, and are this share of all."""


def purse_for_check(accounts: Accounts, task: Task) -> Purse:
    """Without `text_privacy` there is no budget to keep to."""
    mu = task.settings.text_mu
    return Purse(accounts, mu, _SHARE) if mu else Purse(Accounts.new(accounts.rows), 1000, 1)


def contradicts(texts: Texts, head: Head, means: LabelMeans, task: Task) -> bool:
    """One label may contradict, as for someone who is stricter than others, or gives it a new use."""
    shard, count = (
        texts.unlearned(task.settings, task.allowance or Allowance(), surveyed_only=False),
        len(head.labels),
    )
    is_taught, tallies = means.shares >= _TAUGHT / count, np.zeros(count + 2)
    with texts.purse.release(shard.rows, 1) as limit:
        for which, block in texts.blocks(shard):
            labels, chances = shard.labels[which], softmax(tamed_logits(head, to_numpy(block)))
            places = np.where(chances.argmax(axis=1) == labels, count, labels)
            places[(chances.max(axis=1) < _SURE + 0.2 / count) | ~is_taught[labels]] = count + 1
            tallies += np.bincount(places, limit(which, np.full(len(labels), _SIZE)), count + 2)
    *against, agreeing, unsure = tallies + texts.noise(count + 2) / _SIZE
    wholesale = sum(against) - max(against)
    doubt = 3 * np.sqrt(count + _AGAINST_EACH_FOR**2) / _SIZE
    is_common = sum(against) > _LEAST_AGAINST * (sum(against) + agreeing + unsure)
    return bool(is_common and wholesale > _AGAINST_EACH_FOR * max(agreeing, 0) + doubt)
