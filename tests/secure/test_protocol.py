"""One sum between devices and its committee, with members that stay away, and a coordinator that lies."""

from itertools import combinations

import msgspec
import numpy as np
import pytest
from msgspec.structs import fields, replace

from edgewit.federation.secure import masker, masks, phases
from edgewit.federation.secure.keyring import Keyring
from edgewit.federation.secure.seals import Committee, SumError, terms_of
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.messages import Allowance, Sum, Task
from edgewit.protocol.settings import Settings, exactly
from edgewit.protocol.tensors import sha256

SETTINGS = Settings(automatic="none", text_privacy="off")


def task_of(kind, told, settings=SETTINGS):
    return Task("0" * 32, kind, "1" * 32, 4, "0" * 64, "2" * 64, settings, sum=told)


class InPython:
    """A device with nothing but its keys. It is its own cohort."""

    names = ("device",)

    def __init__(self):
        self.keys = Keyring.new()

    def keyring(self, name):
        return self.keys

    def keep(self, name, keyring):
        self.keys = keyring

    def fetch(self, digest, cap):
        return self.listed

    def mask(self, numbers, told):
        return masker.masked(numbers, told, self.keys)

    def answer(self, kind, told, listed):
        self.listed = listed
        answer = masker.answers(task_of(kind, told), self)["device"]
        if isinstance(answer, str):
            raise SumError(answer)
        return answer.tensors[kind]


class OneSum:
    """The first devices are the committee. Each has sent its input."""

    def __init__(self, devices, members=3, least=3, rows=1, number=1):
        self.devices, self.members = devices, devices[:members]
        committee = tuple(each.keys.public for each in self.members)
        self.told = Sum(number, "train", len(devices), least, "5" * 64, (rows, 8), committee)
        most = 2 ** (30 if rows == 1 else 52) // len(devices)
        self.numbers = np.random.default_rng(0).integers(-most, most, (len(devices), 8))
        self.inputs = [each.mask(own, self.told) for each, own in zip(devices, self.numbers, strict=True)]

    def story(self, senders):
        """The sum and its list, if just these had sent an input."""
        listed = b"".join(self.inputs[sender]["seal"].tobytes() for sender in senders)
        return replace(self.told, inputs=sha256(listed)), listed

    def signed(self, senders, signers):
        told, listed = self.story(senders)
        signatures = tuple(
            member.answer("sign", told, listed).tobytes() if place in signers else b""
            for place, member in enumerate(self.members)
        )
        return replace(told, signatures=signatures), listed

    def opened(self, senders, story, openers):
        shares = {place + 1: self.members[place].answer("unmask", *story) for place in openers}
        total = sum(self.inputs[sender]["masked"].astype(np.int64) for sender in senders)
        return masks.unmasked(masks.residues(total), shares)


def fleet(size):
    return [InPython() for _ in range(size)]


@pytest.mark.parametrize(("members", "rows"), [(3, 1), (3, 2), (5, 1), (5, 2)])
def test_any_majority_of_the_committee_opens_the_exact_sum_and_fewer_do_not(members, rows):
    one, senders, threshold = OneSum(fleet(8), members, rows=rows), (1, 2, 5, 6, 7), members // 2 + 1
    story, expected = one.signed(senders, range(threshold)), one.numbers[list(senders)].sum(axis=0)
    for size in range(threshold - 1, members + 1):
        for openers in combinations(range(members), size):
            assert (one.opened(senders, story, openers) == expected).sum() == (8 if size >= threshold else 0)


@pytest.mark.parametrize("members", [3, 5])
def test_no_way_of_telling_members_two_stories_opens_both(members):
    """The two sums would differ by the last device's input. Each member hears them in either order."""
    stories, most_opened = (range(5), range(6)), 0
    for first_heard in np.ndindex(*[2] * members):
        one, signatures = OneSum(fleet(6), members), [[b""] * members, [b""] * members]
        for place, member in enumerate(one.members):
            which = first_heard[place]
            signatures[which][place] = member.answer("sign", *one.story(stories[which])).tobytes()
        honest = [member.keys for member in one.members]
        for place, member in enumerate(one.members):
            with pytest.raises(SumError, match="has signed for that sum"):
                member.answer("sign", *one.story(stories[1 - first_heard[place]]))
            member.keys = honest[place]
        opened = 0
        for senders, own, other in zip(stories, signatures, signatures[::-1], strict=True):
            told, listed = one.story(senders)
            borrowed = tuple(each or theirs for each, theirs in zip(own, other, strict=True))
            try:
                one.opened(senders, (replace(told, signatures=borrowed), listed), range(members))
                opened += 1
            except SumError as error:
                assert "too few of its committee" in str(error)
        most_opened = max(most_opened, opened)
    assert most_opened == 1


def with_list(one, *seals):
    listed = b"".join(seals)
    return replace(one.told, inputs=sha256(listed)), listed


def seals_of(one, *senders):
    return [one.inputs[sender]["seal"].tobytes() for sender in senders]


def flipped(seal, at):
    return seal[:at] + bytes([seal[at] ^ 1]) + seal[at + 1 :]


def retold(one, **changes):
    told, listed = one.story(range(4))
    return replace(told, **changes), listed


def second_input(one):
    return one.devices[0].mask(one.numbers[0], one.told)["seal"].tobytes()


LIES = [
    (lambda one: one.story(range(3)), "does not have from 4"),
    (lambda one: one.story([0, 1, 2, 2]), "one device twice"),
    (lambda one: with_list(one, *seals_of(one, 0, 1, 2), second_input(one)), "one device twice"),
    (lambda one: with_list(one, *seals_of(one, 0, 1, 2, 3), b"x"), "does not have from 4"),
    (lambda one: with_list(one, *seals_of(one, 0, 1, 2), flipped(*seals_of(one, 3), 100)), "not signed"),
    (lambda one: retold(one, least=3), "not signed"),
    (lambda one: retold(one, number=2), "not signed"),
    (lambda one: retold(one, terms="6" * 64), "not signed"),
    (lambda one: retold(one, shape=(1, 7)), "not signed"),
    (lambda one: retold(one, shape=(1, 10**9)), "too long"),
    (lambda one: retold(one, committee=(*one.told.committee[:2], Keyring.new().public)), "not signed"),
    (lambda one: retold(one, committee=one.told.committee[:1] * 3), "different devices"),
    (lambda one: retold(one, committee=one.told.committee[:1]), "different devices"),
    (
        lambda one: retold(one, committee=(Keyring.new().public, *one.told.committee[1:])),
        "does not have the keys",
    ),
]


def check_lies(member):
    one = OneSum([member, *fleet(4)], least=4)
    for lie, reason in LIES:
        with pytest.raises(SumError, match=reason):
            member.answer("sign", *lie(one))
    with pytest.raises(SumError, match="too few of its committee"):
        member.answer("unmask", *one.signed(range(4), [0]))
    story = one.signed(range(4), [0, 1])  # the same list again, as after an answer that was lost
    assert (one.opened(range(4), story, [0, 2]) == one.numbers[:4].sum(axis=0)).all()


def test_a_member_refuses_each_lie_and_still_serves_the_truth():
    check_lies(InPython())


def check_rewinding(member):
    devices = [member, *fleet(2)]
    later = OneSum(devices, number=9)
    story, signer = later.signed(range(3), [0, 1]), member.keys.public[:32]
    with pytest.raises(SumError, match="made new keys"):
        member.answer("sign", *OneSum(devices, number=3).story(range(3)))
    for kind in ("sign", "unmask"):
        with pytest.raises(SumError, match="does not have the keys"):
            member.answer(kind, *story)
    assert member.keys.public[:32] == signer  # or one device could be made to count as two
    assert len(member.answer("sign", *OneSum(devices, number=4).story(range(3)))) == 64


def test_a_member_follows_a_restored_coordinator_only_with_new_keys():
    check_rewinding(InPython())


def test_a_sealing_key_serves_through_one_renewal_and_is_gone_after_two():
    one = OneSum(fleet(3))
    story, member = one.signed(range(3), [0, 1]), one.members[0]
    member.keys = member.keys.rotated()
    member.answer("unmask", *story)
    member.keys = member.keys.rotated()
    with pytest.raises(SumError, match="does not have the keys"):
        member.answer("unmask", *story)


def test_the_terms_bind_every_field_of_a_task_and_every_setting_that_could_shape_an_input():
    task = replace(task_of("train", Sum(1, "train", 5, 3)), allowance=Allowance())

    def changed(value):
        return value + "x" if isinstance(value, str) else "3" * 64 if value is None else value + 1

    of_task = {field.name for field in fields(Task)} - {"id", "kind", "settings", "sum"}
    others = [replace(task, **{name: changed(getattr(task, name))}) for name in of_task - {"allowance"}]
    others += [
        replace(task, allowance=Allowance(**{field.name: (1,) if field.default == () else field.default + 1}))
        for field in fields(Allowance)
    ]
    others.append(replace(task, sum=replace(task.sum, purpose="survey")))
    unbound = set()
    for field in fields(Settings):
        settings = exactly({})
        valid = {"strategy": "fedprox", "text_privacy": 6}
        value = valid.get(field.name) or changed(getattr(settings, field.name))
        msgspec.structs.force_setattr(settings, field.name, value)
        if terms_of(replace(task, settings=settings)) == terms_of(replace(task, settings=exactly({}))):
            unbound.add(field.name)
    assert len({terms_of(each) for each in [task, *others]}) == 1 + len(others)
    assert unbound == {"deadline_s", "patience_s", "min_updates"}


def test_the_coordinator_takes_only_inputs_that_its_committee_will():
    one = OneSum(fleet(3))
    sound = one.inputs[0]
    phases.check("train", sound, one.told)
    for spoilt, reason in (
        (sound | {"masked": sound["masked"][:, 1:]}, "shape"),
        (sound | {"seal": sound["seal"][::-1]}, "not signed"),
        (one.devices[0].mask(one.numbers[0], replace(one.told, least=4)), "not signed"),
    ):
        with pytest.raises(EdgewitError, match=reason):
            phases.check("train", spoilt, one.told)


def test_seeds_that_are_copied_from_another_input_do_not_open():
    one = OneSum(fleet(3))
    [first, second], secret = seals_of(one, 0, 1), one.members[0].keys.sealing[0]
    assert len(Committee(one.told).seeds_in(first, 1, secret)) == 2
    with pytest.raises(SumError, match="cannot be unsealed"):
        Committee(one.told).seeds_in(second[:32] + first[32:], 1, secret)
