"""A run's state between steps. It is stored as JSON, so its fields' names are fixed."""

import msgspec
from msgspec.structs import replace

from ..protocol.errors import EdgewitError
from ..protocol.messages import TaskKind
from ..protocol.settings import Settings
from .aggregation import aggregation_for
from .strategies import BUILT_IN, strategy_for
from .tuning.choosing import MOST_ROUNDS, tuned
from .tuning.state import Tuning

ROUNDS_AFRESH = 10
"""While a new label is learned, those who do not use it would find each head worse than the last."""


class Phase(msgspec.Struct, frozen=True, kw_only=True):
    """The part of a round that is under way. It keeps the settings that it began with.

    `wanted` accepted answers end it at once. `waited_s` is how long devices have had to answer before the
    present deadline began, so it leaves out pauses and times when the coordinator was down.
    """

    kind: TaskKind
    round: int
    settings: Settings
    invited: int
    wanted: int
    started_at: float
    deadline_at: float
    waited_s: float = 0.0


class Spell(msgspec.Struct, frozen=True, kw_only=True):
    """A stretch of training, from the start or a wake until the run rests or ends.

    A brief one takes in a little news. `stalls` counts its latest rounds in a row that brought no progress.
    """

    after_round: int = 0
    is_brief: bool = False
    stalls: int = 0
    rested_at: float | None = None


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """Where the run stands. `round` is the last one closed, and `head` is the latest.

    `first_round` is the one after which the present bundle came in. `resets` counts the times that the
    strategy has started afresh. `failure` is why the run paused itself, if it did. `settings` include
    what `tuning` has chosen. `earlier_labels` has the labels before each change to them, and up to round
    `afresh_until` each new head becomes the best.
    """

    id: str
    settings: Settings
    labels: tuple[str, ...]
    bundle: str
    head: str
    best: str | None = None
    round: int = 0
    first_round: int = 0
    extra_rounds: int = 0
    phase: Phase | None = msgspec.field(default=None, name="stage")
    affordable_rounds: int | None = None
    gathered: bool = False
    gathering_since: float | None = None
    resets: int = 0
    tuning: Tuning | None = None
    spell: Spell = Spell()
    earlier_labels: tuple[tuple[str, ...], ...] = ()
    afresh_until: int = 0
    paused: bool = False
    failure: str = ""
    stopped: bool = False
    simulated: bool = False

    @property
    def last_round(self) -> int:
        """0 when there is none."""
        return self.settings.rounds and max(1, self.settings.rounds + self.extra_rounds)

    @property
    def done(self) -> bool:
        return self.stopped or (self.phase is None and (self.exhausted or 0 < self.last_round <= self.round))

    @property
    def resting(self) -> bool:
        return self.spell.rested_at is not None and not (self.last_round or self.paused or self.done)

    @property
    def exhausted(self) -> bool:
        """Whether another round would go over the privacy budget."""
        return self.affordable_rounds is not None and self.round >= self.affordable_rounds

    @property
    def selects_best(self) -> bool:
        return self.settings.keep_best and self.settings.evaluate_every > 0

    @property
    def served(self) -> str:
        """The head that devices predict with."""
        return self.best if self.selects_best and self.best else self.head

    @property
    def label_means(self) -> str | None:
        """The hash of the fleet's, once a survey has found them."""
        findings = self.tuning and self.tuning.findings
        return findings.label_means if findings else None

    @property
    def rival(self) -> str | None:
        """The head that a new one is validated against."""
        return self.best if self.selects_best else None


def with_settings(run: Run, settings: Settings) -> Run:
    """The run with these settings from its next round on. Raises if it cannot have them."""
    if settings.taste_rank != run.settings.taste_rank:
        raise EdgewitError(
            f"taste_rank is part of the head, so it is fixed at `init`. "
            f"Set it back to {run.settings.taste_rank}, or start a new run."
        )
    aggregation = aggregation_for(settings)
    fixed = aggregation_for(run.settings).fixed_settings + aggregation.fixed_settings
    for name in fixed if run.round or run.phase or run.label_means else ():
        if getattr(run.settings, name) != getattr(settings, name):
            raise EdgewitError(
                f"{name} cannot change once a run has begun, or its privacy spend would be untrue. "
                f"Set it back to {getattr(run.settings, name)}, or start a new run."
            )
    aggregation.check()
    affordable, tuning = aggregation.affordable_rounds(), None if run.settings.dp_noise else run.tuning
    if affordable is not None:  # a private run may go by what is public alone
        tuning = Tuning(
            labels=len(run.labels),
            devices=settings.dp_population,
            slowdowns=run.tuning.slowdowns if run.tuning else 0,
            last_round=min(affordable, MOST_ROUNDS),
        )
    settings = tuned(settings, tuning)
    strategy_for(settings)
    return replace(
        run,
        settings=settings,
        tuning=tuning,
        phase=run.phase and _mended(run.phase, settings),
        resets=run.resets + (settings.strategy != run.settings.strategy),
        affordable_rounds=affordable,
    )


def with_tuning(run: Run, tuning: Tuning) -> Run:
    return replace(run, tuning=tuning, settings=tuned(run.settings, tuning))


def _mended(phase: Phase, settings: Settings) -> Phase:
    """An open phase keeps its settings, but for the two things that could otherwise hold it up for ever."""
    own = phase.settings
    least = aggregation_for(settings).least_updates()
    if least < aggregation_for(own).least_updates():
        own = replace(own, min_updates=least)
    if own.strategy not in BUILT_IN:
        own = replace(own, strategy=settings.strategy, strategy_options=settings.strategy_options)
    return replace(phase, settings=own)
