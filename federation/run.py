"""A run's state between steps. It is stored as JSON, so its fields' names are fixed."""

import msgspec
from msgspec.structs import force_setattr, replace

from ..protocol.errors import EdgewitError
from ..protocol.labels import LabelList
from ..protocol.messages import Purpose, Sum, TaskKind
from ..protocol.settings import Settings
from .aggregation import aggregation_for
from .aggregation.plain import Spend
from .aggregation.secure import SecureAggregation
from .schedules import sizes
from .strategies import BUILT_IN, strategy_for
from .tuning.choosing import MOST_ROUNDS, tuned
from .tuning.state import Tuning

ROUNDS_AFRESH = 10
"""While a new label is learned, those who do not use it would find each head worse than the last."""


class Buffer(msgspec.Struct, frozen=True):
    """A buffered phase began with so many `members`. Those who trained from round `turn_from` on sit out."""

    members: int
    turn_from: int


class Phase(msgspec.Struct, frozen=True, kw_only=True):
    """The part of a round that is under way. It keeps the settings that it began with.

    `wanted` accepted answers end it at once. `waited_s` is how long devices have had to answer before the
    present deadline began, so it leaves out pauses and times when the coordinator was down. In a secure
    run, four phases in a row have one `sum`. With a `buffer`, the deadline is the end of its patience, and
    `invited` counts tasks of all kinds.
    """

    kind: TaskKind
    round: int
    settings: Settings
    invited: int
    wanted: int
    started_at: float
    deadline_at: float
    waited_s: float = 0.0
    sum: Sum | None = None
    buffer: Buffer | None = None

    @property
    def span_s(self) -> float:
        """How long a whole deadline is."""
        return sizes.patience_s(self.settings) if self.buffer else self.settings.deadline_s

    @property
    def purpose(self) -> TaskKind:
        return self.sum.purpose if self.sum else self.kind


class Retry(msgspec.Struct, frozen=True):
    """A sum that has been dropped so many times in a row, why it last was, and who `declined` to be in it."""

    purpose: Purpose
    tries: int
    dropped_at: float
    reason: str
    declined: tuple[str, ...] = ()


class Sums(msgspec.Struct, frozen=True, kw_only=True):
    """A secure run's sums: how many have `begun`, how many were `noisy`, and the `most` of those that any
    one device was asked into."""

    begun: int = 0
    noisy: int = 0
    most: int = 0
    retry: Retry | None = None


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
    `afresh_until` each new head becomes the best. In a buffered run, the latest head is `unjudged` while
    devices validate it.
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
    label_list: LabelList = LabelList()
    afresh_until: int = 0
    unjudged: bool = False
    sums: Sums = Sums()
    paused: bool = False
    failure: str = ""
    stopped: bool = False
    simulated: bool = False

    def __post_init__(self) -> None:
        if not self.label_list.labels:  # the run is new, or was stored before labels had ids
            force_setattr(self, "label_list", LabelList.derived(self.id, (*self.earlier_labels, self.labels)))

    @property
    def last_round(self) -> int:
        """0 when there is none."""
        return self.settings.rounds and max(1, self.settings.rounds + self.extra_rounds)

    @property
    def done(self) -> bool:
        is_between_rounds = self.phase is None and not self.owes_validation
        return self.stopped or (is_between_rounds and (self.exhausted or 0 < self.last_round <= self.round))

    @property
    def owes_validation(self) -> bool:
        return self.sums.retry is not None and self.sums.retry.purpose == "evaluate"

    @property
    def resting(self) -> bool:
        return self.spell.rested_at is not None and not (self.last_round or self.paused or self.done)

    @property
    def exhausted(self) -> bool:
        """Whether another round would go over the privacy budget."""
        return self.affordable_rounds is not None and self.round >= self.affordable_rounds

    @property
    def spend(self) -> Spend | None:
        settings = self.settings
        return aggregation_for(settings).spend(self.sums.most if settings.secure_aggregation else self.round)

    @property
    def selects_best(self) -> bool:
        """Masked inputs cannot be checked, so a secure run serves no head before it has been validated."""
        settings = self.settings
        return (settings.keep_best or settings.secure_aggregation) and settings.evaluate_every > 0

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
    for name in fixed if run.round or run.phase or run.label_means or run.sums.begun else ():
        if getattr(run.settings, name) != getattr(settings, name):
            raise EdgewitError(
                f"{name} cannot change once a run has begun, or what it promised of privacy would be untrue. "
                f"Set it back to {getattr(run.settings, name)}, or start a new run."
            )
    aggregation.check()
    affordable, tuning = _affordable_rounds(run, settings), None if run.settings.dp_noise else run.tuning
    if affordable is not None:  # a private run may go by what is public alone
        tuning = Tuning(
            labels=len(run.labels),
            devices=settings.dp_population or (run.tuning.devices if run.tuning else settings.min_devices),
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


def with_sums(run: Run, **changes: object) -> Run:
    return replace(run, sums=replace(run.sums, **changes))


def with_budget_left(run: Run) -> Run:
    """After a sum that the plan had no place for."""
    return replace(run, affordable_rounds=_affordable_rounds(run, run.settings))


def _affordable_rounds(run: Run, settings: Settings) -> int | None:
    """A round that is under way counts as done, with the sums that it has yet to be charged for."""
    phase, every, due = run.phase, settings.evaluate_every, int(run.owes_validation)
    if phase:
        is_validated = phase.purpose == "train" and every > 0 and phase.round % every == 0
        due = (phase.kind in ("keys", "shares")) + is_validated
    return aggregation_for(settings).affordable_rounds(
        phase.round if phase else run.round, run.sums.noisy + due
    )


def in_phase(run: Run, purpose: Purpose, round: int, invited: int, wanted: int, now: float) -> Run:
    """A secure run begins with the keys of a sum for that purpose."""
    settings, told = run.settings, None
    if settings.secure_aggregation:
        aggregation, run = SecureAggregation(settings), with_sums(run, begun=run.sums.begun + 1)
        # A device that has nothing new for a survey stays out of it.
        least = aggregation.least_updates() if purpose == "survey" else aggregation.least_of(wanted)
        told = Sum(run.sums.begun, purpose, wanted, least)
    phase = Phase(
        kind="keys" if told else purpose,
        round=round,
        settings=settings,
        invited=invited,
        wanted=wanted,
        started_at=now,
        deadline_at=now + settings.deadline_s,
        sum=told,
    )
    return replace(run, phase=phase, gathered=True, gathering_since=None)


def with_tuning(run: Run, tuning: Tuning) -> Run:
    return replace(run, tuning=tuning, settings=tuned(run.settings, tuning))


def _mended(phase: Phase, settings: Settings) -> Phase:
    """An open phase keeps its settings, but for the few things that could otherwise hold it up for ever."""
    own = phase.settings
    least = aggregation_for(settings).least_updates()
    if least < aggregation_for(own).least_updates():
        own = replace(own, min_updates=least)
    if own.strategy not in BUILT_IN:
        own = replace(own, strategy=settings.strategy, strategy_options=settings.strategy_options)
    if phase.buffer:
        sooner_s = max(phase.span_s - sizes.patience_s(settings), 0)
        own = replace(own, patience_s=sizes.patience_s(settings)) if sooner_s else own
        wanted = min(phase.wanted, sizes.buffer_size(settings, phase.buffer.members))
        phase = replace(phase, wanted=wanted, deadline_at=phase.deadline_at - sooner_s)
    return replace(phase, settings=own)
