"""Scoring the owner's classifier, on their own examples or on a file."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from os import PathLike

import msgspec
import numpy as np

from ...models.evaluation.folds import left_out, predicted
from ...models.evaluation.intervals import Scores, scores_of
from ...models.evaluation.precision import confidence_of
from ...models.metrics import are_right
from ...models.names import own_named_head
from ...models.objectives.choices import objective_of
from ...models.personal.anchors import Source
from ...protocol.errors import EdgewitError
from ...texts.reading.tables import Columns
from ..examples.adding import Progress
from ..model import NO_LABELS, Current, Model
from ..store import Store
from .promising import Reliance, keep_promises, promised
from .suggesting import needs_of
from .trials import Trials

_LISTED = 10


class Confusion(msgspec.Struct, frozen=True):
    label: str
    taken_for: str
    count: int


class Suspect(msgspec.Struct, frozen=True):
    """A text whose `labels` the classifier finds only so `likely`, and those that it has `suggested`."""

    text: str
    labels: list[str]
    suggested: list[str]
    likely: float


class Evaluation(Scores, frozen=True, kw_only=True):
    """The scores of this person's classifier on so many `examples`, with the head of `head_round`.

    `head_alone` has no personal part, and `no_fleet` is what the same examples give without the fleet's head.
    `confusions` start with the commonest, and `mislabelled` with the likeliest to be. `needs` counts the
    examples of each label that has too few.
    """

    examples: int
    head_sha256: str
    head_round: int
    head_alone: Scores
    no_fleet: Scores
    confusions: list[Confusion]
    mislabelled: list[Suspect]
    needs: dict[str, int]
    precision: Reliance | None = None
    warnings: Sequence[str] = ()


def evaluate(
    store: Store,
    model: Model,
    file: str | PathLike[str] | None,
    columns: Columns,
    precision: float | None,
    progress: Progress,
) -> Evaluation:
    if not model.current().labels:
        raise EdgewitError(NO_LABELS)
    texts, labels, warnings = _new_examples(store, model.current(), file, columns) if file else ([], None, [])
    if model.encode_pending(2**62, progress, side_by_side=True):
        model.refit()
    trials = Trials.of(store, model)
    current, encoder = trials.current, model.encoder(trials.current.bundle)
    names, multi_label = current.labels, current.head.multi_label
    fit_alone = trials.fitting(trials.named or own_named_head(encoder, names, names, multi_label=multi_label))
    if labels is not None:
        features, rows = encoder.encode(texts, progress, side_by_side=True), np.arange(len(texts))
        source = Source(features.__getitem__, lambda some: [texts[row] for row in some.tolist()])
        personal, head = predicted(current.head, current.personal, rows, source)
        everything = np.arange(len(trials.shard))
        alone = personal if trials.named else predicted(*fit_alone(everything), rows, source).personal
    elif trials.is_whole.any():
        found, whole = trials.left_out(), trials.is_whole
        keep_promises(store, trials, found)
        alone = (found if trials.named else left_out(fit_alone, trials.shard, trials.source)).personal[
            :, whole
        ]
        personal, head = found.personal[:, whole], found.head[:, whole]
        texts, labels = [trials.texts[row] for row in trials.shard.rows[whole]], trials.shard.labels[whole]
    else:
        lacking = "has all of its tags" if multi_label else "has one of its labels"
        raise EdgewitError(f"No text on the device {lacking}. Add some examples, or give a file of them.")
    logits, reliance = personal[len(personal) // 2], None
    if precision:
        least, reliance = promised(store, model, precision)
        if file:
            is_covered = confidence_of(current.head.objective.of_options(logits)) >= least
            reached = (
                round(float(are_right(logits, labels)[is_covered].mean()), 4) if is_covered.any() else None
            )
            reliance = Reliance(precision, round(float(is_covered.mean()), 4), reliance.note, reached)
    scores = partial(scores_of, names, labels=labels, left_out=not file)
    return Evaluation(
        **msgspec.structs.asdict(scores(personal)),
        examples=len(labels),
        head_sha256=current.head.sha256,
        head_round=current.head.round,
        head_alone=scores(head),
        no_fleet=scores(alone),
        confusions=_confusions(names, logits, labels),
        mislabelled=_suspects(names, texts, logits, labels),
        needs=needs_of(store, current),
        precision=reliance,
        warnings=warnings,
    )


def _new_examples(
    store: Store, current: Current, file: str | PathLike[str], columns: Columns
) -> tuple[list[str], np.ndarray, list[str]]:
    """A file's texts and their labels, without those that the device has learned, and a warning of any."""
    from ...texts.reading.examples import read_examples

    read = read_examples(file, current.labels, columns, multi_label=current.head.multi_label)
    examples = [read[place] for place in store.examples.places_of_unknown([each.text for each in read])]
    if not examples:
        raise EdgewitError(f"{file} has no example that the device lacks. Evaluate without a file.")
    known = len({each.text for each in read}) - len({each.text for each in examples})
    warnings = [f"Texts that the device has learned were left out of the file: {known:,}."] * bool(known)
    places = {label: place for place, label in enumerate(current.labels)}
    if not current.head.multi_label:
        return [each.text for each in examples], np.array([places[each.label] for each in examples]), warnings
    tags = {each.text: np.zeros(len(places), np.int8) for each in examples}
    for each in examples:
        if each.label:
            tags[each.text][places[each.label]] = 1
    return list(tags), np.array(list(tags.values())), warnings


def _confusions(names: Sequence[str], logits: np.ndarray, labels: np.ndarray) -> list[Confusion]:
    true, said = objective_of(labels).compared(logits, labels)
    counts = (true & ~said).T.astype(np.float32) @ (said & ~true)
    found = [
        Confusion(names[one], names[other], int(counts[one, other]))
        for one, other in np.argwhere(counts).tolist()
    ]
    return sorted(found, key=lambda each: -each.count)


def _suspects(
    names: Sequence[str], texts: Sequence[str], logits: np.ndarray, labels: np.ndarray
) -> list[Suspect]:
    objective, wrong = objective_of(labels), np.flatnonzero(~are_right(logits, labels))
    (true, said), chances = objective.compared(logits, labels), objective.likelihoods(logits, labels)
    return [
        Suspect(
            texts[place],
            list(compress(names, true[place])),
            list(compress(names, said[place])),
            round(float(chances[place]), 4),
        )
        for place in map(int, wrong[np.argsort(chances[wrong], kind="stable")[:_LISTED]])
    ]
