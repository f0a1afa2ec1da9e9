"""One simulation, from data to scores."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace as changed
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from ..coordinator.folder import first_head, starting_head
from ..coordinator.store.scores import FinalScores, ScoreRow
from ..federation.kinds import schedule_for
from ..federation.ledger import Checkpoint
from ..federation.privacy import Spend
from ..federation.run import Run
from ..federation.tuning.choosing import chosen, tuned
from ..models.arrays.accelerator import choose_processor
from ..models.bundle import Bundle
from ..models.head import Head
from ..models.personal.anchors import Source
from ..models.shard import Shard
from ..models.survey import LabelMeans
from ..models.trainer import train, warm_start
from ..protocol.errors import EdgewitError
from ..protocol.settings import Settings, as_simulated, make_settings
from ..storage.folders import sole_use
from .data import Data
from .features import check_texts, encode_texts
from .fleet import RoundResult, SimulatedFleet, check_fleet
from .identity import defaults_of, run_identity
from .partitions import Layout, Population, deal
from .run_folder import RunFolder, save_scores
from .scoring import (
    LabelFigures,
    MeanScores,
    Outcome,
    by_label,
    check_predictions,
    check_skill,
    macro_f1_of,
    mean_of,
    outcome,
    score_trials,
)
from .timed.fleet import TimedFleet
from .timed.timetable import Timetable

Mode = Literal["federated", "alone", "central"]
"""FedHumor's FED, INDV (each device trains by itself) and AGG (all examples in one place)."""

_ALONE_AT_ONCE = 256


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """Scores on the data's `split`.

    `test` is the mean over devices with their personal parts, and `shared` is the same without them.
    `pooled` is the shared head on the whole split. `round` is the one whose head was scored, and
    `refused` counts the deltas that failed the coordinator's checks. `by_label` breaks `pooled` down,
    or where that is None, all of `shared`'s examples together. `warnings` is empty when all is well.
    `chosen` has those of the `settings` that the run chose for itself. `simulated_s` is how long the run
    took by the simulated clock, if it had one. `text_privacy` is the most that any text spent, as mu.
    """

    data: str
    split: str
    mode: Mode
    devices: int
    rounds: int
    round: int
    head_sha256: str | None
    test: MeanScores | None
    shared: MeanScores | None
    pooled: MeanScores | None
    refused: int
    training_s: float
    privacy: Spend | None
    settings: Settings
    folder: str | None = None
    operator_token: str | None = None
    by_label: dict[str, LabelFigures] = {}
    warnings: list[str] = []
    chosen: dict[str, Any] = {}
    simulated_s: float | None = None
    text_privacy: float | None = None


def simulate(
    data: Data,
    bundle: Bundle | str | os.PathLike[str],
    settings: Settings | Mapping[str, object] | None = None,
    layout: Layout | None = None,
    *,
    mode: Mode = "federated",
    out: str | os.PathLike[str] | None = None,
    features: np.ndarray | None = None,
    cuda: bool | None = None,
    on_round: Callable[[RoundResult], None] | None = None,
    cryptography: bool = True,
    timetable: Timetable | None = None,
) -> Result:
    """Deal `data` to devices, train, and score.

    `settings` are by name, as for `--set`. With `out`, a federated run is written there as it goes, and
    resumed from there. CUDA is used when it works, unless `cuda` is False. Without `cryptography`, a secure
    run adds its inputs up unmasked, which is quicker and gives the same heads. `features` and
    `on_round` are for Edgewit's own commands and benchmarks, and may change. Whoever gives `features`
    checks the texts too, so that a sweep's worker needs no tokenizer.

    With a `timetable`, devices keep its hours and speeds. A buffered run always has one.
    """
    bundle = bundle if isinstance(bundle, Bundle) else Bundle.open(Path(bundle))
    defaults = defaults_of(Path(out) if out else None)
    settings = settings if isinstance(settings, Settings) else make_settings(settings or {}, defaults)
    layout = layout or Layout()
    if out and mode != "federated":
        raise EdgewitError(f"Training {mode} has no rounds to write. Leave out --out.")
    if timetable and mode != "federated":
        raise EdgewitError(f"Training {mode} has no rounds to time. Leave out devices' speeds and hours.")
    if schedule_for(settings).needs_clock and mode == "federated":
        timetable = timetable or Timetable()
    processor = choose_processor(cuda)
    population = deal(data, layout, settings.seed, multi_label=settings.multi_label)
    warnings = check_texts(bundle, data) if features is None else []
    if not settings.multi_label and (data.train.labels < 0).any():
        warnings.append(
            "Its texts have any number of labels, and this run gives each one. Add --multi-label."
        )
    if processor.warning:
        warnings.append(processor.warning)
    features = encode_texts(bundle, data.texts) if features is None else features
    started = time.perf_counter()
    devices = [_pooled(population.devices)] if mode == "central" else population.devices
    check_fleet(settings, None)
    fleet = SimulatedFleet(
        features,
        devices,
        settings if mode == "federated" else _without_a_fleet(settings),
        processor.name,
        cryptography,
    )
    timed = TimedFleet(fleet, timetable) if timetable else None
    head, token = (
        (first_head if population.public else starting_head)(bundle, data.labels, fleet.settings),
        None,
    )
    run, refused = None, 0
    if population.public:
        head = warm_start(fleet.tensor, head, population.public, settings)
    source = Source(features.__getitem__, lambda rows: [data.texts[row] for row in rows])
    if mode == "alone":
        served, outcomes = None, _alone(fleet, head, population, source)
        training_s = time.perf_counter() - started
    else:
        with ExitStack() as stack:
            folder = None
            if out:
                identity = run_identity(data, bundle, settings, layout, defaults, timetable)
                folder = stack.enter_context(
                    closing(RunFolder(Path(out), identity, bundle, head, settings, fleet))
                )
                stack.enter_context(sole_use(Path(out), "simulation"))
                token = folder.operator_token()
            served, run, refused = _federate(fleet, timed, head, folder, on_round)
        training_s = time.perf_counter() - started
        outcomes = list(score_trials(served, source, population.trials, fleet.label_means))
    logits, whole = served.logits(features) if served else None, population.pooled
    pooled = [outcome(logits[whole.rows], whole.labels)] if logits is not None and whole else []
    of_head, personal = pooled or [shared for _, shared in outcomes], [own for own, _ in outcomes]
    labels = by_label(data.labels, of_head)
    result = Result(
        data=data.name,
        split=data.split,
        mode=mode,
        devices=len(population.devices),
        rounds=run.round if run else settings.rounds,
        round=served.round if served else settings.rounds,
        head_sha256=served.sha256 if served else None,
        test=mean_of(personal),
        shared=mean_of([shared for _, shared in outcomes]),
        pooled=mean_of(pooled),
        refused=refused,
        training_s=round(training_s, 3),
        privacy=run.spend if run else None,
        settings=tuned(as_simulated(settings), fleet.tuning),
        chosen=chosen(fleet.settings, fleet.tuning),
        folder=str(out) if out else None,
        operator_token=token,
        by_label=labels,
        text_privacy=round(fleet.budgets.most_spent(), 4) if fleet.settings.text_mu else None,
        simulated_s=round(timed.now, 3) if timed else None,
        warnings=warnings
        + check_predictions(data, labels, logits, head.objective)
        + check_skill(data, of_head, personal),
    )
    if out:
        save_scores(Path(out), _for_the_dashboard(result))
    return result


def _for_the_dashboard(result: Result) -> FinalScores:
    pooled, personal, shared = (
        figures and msgspec.convert(figures, ScoreRow, from_attributes=True)
        for figures in (result.pooled, result.test, result.shared)
    )
    return FinalScores(
        data=result.data,
        split=result.split,
        round=result.round,
        macro_f1=pooled.macro_f1 if pooled else macro_f1_of(result.by_label),
        pooled=pooled,
        personal=personal,
        shared=shared,
    )


def _federate(
    fleet: SimulatedFleet,
    timed: TimedFleet | None,
    head: Head,
    folder: RunFolder | None,
    on_round: Callable[[RoundResult], None] | None,
) -> tuple[Head, Run, int]:
    """Run the rounds that are left. Returns the served head, the run, and how many updates it refused."""
    state, best, refused = folder.resume(fleet) if folder else (Checkpoint(0, head), None, 0)
    results = timed.run(state, best, folder.moment() if folder else None) if timed else fleet.run(state, best)
    for result in results:
        state, best, refused = result.state, result.best, refused + result.record.refused
        if folder:
            folder.record(result)
        if on_round:
            on_round(result)
    run = fleet.run_at(state, best)
    return best if best and run.selects_best else state.head, run, refused


def _without_a_fleet(settings: Settings) -> Settings:
    return replace(
        settings,
        automatic=" ".join(name for name in settings.automatic.split() if name != "clip_norm"),
        schedule="synchronous",
        min_devices=1,
        min_updates=0,
        cohort_size=0,
        over_selection=0.0,
        codec="float32",
        clip_norm=0.0,
        dp_noise=0.0,
        text_privacy="off",
        evaluate_every=min(settings.evaluate_every, 1) if settings.text_mu else settings.evaluate_every,
        secure_aggregation=False,
        taste_rank=0,
    )


def _pooled(devices: Sequence[Shard]) -> Shard:
    parts = [(device.rows, device.labels, device.validation) for device in devices]
    return Shard("central", *map(np.concatenate, zip(*parts, strict=True)))


def _alone(
    fleet: SimulatedFleet, head: Head, population: Population, source: Source
) -> list[tuple[Outcome, Outcome]]:
    """Each person makes as many passes over their examples as they would in a run of everyone."""
    settings = replace(fleet.settings, local_epochs=fleet.settings.local_epochs * fleet.settings.rounds)
    outcomes = list(score_trials(head, source, [t for t in population.trials if not len(t.own)]))
    trials = [trial for trial in population.trials if len(trial.own)]
    for start in range(0, len(trials), _ALONE_AT_ONCE):
        group = trials[start : start + _ALONE_AT_ONCE]
        shards = [trial.own for trial in group]
        betas = [fleet.beta(head, shard) for shard in shards]
        deltas = train(fleet.tensor, head, shards, betas, settings, 1, fleet.penalty)
        for trial, delta in zip(group, deltas, strict=True):
            own = LabelMeans.of([fleet.features[trial.own.rows]], trial.own.labels, head)
            own = changed(own, examples=len(trial.own))
            outcomes += score_trials(head.moved(delta, 1), source, [trial], own)
    return outcomes
