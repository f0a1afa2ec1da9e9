"""A coordinator whose clock is far ahead for a while."""

import time

import pytest

from edgewit.coordinator import actions, tokens
from edgewit.device_app import Device
from edgewit.device_app.client import Refused, TokenLapsed
from tests.rig import rated, until

pytestmark = pytest.mark.by_hand


def test_an_agent_waits_out_a_clock_that_is_200_days_ahead_and_its_round_then_ends(rig, set_clock):
    device = rig.start(rounds=1, evaluate_every=0).device(examples=rated(count=20))
    [other] = rig.puppets("other")
    agent = rig.agent(device)
    task = other.task()
    set_clock(days=200)
    until(lambda: "coordinator's clock" in device.status().reason or not agent.is_alive())
    assert agent.is_alive()
    set_clock(days=0)
    assert other.train(task=task).status == "accepted"
    until(lambda: not agent.is_alive())
    assert rig.run().done and rig.store.rounds()[0].accepted == 2


def test_a_token_that_has_truly_lapsed_admits_no_one_and_its_device_can_join_again(rig, set_clock):
    rig.start(secure_aggregation=True).device().close()
    lapsed, revoked = rig.puppets("lapsed", "revoked")
    actions.revoke_device(rig.store, "revoked")
    set_clock(days=181)
    with pytest.raises(TokenLapsed, match="ask the operator for an enrolment token"):
        lapsed.check_in()
    with pytest.raises(Refused):
        revoked.check_in()
    Device.join(
        rig.url, tokens.issue(rig.store, "enrol"), home=rig.root / "device", secure=True, **rig.consent
    ).close()
    assert rig.store.devices.count() == 3


def test_a_clock_that_was_ahead_does_not_lengthen_the_life_of_a_token(rig, set_clock):
    [puppet] = rig.start().puppets("a")

    def days_left():
        puppet.check_in()
        return (rig.store.tokens.find(tokens.id_of(puppet.token)).expires_at - time.time()) / 86_400

    for days in (100, 0):
        set_clock(days)
        assert days_left() == pytest.approx(180, abs=1)
