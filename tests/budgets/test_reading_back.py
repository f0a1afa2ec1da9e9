"""Reading texts' words back from all that a coordinator gets, keeps and hands out.

As in a bundle with no layers, a text's features are the sum of its words' rows in a public table.
"""

from functools import cache

import numpy as np
import pytest

from edgewit.federation.ledger import Checkpoint
from edgewit.federation.memory_ledger import MemoryLedger
from edgewit.federation.queries.bounded.interface import figures_in
from edgewit.federation.queries.bounded.survey import BoundedSurvey
from edgewit.federation.queries.bounded.training import BoundedTraining
from edgewit.federation.queries.survey import Survey
from edgewit.federation.resting import LEAST_REST_S, woken
from edgewit.models.head import Head
from edgewit.models.shard import Shard
from edgewit.protocol.settings import make_settings
from edgewit.simulation.fleet import SimulatedFleet

WORDS, WIDTH, LENGTH, GUESSES, SECRETS = 20_000, 384, 10, 15, 8
LONE, RATED, UNHELD = (np.arange(SECRETS) + SECRETS * part for part in range(3))
"""Texts that are their label's only one, that are rated later and then erased, and that no one holds."""

LABELS = 2 * SECRETS


@cache
def table():
    return np.random.default_rng(0).normal(size=(WORDS, WIDTH)).astype(np.float32)


def guessed(vectors):
    """For each vector, the words that a greedy match against the table finds."""
    left, found = np.array(vectors, np.float32), []
    for _ in range(GUESSES):
        scores = left @ table().T
        found.append(scores.argmax(axis=1))
        left -= table()[found[-1]] * scores.max(axis=1, keepdims=True) / WIDTH
    return np.transpose(found)


class Watched:
    """A fleet whose first device has the secrets. What is `seen` of it comes as [labels, width], by kind."""

    def __init__(self, monkeypatch, devices, **settings):
        self.words = np.random.default_rng(1).integers(WORDS, size=(3 * SECRETS + 8 * devices, LENGTH))
        self.devices, self.seen, self.now = devices, {"survey": [], "train": []}, 0.0
        features = table()[self.words].sum(axis=1) / np.float32(LENGTH**0.5)
        given = make_settings({"rounds": 0, "min_devices": 1, **settings})
        self.fleet = SimulatedFleet(features, list(self.shards(with_ratings=False)), given)
        first = Checkpoint(0, Head.blank([str(label) for label in range(LABELS)], "f", WIDTH))
        self.ledger = MemoryLedger(self.fleet.run_at(first, None), first, list(self.fleet.devices))
        for query in (Survey, BoundedSurvey, BoundedTraining):
            for method in ("conclude", "conclude_sums"):
                monkeypatch.setattr(query, method, self.watching(getattr(query, method)))

    def shards(self, with_ratings):
        for device in range(self.devices):
            rows = 3 * SECRETS + 8 * device + np.arange(8)
            rows = np.r_[rows, LONE, RATED[: SECRETS * with_ratings]] if device == 0 else rows
            labels = np.where(rows < LABELS, rows, SECRETS + rows % SECRETS)
            yield Shard(f"d{device}", rows, labels, np.zeros(len(rows), bool))

    def watching(self, conclude):
        def watch(query, batch, given):
            if isinstance(given, list):
                own = [each for each in given if each.device == "d0"]
                if own and "means" in own[0].tensors:
                    counts = own[0].tensors["shares"] * own[0].examples
                    self.seen["survey"].append(own[0].tensors["means"] * counts[:, None])
                figures = figures_in(own[0]) if own else {}
            else:
                figures = given.totals if batch.phase.sum and "d0" in given.devices else {}
            if "features" in figures:
                self.seen["survey"].append(figures["features"].reshape(LABELS, WIDTH))
            if "descent" in figures:
                self.seen["train"].append(figures["descent"].reshape(-1, LABELS)[:-1].T)
            return conclude(query, batch, given)

        return watch

    def live(self, with_ratings):
        """The operator wakes it, so that it trains on even where nothing is new. Returns d0's survey."""
        self.now += LEAST_REST_S
        self.fleet.replace_examples(list(self.shards(with_ratings)))
        self.ledger.run = woken(self.ledger.run)
        self.ledger.news.add("d0")
        list(self.fleet.play(self.ledger, lambda: self.now))
        assert self.ledger.run.resting
        return self.seen["survey"][-1]

    def share_read(self, texts, *readings):
        """By the best of the readings, the share of the texts' words, less that of texts that no one held."""
        shares = []
        for reading in readings:
            guesses = guessed(reading[texts])
            found = (
                np.mean([np.isin(self.words[text], own) for text, own in zip(each, guesses, strict=True)])
                for each in (texts, UNHELD)
            )
            shares.append(next(found) - next(found))
        return max(shares)


@pytest.mark.parametrize("text_privacy", ["off", 6])
@pytest.mark.parametrize("schedule", ["synchronous", "buffered"])
@pytest.mark.parametrize("devices", [1, 2, 3, 20])
def test_words_can_be_read_back_only_without_text_privacy(monkeypatch, devices, schedule, text_privacy):
    fleet = Watched(monkeypatch, devices, schedule=schedule, text_privacy=text_privacy)
    first, rated, erased = (fleet.live(with_ratings) for with_ratings in (False, True, False))
    for _ in range(0 if text_privacy == "off" else 4):
        fleet.live(with_ratings=False)
    # In units of the noise, a text is about 3 long in a survey and 0.5 in a round, so that weighs them.
    lifelong = 3 * first + 0.5 * sum(fleet.seen["train"], 0 * first)
    handed_out = fleet.ledger.means.means, fleet.ledger.head(fleet.ledger.run.served).tensors["weight"].T
    shares = {
        "a label's one example": fleet.share_read(LONE, first, *handed_out),
        "a long life of wakes": fleet.share_read(LONE, lifelong),
        "a new rating": fleet.share_read(RATED, rated, rated - first),
        "an erased text": fleet.share_read(RATED, rated - erased),
    }
    assert min(shares.values()) > 0.8 if text_privacy == "off" else max(shares.values()) <= 0.15, shares
