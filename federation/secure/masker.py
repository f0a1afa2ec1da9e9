"""A device's side of a sum: its masked input and, as a member of the committee, its signature and its share.

It trusts the coordinator with nothing that it can check for itself, and keeps nothing in memory.
"""

import os
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from msgspec.structs import replace

from ...protocol.errors import EdgewitError
from ...protocol.messages import MAX_ANSWER_BYTES, Sum, Task, as_line
from ...protocol.tensors import Tensors
from ..answers import Answer
from ..kinds import query_for
from ..queries.interface import Cohort
from . import masks
from .forms import Noise, form_for
from .keyring import Keyring
from .seals import Committee, SumError, terms_of

Answers = dict[str, Answer | str]


def answers(task: Task, cohort: Cohort) -> Answers:
    """For each device, its answer or why it stays out of the sum."""
    assert task.sum
    told = task.sum
    if task.kind in ("sign", "unmask"):
        step = _signature if task.kind == "sign" else _share
        return _each(cohort.names, lambda name: step(told, cohort, name))
    if task.kind != told.purpose:
        raise EdgewitError(f"A sum has no kind of task named {task.kind!r}.")
    try:
        return _inputs(task, told, cohort)
    except SumError as error:
        return dict.fromkeys(cohort.names, _declined(error))


def masked(numbers: np.ndarray, told: Sum, keyring: Keyring) -> Tensors:
    """An input of these whole numbers, under a mask that only the committee can take off."""
    committee = Committee(told)
    seeds = [os.urandom(masks.SEED_BYTES) for _ in masks.outsiders(committee.members)]
    words = masks.residues(numbers + masks.evaluate(0, committee.members, [seeds], told.shape))
    return {"masked": words, "seal": np.frombuffer(committee.seal(seeds, keyring), np.uint8)}


def _inputs(task: Task, told: Sum, cohort: Cohort) -> Answers:
    query, form = query_for(told.purpose, task.settings), form_for(told, task.settings, cohort.head)
    if (told.terms, told.shape) != (terms_of(task), form.shape):
        raise SumError("it was told other terms than the sum has")
    if not cohort.floor <= told.least <= told.cohort:
        raise SumError(f"it may be opened with {told.least} devices, and the floor is {cohort.floor}")
    Committee(told)
    made: Answers = dict.fromkeys(cohort.names, "It has nothing to add to that sum.")
    for name, figures in query.figures(cohort, task):
        numbers = form.noised(form.encode(figures, Noise(partial(cohort.noise, name), cohort.adds_all_noise)))
        made[name] = Answer(name, masked(numbers, told, cohort.keyring(name)))
    if form.noise and any(isinstance(answer, Answer) for answer in made.values()):
        cohort.charge(form.noise)
    return made


def _signature(told: Sum, cohort: Cohort, name: str) -> Tensors:
    """A member signs one list for a sum. Two sums that differed by one device would give away its input."""
    committee, keyring = Committee(told), cohort.keyring(name)
    _place(told, keyring)
    _checked_seals(told, committee, cohort)
    is_repeat = (told.number, told.inputs) == (keyring.signed_number, keyring.signed_list)
    if told.number <= keyring.signed_number and not is_repeat:
        # The run's clock may have been set back. Without the old keys, no earlier sum can be opened again.
        cohort.keep(name, Keyring.new(keyring.signing))
        raise SumError("it has signed for that sum or a later one, so it has made new keys")
    cohort.keep(name, replace(keyring, signed_number=told.number, signed_list=told.inputs))
    return {"sign": np.frombuffer(committee.sign_list(keyring), np.uint8)}


def _share(told: Sum, cohort: Cohort, name: str) -> Tensors:
    """Over half of the committee must have signed the list, so that no other list can have as many."""
    committee = Committee(told)
    member, secret = _place(told, cohort.keyring(name))
    signatures = zip(range(1, committee.members + 1), told.signatures, strict=False)
    if sum(committee.has_signed(*each) for each in signatures) < committee.threshold:
        raise SumError("too few of its committee have signed its list")
    seeds_in = partial(committee.seeds_in, member=member, secret=secret)
    senders = map(seeds_in, _checked_seals(told, committee, cohort))
    return {"unmask": masks.evaluate(member, committee.members, senders, told.shape)}


def _place(told: Sum, keyring: Keyring) -> tuple[int, bytes]:
    """The device's number in the committee, and the key that its seeds are sealed to."""
    for member, public in enumerate(told.committee, 1):
        if secret := keyring.secret_for(public):
            return member, secret
    raise SumError("it does not have the keys of any member of its committee")


def _checked_seals(told: Sum, committee: Committee, cohort: Cohort) -> list[bytes]:
    if told.inputs is None or 4 * told.shape[0] * told.shape[1] > MAX_ANSWER_BYTES:
        raise SumError("it has no list of inputs, or they are too long")
    return committee.seals_in(cohort.fetch(told.inputs, told.room * committee.seal_bytes))


def _each(names: Iterable[str], step: Callable[[str], Tensors]) -> Answers:
    made: Answers = {}
    for name in names:
        try:
            made[name] = Answer(name, step(name))
        except SumError as error:
            made[name] = _declined(error)
    return made


def _declined(error: SumError) -> str:
    return as_line(f"It stayed out of a sum, because {error}.")
