"""Live rounds over HTTP, with devices moved one message at a time."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edgewit.coordinator.reports.status import run_status
from edgewit.device_app.client import Refused
from edgewit.protocol.tensors import pack
from tests.rig import Puppet, Rig, metrics, until

pytestmark = pytest.mark.by_hand


def test_a_round_waits_for_min_devices_and_says_why(rig):
    rig.start(min_devices=2, evaluate_every=0)
    [first] = rig.puppets("first")
    Puppet(rig, "empty").check_in("no_examples")
    time.sleep(0.3)
    assert first.check_in().task is None
    assert (
        "needs 2 ready devices (min_devices), and has 1. Not ready: 1 without examples"
        in run_status(rig.store).why
    )
    [second] = rig.puppets("second")
    first.train(0.01), second.train(0.03)
    np.testing.assert_allclose(rig.head().tensors["weight"], 0.02)


def test_the_first_round_waits_for_a_device_that_is_still_encoding(rig):
    rig.start(min_devices=1)
    slow = Puppet(rig, "slow")
    slow.check_in("preparing")
    [quick] = rig.puppets("quick")
    time.sleep(0.4)
    assert quick.check_in().task is None
    assert slow.task().round == quick.task().round == 1


@pytest.mark.both_databases
def test_a_held_check_in_is_answered_as_soon_as_there_is_work(rig):
    rig.start(min_devices=2)
    [first] = rig.puppets("first")
    with ThreadPoolExecutor() as pool:
        held = pool.submit(first.check_in, hold=True, head=rig.run().head)
        time.sleep(0.3)
        assert not held.done()
        rig.puppets("second")
        assert held.result().task.kind == "train"


@pytest.mark.both_databases
def test_a_round_closes_on_quorum_and_a_late_device_is_told_and_used_next_time(rig):
    rig.start(min_updates=1, deadline_s=2, quorum=0.3, evaluate_every=0)
    prompt, late, _killed = rig.puppets("prompt", "late", "killed")
    missed = late.task()
    prompt.train(0.01)
    until(lambda: rig.run().round == 1)
    assert late.train(0.05, task=missed).status == "late"
    assert [late.train(0.03).status, prompt.train(0.01).status] == ["accepted"] * 2
    assert [(r.invited, r.accepted, r.late) for r in rig.store.rounds()] == [(3, 1, 2), (2, 2, 0)]
    np.testing.assert_allclose(rig.head().tensors["bias"], 0.03)


@pytest.mark.both_databases
def test_without_a_quorum_a_round_keeps_what_it_has_and_asks_others(rig):
    rig.start(min_devices=2, deadline_s=0.5, quorum=1, evaluate_every=0, rounds=1)
    first, _gone = rig.puppets("first", "gone")
    first.train(0.01)
    time.sleep(0.8)
    assert rig.run().round == 0
    rig.puppets("newcomer")[0].train(0.03)
    until(lambda: rig.run().done)
    np.testing.assert_allclose(rig.head().tensors["bias"], 0.02)


def test_over_selection_closes_on_the_quickest(rig):
    rig.start(min_devices=2, cohort_size=2, over_selection=0.5, evaluate_every=0, rounds=1)
    puppets = rig.puppets("a", "b", "c")
    tasks = [puppet.task() for puppet in puppets]
    receipts = [puppet.train(task=task).status for puppet, task in zip(puppets, tasks, strict=True)]
    assert receipts == ["accepted", "accepted", "late"] and rig.run().done


@pytest.mark.both_databases
def test_a_device_that_sits_out_does_not_hold_up_the_round(rig):
    rig.start(evaluate_every=0, min_updates=1)
    working, resting = rig.puppets("working", "resting")
    working.train()
    resting.check_in("sitting_out", reason="It is on battery.")
    assert rig.run().round == 1


BAD_DELTAS = {
    "NaN or infinity": lambda delta: {**delta, "bias": np.float32([np.nan, 0])},
    "holds NaN or infinity": lambda delta: {**delta, "bias": np.float32([0, -np.inf])},
    "as large as 1e+38": lambda delta: {**delta, "bias": np.float32([1e38, 0])},
    "has shape": lambda delta: {**delta, "weight": delta["weight"][:1]},
    "has type float64": lambda delta: {**delta, "bias": np.zeros(2)},
    "names are not": lambda delta: {"weights": delta["weight"], "bias": delta["bias"]},
}


def test_a_bad_delta_is_refused_with_its_reason_and_the_round_finishes(rig):
    rig.start(evaluate_every=0, min_updates=1)
    good, bad = rig.puppets("good", "bad")
    for number, (reason, spoil) in enumerate(BAD_DELTAS.items(), 1):
        task = bad.task()
        receipt = bad.client.upload(task.id, 10, pack(spoil(bad.delta(task, 0.5))))
        assert receipt.status == "refused" and reason in receipt.reason
        good.train(0.01)
        assert rig.run().round == number
    np.testing.assert_allclose(rig.head().tensors["bias"], 0.01 * len(BAD_DELTAS), rtol=1e-5)


@pytest.mark.both_databases
def test_a_refused_update_counts_towards_the_quorum_and_a_wasted_round_is_told(rig):
    rig.start(min_devices=3, min_updates=1, deadline_s=2, evaluate_every=0)
    good, bad, _dead = rig.puppets("good", "bad", "dead")
    good.train(0.01), bad.train(np.nan)
    until(lambda: rig.run().round == 1)
    for puppet in rig.puppets("new")[0], good, bad:
        puppet.check_in()
    for puppet in good, bad:
        puppet.train(np.nan)
    until(lambda: rig.run().round == 2)
    assert "Every update in round 2 was refused" in run_status(rig.store).why


def test_a_new_check_in_releases_the_one_that_the_device_gave_up_on(rig):
    [puppet] = rig.start(min_devices=2).puppets("only")
    with ThreadPoolExecutor() as pool:
        held = pool.submit(puppet.check_in, hold=True, head=rig.run().head)
        until(lambda: rig.store.value("SELECT gone_at > seen_at + 30 FROM devices"))
        puppet.check_in()
        assert held.result(timeout=20).task is None


def test_example_counts_are_refused_or_capped(rig):
    rig.start(min_devices=4, min_updates=2, weighting="examples", max_examples=30, evaluate_every=0)
    puppets = rig.puppets("none", "negative", "boastful", "honest")
    claims = [(0.1, 0), (0.1, -1), (0.04, 10**12), (0.0, 10)]
    receipts = [puppet.train(*claim).status for puppet, claim in zip(puppets, claims, strict=True)]
    assert receipts == ["refused", "refused", "accepted", "accepted"]
    np.testing.assert_allclose(rig.head().tensors["bias"], 0.03)


@pytest.mark.both_databases
def test_an_upload_counts_once_and_only_from_its_own_device(rig):
    rig.start(evaluate_every=0, rounds=1)
    first, second = rig.puppets("first", "second")
    task = first.task()
    with pytest.raises(Refused, match="no task with that id"):
        second.train(0.1, task=task)
    assert [first.train(value, task=task).status for value in (0.01, 0.01, 0.1)] == ["accepted"] * 3
    second.train(0.03)
    assert first.train(0.01, task=task).status == "accepted"
    np.testing.assert_allclose(rig.head().tensors["bias"], 0.02)


@pytest.mark.both_databases
def test_the_best_round_is_served_and_the_run_is_done_only_after_the_last_evaluation(rig):
    rig.start(rounds=3, min_devices=3)
    puppets = rig.puppets("a", "b", "c")
    for losses in ([0.6] * 3, [0.5, 0.5, 9.0], [0.7, 0.7, 0.0]):
        for puppet in puppets:
            puppet.train()
        assert not rig.run().done
        assert puppets[0].task().rival == rig.run().best
        for puppet, loss in zip(puppets, losses, strict=True):
            puppet.evaluate(metrics(loss, rival_loss=0.6))
    rounds, reply = rig.store.rounds(), puppets[0].check_in()
    assert reply.done and reply.head == rounds[1].head != rig.run().head
    assert [r.validation.loss.median for r in rounds] == [0.6, 0.5, 0.7]


def test_a_run_with_no_last_round_serves_its_latest_head(rig):
    rig.start(rounds=0, min_devices=1)
    [puppet] = rig.puppets("only")
    for _ in range(3):
        puppet.train()
        puppet.evaluate(metrics(0.9, rival_loss=0.1))
    reply = puppet.check_in()
    assert not reply.done and reply.head == rig.run().head and reply.task.round == 4


def test_the_same_seed_gives_the_same_head_whatever_the_order_of_arrival(tmp_path, bundle):
    heads = []
    for folder, names in (("forward", "abcde"), ("reverse", "edcba")):
        with Rig(tmp_path / folder, bundle, by_hand=True) as rig:
            rig.start(rounds=4, min_devices=3, cohort_size=3, evaluate_every=0, strategy="fedadam")
            puppets = rig.puppets(*names)
            while not rig.run().done:
                for puppet in puppets:
                    if task := puppet.check_in().task:
                        puppet.train(ord(puppet.name) ** 2 / 1e5 - 0.098, task=task)
            heads.append(rig.run().head)
    assert heads[0] == heads[1]


def test_a_round_that_everyone_has_declined_asks_again_without_waiting_for_its_deadline(rig):
    [only] = rig.start(rounds=1, min_devices=1, evaluate_every=0, deadline_s=3600).puppets("only")
    declined = only.task()
    only.check_in("sitting_out", reason="It is on battery.")
    assert (task := only.task()).id != declined.id
    assert only.train(task=task).status == "accepted" and rig.run().done


def test_of_two_devices_one_sitting_out_never_publishes_the_others_delta(rig):
    working, resting = rig.start(evaluate_every=0).puppets("working", "resting")
    resting.task()
    working.train(0.01)
    resting.check_in("sitting_out", reason="It is on battery.")
    assert rig.run().round == 0
    assert "needs 2 for a quorum, and no other device is ready" in run_status(rig.store).why
    resting.train(0.03)
    np.testing.assert_allclose(rig.head().tensors["bias"], 0.02)


def test_of_two_devices_a_refused_one_never_publishes_the_others_delta(rig):
    good, bad = rig.start().puppets("good", "bad")
    first = rig.run().head
    good.train(0.01), bad.train(np.nan)
    assert (rig.run().round, rig.run().head) == (1, first)
    assert "Too many updates in round 1 were refused, so it learned nothing." in run_status(rig.store).why


def test_of_two_devices_one_with_a_false_loss_does_not_pick_the_head(rig):
    honest, liar = rig.start(rounds=2).puppets("honest", "liar")
    for loss in (0.4, 0.6):
        honest.train(), liar.train()
        honest.evaluate(metrics(loss, rival_loss=0.5)), liar.evaluate(metrics(0, rival_loss=20))
    assert honest.check_in().head == rig.store.rounds()[0].head != rig.run().head


def test_lowering_min_devices_frees_a_round_whose_second_device_has_left(rig):
    working, leaving = rig.start(evaluate_every=0).puppets("working", "leaving")
    working.train(0.01)
    leaving.check_in("no_examples")
    assert "lower min_devices" in run_status(rig.store).why
    rig.halt()
    config = rig.folder / "config.toml"
    config.write_text(config.read_text().replace("# min_devices = 2", "min_devices = 1"))
    rig.serve()
    until(lambda: rig.run().round == 1)
