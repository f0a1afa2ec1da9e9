"""A live run that sets itself: its survey, and what devices and the operator see of it."""

import numpy as np
import pytest
from playwright.sync_api import expect

from edgewit.coordinator import actions
from edgewit.coordinator.reports.status import all_devices, run_status
from edgewit.device_app.store import Store as DeviceStore
from edgewit.federation.resting import last_round_of_period
from edgewit.models.encoder import Encoder
from edgewit.models.survey import LabelMeans
from edgewit.protocol.settings import AUTOMATIC
from edgewit.protocol.tensors import pack, unpack
from edgewit.simulation import from_examples
from tests.browser import browsing
from tests.rig import edgewit, until
from tests.simulation.test_simulate import PEOPLE, SAID, steps_of

SELF_SETTING = {"automatic": " ".join(AUTOMATIC)}


def means_of(rig, value=1.0, shares=(0.5, 0.5)):
    means = np.full((2, rig.bundle.manifest.width), value) * [[0.5], [-0.5]]
    return LabelMeans(means, np.array(shares), np.ones(3))


def answer(puppet, means):
    task = puppet.task()
    assert task.kind == "survey"
    return puppet.client.upload(task.id, 100, means.data)


@pytest.mark.by_hand
def test_a_live_fleet_chooses_and_trains_as_its_simulation_does_and_says_so(rig):
    simulated, steps = steps_of(
        from_examples(SAID, test_share=0), rig.bundle, {"min_devices": 3, "text_privacy": "off"}
    )
    rig.start(**SELF_SETTING, min_devices=3)
    rig.train(*(rig.device(name, pairs) for name, pairs in PEOPLE.items()))

    status = run_status(rig.store)
    assert (
        status.chosen | {"rounds": simulated.rounds} == simulated.chosen and status.round == simulated.rounds
    )
    np.testing.assert_allclose(
        rig.head().tensors["weight"], steps[-1].state.head.tensors["weight"], atol=1e-4
    )
    assert [device.accepted for device in all_devices(rig.store)] == [status.round] * 3
    assert "start=label_means strategy=nesterov" in edgewit("coordinator", "status", rig.folder).stdout
    with browsing() as page:
        page.goto(f"{rig.url}/#token={rig.keys.operator_token}")
        expect(page.locator("section", has_text="Chosen by the run")).to_contain_text(
            "nesterov", timeout=30_000
        )
    with DeviceStore(rig.root / "easy") as store:
        uploads = [unpack(sent.body) for sent in store.sent.latest() if sent.request.startswith("PUT")]
    assert uploads[-1].keys() == {"means", "shares", "power"}

    actions.add_rounds(rig.store, 3)
    rig.halt()
    assert last_round_of_period(rig.serve().run()) == status.round + 3
    assert run_status(rig.store).chosen == status.chosen | {"server_learning_rate": 0.3}


@pytest.mark.by_hand
def test_a_new_device_with_no_examples_is_unsure_of_a_text_unlike_the_fleets(rig):
    known, strange = "The senate votes on the budget", "a a a a a a"
    features = Encoder(rig.bundle).encode([known, strange])
    apart = features[0] - features[1] * (features[0] @ features[1]) / (features[1] @ features[1])
    means = LabelMeans(np.array([apart, -apart]), np.array([0.9, 0.1]), np.full(3, np.mean(features[0] ** 2)))
    for puppet in rig.start(**SELF_SETTING).puppets("a", "b"):
        answer(puppet, means)
    device = rig.device()
    assert [device.predict(text).unsure for text in (known, strange)] == [False, True]
    device.feedback(strange, "funny")
    assert not device.predict(strange).unsure


@pytest.mark.by_hand
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        ({"means": np.float32([np.nan])}, "has shape"),
        ({"power": np.float32([1, np.inf, 1])}, "NaN or infinity"),
        ({"shares": np.float32([2, -1])}, "negative"),
        ({"shares": np.float32([0, 0])}, "add up to one"),
    ],
)
def test_a_bad_answer_is_refused_and_one_devices_means_are_never_published(rig, spoil, cause):
    good, bad = rig.start(**SELF_SETTING).puppets("good", "bad")
    first = rig.run().head
    answer(good, means_of(rig))
    receipt = bad.client.upload(bad.task().id, 100, pack(unpack(means_of(rig).data) | spoil))
    assert receipt.status == "refused" and cause in receipt.reason
    reply = good.check_in()
    assert (reply.task.kind, reply.head, reply.label_means) == ("train", first, None)


@pytest.mark.by_hand
@pytest.mark.both_databases
def test_a_fleet_that_has_doubled_is_surveyed_again_and_keeps_its_head(rig):
    [first] = rig.start(**SELF_SETTING, min_devices=1, evaluate_every=0).puppets("first")
    answer(first, means_of(rig))
    before, [second] = rig.run().label_means, rig.puppets("second")
    first.train()
    head = rig.run().head
    answer(first, means_of(rig)), answer(second, means_of(rig, 0.5))
    until(lambda: second.task().kind == "train")
    assert rig.run().label_means != before and rig.run().head == head
