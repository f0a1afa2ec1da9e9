"""One sum between participants and a transcript, with drop-outs, and with a coordinator that lies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from edgewit.federation.secure import shamir
from edgewit.federation.secure.masks import KEY_BYTES, SEALED_BYTES, SumError, expand, pieces
from edgewit.federation.secure.participant import Participant, context_of
from edgewit.federation.secure.stages import Keys, as_tensors, check_stage
from edgewit.federation.secure.transcript import Transcript, seatable
from edgewit.protocol.messages import Sum, Task
from edgewit.protocol.settings import Settings

WORD = np.dtype("<u4")
STAYS = 3


class OneSum:
    """`steps` has how many of share, mask and unmask each device takes before it drops out."""

    def __init__(self, steps, least=3, floor=3):
        self.steps = {f"d{number}": count for number, count in enumerate(steps)}
        self.devices = {name: Participant(floor) for name in self.steps}
        self.inputs = {
            name: np.random.default_rng(n).integers(0, 2**32, 8, WORD) for n, name in enumerate(self.steps)
        }
        self.transcript = Transcript.of({name: each.keys for name, each in self.devices.items()}, len(steps))
        self.told = Sum(1, "train", len(steps), least)

    def share(self):
        neighbours = self.transcript.neighbours_for_sharing()
        sealed = {
            n: self.devices[n].share(self.told, b"", neighbours[n]) for n in neighbours if self.steps[n] > 0
        }
        self.transcript = self.transcript.with_shares(sealed)
        return self.transcript.neighbours_for_masking(sealed)

    def mask(self, neighbours):
        self.masked = {
            n: self.devices[n].mask(b"", neighbours[n], self.inputs[n])
            for n in neighbours
            if self.steps[n] > 1
        }
        total = sum(self.masked.values(), np.zeros(8, WORD))
        self.transcript = replace(self.transcript, present=tuple(self.masked), total=total.tobytes())
        return self.transcript.neighbours_for_unmasking()

    def unmask(self, neighbours):
        return {n: self.devices[n].unmask(b"", neighbours[n]) for n in neighbours if self.steps[n] > 2}

    def total(self):
        """None if the sum is dropped."""
        neighbours = self.share()
        if not self.transcript.could_open(self.transcript.shared, self.told.least):
            return None
        neighbours = self.mask(neighbours)
        if not self.transcript.could_open(self.transcript.present, self.told.least):
            return None
        revealed = self.unmask(neighbours)
        return self.transcript.opened(revealed, WORD) if self.transcript.can_open(revealed) else None

    def arrived(self):
        return sum(self.inputs[name] for name, steps in self.steps.items() if steps > 1)


@given(st.lists(st.sampled_from([0, 1, 2, 3, 3, 3, 3]), min_size=3, max_size=14), st.integers(3, 8))
def test_whoever_drops_out_the_sum_is_exactly_that_of_the_inputs_that_arrived_or_it_is_dropped(steps, least):
    one = OneSum(steps, min(least, len(steps)))
    total = one.total()
    is_enough = sum(count > 1 for count in steps) >= one.told.least and steps.count(STAYS) > len(steps) / 2
    assert (total is not None) == is_enough
    assert total is None or (total == one.arrived()).all()


@pytest.mark.parametrize(
    ("cohort", "dropping"), [(60, 0.1), (100, 0.2), (100, 0.4), (130, 0.45), (1000, 0.2)]
)
def test_the_same_holds_on_a_sparse_graph(cohort, dropping):
    random = np.random.default_rng(cohort)
    one = OneSum(np.where(random.random(cohort) < dropping, random.integers(0, 3, cohort), STAYS))
    assert one.transcript.graph.holders.shape[1] < cohort
    total = one.total()
    assert (total is None and dropping > 0.3) or (total == one.arrived()).all()


def test_with_a_fifth_of_100_dropping_out_at_random_99_sums_in_100_can_be_opened():
    transcript, random, opened = OneSum([STAYS] * 100).transcript, np.random.default_rng(0), 0
    for _ in range(1000):
        steps = np.where(random.random(100) < 0.2, random.integers(0, 3, 100), STAYS)
        shared, present, staying = (tuple(np.array(transcript.names)[steps > count]) for count in range(3))
        now = replace(transcript, shared=shared, present=present)
        sizes = dict(zip(now.names, (steps > 0)[now.graph.holders].sum(axis=1), strict=True))
        opened += now.could_open(present, 50) and now.can_open(
            {n: bytes(KEY_BYTES * sizes[n]) for n in staying}
        )
    assert opened >= 990


def test_an_input_stays_masked_once_the_coordinator_has_its_seed():
    one = OneSum([STAYS] * 3)
    revealed, names = one.unmask(one.mask(one.share())), one.transcript.names
    bare = {}
    for seat, name in enumerate(names):
        seed = shamir.combine([1, 2], [pieces(revealed[holder], KEY_BYTES)[seat] for holder in names[:2]])
        bare[name] = one.masked[name] - expand(seed, one.masked[name])
        assert not (bare[name] == one.inputs[name]).any()
    assert (sum(bare.values()) == one.arrived()).all()


def test_a_device_gives_one_kind_of_share_for_a_peer_and_masks_once():
    one = OneSum([STAYS] * 5)
    masking = one.share()
    neighbours, device = one.mask(masking)["d0"], one.devices["d0"]
    device.unmask(b"", neighbours)
    other = next(place for place in neighbours.present if one.transcript.names[place] != "d0")
    with pytest.raises(SumError, match="second time"):
        device.unmask(b"", replace(neighbours, present=tuple(set(neighbours.present) - {other})))
    with pytest.raises(SumError, match="second time"):
        one.devices["d1"].mask(b"", masking["d1"], one.inputs["d0"])


def first_of(one):
    return one.transcript.names[0]


@pytest.mark.parametrize(
    ("lie", "reason"),
    [
        (lambda told, neighbours: (replace(told, least=3), neighbours), "the floor is 4"),
        (lambda told, neighbours: (told, replace(neighbours, keys=neighbours.keys[:-64])), "do not suit"),
        (lambda told, neighbours: (replace(told, cohort=500), neighbours), "do not suit"),
        (
            lambda told, neighbours: (told, replace(neighbours, keys=neighbours.keys[:64] * 6)),
            "have one twice",
        ),
        (
            lambda told, neighbours: (told, replace(neighbours, keys=b"x" * 32 + neighbours.keys[32:])),
            "lack the device's own",
        ),
        (
            lambda told, neighbours: (
                told,
                replace(neighbours, keys=neighbours.keys[:-64] + bytes(32) + b"x" * 32),
            ),
            "not a usable",
        ),
    ],
)
def test_a_device_shares_nothing_on_false_terms(lie, reason):
    one = OneSum([STAYS] * 6, least=4, floor=4)
    told, neighbours = lie(one.told, one.transcript.neighbours_for_sharing()[first_of(one)])
    with pytest.raises(SumError, match=reason):
        one.devices[first_of(one)].share(told, b"", neighbours)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (lambda b: {"senders": b.senders[:3], "sealed": b.sealed[: 3 * SEALED_BYTES]}, "too few"),
        (lambda b: {"senders": b.senders[1:], "sealed": b.sealed[SEALED_BYTES:]}, "itself as gone"),
        (lambda b: {"senders": (0, 1, 1, 1, 1, 1)}, "twice"),
        (lambda b: {"senders": (0, 1, 2, 3, 4, 6)}, "not there"),
        (lambda b: {"senders": (0, 2, 1, 3, 4, 5)}, "damaged"),
        (lambda b: {"sealed": b.sealed[:-1] + bytes([b.sealed[-1] ^ 1])}, "damaged"),
        (lambda b: {"sealed": b.sealed[:-1]}, "one parcel"),
        (lambda b: {"devices": 2}, "too few"),
    ],
)
def test_a_device_masks_nothing_on_a_false_account_of_its_neighbours_and_takes_no_step_after_one(
    changes, reason
):
    one = OneSum([STAYS] * 6)
    neighbours, device = one.share()[first_of(one)], one.devices[first_of(one)]
    with pytest.raises(SumError, match=reason):
        device.mask(b"", replace(neighbours, **changes(neighbours)), one.inputs["d0"])
    with pytest.raises(SumError, match="out of turn"):
        device.mask(b"", neighbours, one.inputs["d0"])


@pytest.mark.parametrize("present", [(0,), (0, 1, 2, 3), (0, 1, 2, 3, 3), (1, 2, 3, 4, 5)])
def test_a_device_does_not_help_to_open_a_sum_of_fewer_than_it_was_promised(present):
    one = OneSum([STAYS] * 6, least=5)
    neighbours = one.mask(one.share())[first_of(one)]
    with pytest.raises(SumError):
        one.devices[first_of(one)].unmask(b"", replace(neighbours, present=present))


@pytest.mark.parametrize(
    "told_otherwise",
    [{"head": "1" * 64}, {"settings": Settings(automatic="none", learning_rate=1e-9)}, {"round": 2}],
)
def test_devices_that_were_told_different_things_cannot_make_a_sum(told_otherwise):
    one = OneSum([STAYS] * 3)
    task = Task("0" * 32, "shares", "0" * 32, 1, "0" * 64, "0" * 64, Settings(automatic="none"), sum=one.told)
    contexts = dict.fromkeys(one.devices, context_of(replace(task, **told_otherwise))) | {
        "d0": context_of(task)
    }
    sealed = {
        n: one.devices[n].share(one.told, contexts[n], b)
        for n, b in one.transcript.neighbours_for_sharing().items()
    }
    neighbours = one.transcript.with_shares(sealed).neighbours_for_masking(sealed)["d0"]
    with pytest.raises(SumError, match="sealed for other terms"):
        one.devices["d0"].mask(contexts["d0"], neighbours, one.inputs["d0"])


def test_no_seat_goes_to_copied_keys_or_to_a_floor_that_cannot_be_met():
    offers = {name: Participant(floor).keys for name, floor in zip("abcdef", (3, 3, 3, 3, 5, 6), strict=True)}
    assert seatable(offers).keys() == set("abcdef")
    assert seatable(offers | {"copy": offers["a"]}).keys() == set("bcd")
    check_stage("keys", as_tensors("keys", offers["a"].data))
    for keys in (
        Keys(b"short", 3),
        Keys(bytes(64), 3),
        Keys(offers["a"].public, 2),
        Keys(offers["a"].public, 65),
    ):
        with pytest.raises(SumError):
            check_stage("keys", as_tensors("keys", keys.data))
