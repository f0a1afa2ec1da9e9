"""Buffered rounds (FedBuff, Nguyen et al. 2022): devices train as they appear, and a full buffer is a round.

Nothing waits for any one device. A task that is out when its round closes is carried into the next. Those who
train on a head also validate it, so only the last head of a spell needs a phase of its own.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace as changed

from msgspec.structs import replace

from ...protocol.messages import TaskKind
from ...protocol.settings import Settings
from .. import evaluation, resting
from ..aggregation import aggregation_for
from ..history import Validation
from ..ledger import Ledger, Step, Tally, Turn
from ..run import Buffer, Phase, Run, with_tuning
from ..training import close_training
from ..tuning import survey
from ..tuning.progress import Gain
from ..tuning.state import Tuning
from . import sizes

Asked = tuple[Phase, Sequence[str]]


def open_round(run: Run, ledger: Ledger, now: float) -> Step | None:
    """Only the first waits, for any one device, so that its patience is not spent before anyone is there."""
    if not run.gathered and not ledger.idle("train", run.round + 1, 1):
        return None
    members = ledger.members()
    kind = "survey" if survey.is_due(run, members.heard) else "train"
    return Step(_opened(run, kind, run.settings, members.expected, now))


def next_step(run: Run, phase: Phase, ledger: Ledger, now: float) -> Step | None:
    turns = ledger.turns(phase)
    if not _is_over(phase, tally_of(turns), now):
        return _ask(run, phase, turns, ledger, now)
    if phase.kind == "survey":
        return _close_survey(run, phase, tally_of(turns), ledger, now)
    if run.unjudged:
        return _judge(run, phase, ledger)
    return _close_training(run, phase, turns, ledger, now)


def tally_of(turns: Sequence[Turn]) -> Tally:
    return Tally(**Counter[str](turn.status for turn in turns))


def part_of(run: Run, phase: Phase, kind: TaskKind) -> Phase:
    """The open phase's tasks of one kind. A validation belongs to the round that made its head."""
    return replace(phase, kind=kind, round=run.round if kind == "evaluate" else run.round + 1)


def _opened(run: Run, kind: TaskKind, settings: Settings, members: int, now: float) -> Run:
    """A spell begins with everyone's turn, or the news that woke the run might have to sit out."""
    number = run.round if kind == "evaluate" else run.round + 1
    turn_from = max(run.round + 2 - sizes.rounds_a_turn(settings, members), run.spell.after_round + 1)
    phase = Phase(
        kind=kind,
        round=number,
        settings=settings,
        invited=0,
        wanted=sizes.buffer_size(settings, members),
        started_at=now,
        deadline_at=now + sizes.patience_s(settings),
        buffer=Buffer(members, turn_from),
    )
    return replace(run, phase=phase, gathered=True, gathering_since=None)


def _is_over(phase: Phase, tally: Tally, now: float) -> bool:
    """Answers that cannot be used end it only by themselves, or one bad device could waste each good one."""
    assert phase.buffer
    unusable = tally.refused
    if phase.kind == "survey":
        unusable += tally.declined
        if tally.pending and now < phase.started_at + phase.settings.deadline_s:  # each adds to the findings
            return False
    needed = aggregation_for(phase.settings).least_updates() if now >= phase.deadline_at else phase.wanted
    has_heard_all = tally.accepted + unusable >= max(phase.buffer.members, phase.wanted)
    return max(tally.accepted, unusable) >= needed or has_heard_all


def _ask(run: Run, phase: Phase, turns: Sequence[Turn], ledger: Ledger, now: float) -> Step | None:
    """Give tasks to the devices that have appeared. Training goes on beside any survey but the first."""
    asked: list[Asked] = []
    if phase.kind == "survey":
        room = survey.size(phase.settings, len(run.labels)) - sum(_counts(each, phase, now) for each in turns)
        asked.append((phase, ledger.idle("survey", phase.round, room) if room > 0 else ()))
        if run.tuning:
            training = part_of(run, phase, "train")
            asked += _to_train(run, training, ledger.turns(training), ledger, now)
    elif phase.kind == "train":
        asked += _to_train(run, phase, turns, ledger, now)
    elif (room := _free_places(phase, turns, now)) > 0:
        asked.append((phase, ledger.idle("evaluate", phase.round, room)))
    asked = [(part, names) for part, names in asked if names]
    if not asked:
        return None
    invited = phase.invited + sum(len(names) for _, names in asked)
    return Step(replace(run, phase=replace(phase, invited=invited)), asked=asked)


def _to_train(run: Run, phase: Phase, turns: Sequence[Turn], ledger: Ledger, now: float) -> list[Asked]:
    """Those who have had their turn are asked again only when the round is out of patience."""
    assert phase.buffer
    room, trainers = _free_places(phase, turns, now), []
    if room > 0 and tally_of(turns).accepted < phase.wanted:
        since = phase.round if now >= phase.deadline_at else phase.buffer.turn_from
        trainers = ledger.idle("train", since, room)
    if not run.unjudged:
        return [(phase, trainers)]
    validating = part_of(run, phase, "evaluate")
    known = {turn.device for turn in ledger.turns(validating) if turn.status != "declined"}
    busy = [turn.device for turn in turns if turn.status == "pending"]
    return [(validating, [name for name in (*busy, *trainers) if name not in known]), (phase, trainers)]


def _free_places(phase: Phase, turns: Sequence[Turn], now: float) -> int:
    """A task gives up its place after a deadline, since its device may have left. Its answer still counts."""
    busy = sum(turn.status == "pending" and _counts(turn, phase, now) for turn in turns)
    return (phase.settings.concurrency or 2 * phase.wanted) - busy


def _counts(turn: Turn, phase: Phase, now: float) -> bool:
    if turn.status == "pending":
        return now < turn.issued_at + phase.settings.deadline_s
    return turn.status == "accepted"


def _close_survey(run: Run, phase: Phase, tally: Tally, ledger: Ledger, now: float) -> Step:
    """The round goes on as it began, since its buffer may hold updates already."""
    members = ledger.members()
    tuning = run.tuning or Tuning(labels=len(run.labels), devices=0)
    run = replace(run, tuning=replace(tuning, devices=max(tuning.devices, members.heard)))
    step = survey.close_survey(run, replace(phase, invited=tally.accepted), tally, ledger, now)
    settings = replace(step.run.settings, schedule="buffered", codec=phase.settings.codec)
    return changed(step, run=_opened(step.run, "train", settings, members.expected, now))


def _judge(run: Run, phase: Phase, ledger: Ledger) -> Step:
    """Silence means only absence here. So it has no vote, and too few votes decide nothing."""
    validating = part_of(run, phase, "evaluate")
    results, goes_on = ledger.validations(validating), phase.kind == "train"
    if len(results) < aggregation_for(phase.settings).least_updates():
        run = evaluation.after_round(run, None)
    else:
        wins_vote = evaluation.beats_rival(results, len(results))
        run = evaluation.judged(run, Gain.of(results, len(results)), wins_vote, len(results), ledger)
    if goes_on and run.tuning and run.tuning.last_round == run.round - run.first_round:
        run = with_tuning(run, replace(run.tuning, last_round=phase.round - run.first_round))  # it is open
    record = replace(ledger.record(run.round), validation=Validation.of(results))
    return Step(replace(run, phase=phase if goes_on else None, unjudged=False), validating, record=record)


def _close_training(run: Run, phase: Phase, turns: Sequence[Turn], ledger: Ledger, now: float) -> Step:
    assert phase.buffer
    step = close_training(run, replace(phase, invited=len(turns)), tally_of(turns), ledger, now)
    assert step.record
    has_moved, run, carried = step.run.head != run.head, step.run, []
    is_last = run.done or resting.is_due(run) or run.settings.schedule != "buffered"
    if has_moved and run.settings.evaluate_every and is_last:
        run = _opened(replace(run, unjudged=True), "evaluate", phase.settings, phase.buffer.members, now)
    elif has_moved and evaluation.is_due(run):
        run = replace(run, unjudged=True)
    else:
        run = evaluation.after_round(run, None)
    if not (is_last or resting.is_due(run)) and run.settings.codec == phase.settings.codec:
        most = run.settings.max_staleness
        carried = [turn.device for turn in turns if turn.status == "pending" and turn.staleness < most]
    record = replace(step.record, invited=len(turns) - len(carried), late=step.record.late - len(carried))
    return changed(step, run=run, record=record, carried=carried)
