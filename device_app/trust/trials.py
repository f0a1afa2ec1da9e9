"""Fitting a device's classifier again, to some of its examples."""

from typing import NamedTuple

import numpy as np

from ...models.evaluation.flattery import flattery
from ...models.evaluation.folds import Fit, Predicted, left_out
from ...models.head import Head
from ...models.personal.anchors import Source, evenly
from ...models.personal.fitting import LATEST_FEEDBACK, USUAL_FLEET, faded, fit_personal, with_feedback
from ...models.personal.own_head import fit_own_head
from ...models.personal.part import Personal
from ...models.shard import Shard
from ...models.survey import LabelMeans
from ..label_means import fleet_means
from ..model import Current, Model
from ..store import Store
from ..store.facts import Alone, Consent, Contribution, Fading

MOST_EXAMPLES = 20_000


class Trials(NamedTuple):
    """A device's encoded examples in memory, to fit its classifier to some of them without holding the store.

    The shard's rows are those of `features` and `texts`. An example `is_whole` if its owner has judged all of
    its labels. The head of a device that has never had a fleet is fitted too, from the `named` one.
    """

    current: Current
    shard: Shard
    features: np.ndarray
    texts: list[str]
    weights: np.ndarray
    is_feedback: np.ndarray
    is_whole: np.ndarray
    is_trained: np.ndarray
    fleet: LabelMeans | None
    named: Head | None
    is_noised: bool

    @classmethod
    def of(cls, store: Store, model: Model) -> "Trials":
        with store.snapshot():
            current = model.current()
            head, own = current.head, current.personal.own_labels
            shard, ages_s = store.shards.dated(head, own)
            places = evenly(len(shard), MOST_EXAMPLES)
            shard, half_life_days = shard[places], store.fact(Fading).half_life_days
            ids, rows = np.unique(shard.rows, return_inverse=True)
            named = store.fact(Alone).named_head
            return cls(
                current,
                Shard(shard.device, rows, shard.labels, shard.validation),
                store.features.table(head.feature_id, ids)
                if len(ids)
                else np.empty((0, head.width), np.float32),
                store.examples.texts(ids),
                faded(ages_s[places], half_life_days or np.inf),
                np.isin(shard.rows, store.shards.dated_feedback(head, own, LATEST_FEEDBACK).shard.rows),
                np.isin(shard.rows, store.examples.complete_texts()) | (not head.multi_label),
                _are_trained(store, head, shard),
                fleet_means(store, head),
                Head.parse(named, is_own=True) if named else None,
                bool(store.fact(Consent).text_privacy),
            )

    @property
    def source(self) -> Source:
        return Source(self.features.__getitem__, lambda rows: [self.texts[row] for row in rows.tolist()])

    def fitting(self, named: Head | None) -> Fit:
        """As the device fits, or with a `named` head as one with no fleet does."""

        def fit(places: np.ndarray) -> tuple[Head, Personal]:
            shard, weights, source = self.shard[places], self.weights[places], self.source
            if named:
                head, _ = fit_own_head(named, shard, source, weights)
                personal = fit_personal(head, shard, source, None, weights, is_alone=True)
            else:
                head, own = self.current.head, self.current.personal.own_labels
                personal = fit_personal(head, shard, source, self.fleet, weights, own_labels=own)
            latest = self.is_feedback[places]
            return head, with_feedback(personal, head, shard[latest], source, weights[latest])

        return fit

    def left_out(self) -> Predicted:
        """What the device would say of each example, had neither it nor its fleet learned from it."""
        head, flattered = self.current.head, None
        if self.is_trained.any():
            labels, count = self.shard.labels, len(head.labels)
            flattered = np.array(
                flattery(
                    head.objective,
                    head.logits(self.features)[self.shard.rows],
                    labels[:, :count] if head.multi_label else labels,
                    self.is_trained,
                    (self.fleet and self.fleet.examples) or USUAL_FLEET,
                    is_noised=self.is_noised,
                )
            )
        return left_out(self.fitting(self.named), self.shard, self.source, flattered)


def _are_trained(store: Store, head: Head, shard: Shard) -> np.ndarray:
    """Without texts' accounts, every example that might have trained the shared head is taken to have."""
    if store.is_alone() or head.is_untrained or store.fact(Contribution).never:
        return np.zeros(len(shard), bool)
    might = ~shard.held_out & np.isin(shard.rows, store.shards.whole(head).rows)
    if not store.fact(Consent).text_privacy:
        return might
    accounts = store.accounts.of(np.unique(shard.rows))
    return might & (accounts.first_surveyed[accounts.places(shard.rows)] > 0)
