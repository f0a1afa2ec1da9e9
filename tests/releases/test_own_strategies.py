"""A release's agent in runs that it knows nothing of: with an installed strategy, and behind a bad proxy."""

from benchmarks.releases import wait_for
from edgewit.coordinator.reports.status import all_devices
from tests.faults.test_cut_uploads import cutting_proxy, hang_up_early, keeping
from tests.rig import Puppet, rated


def test_it_trains_under_a_strategy_with_no_device_half_and_sends_a_cut_upload_again(release, plugins, rig):
    rig.start(strategy="halving", rounds=2, min_devices=1)
    url = rig.enter_context(cutting_proxy(rig.port, [hang_up_early, keeping(-1)], statuses := []))
    with release.agent(release.join(rig.root / "old", url, rig.keys.token, rated()), "--until-done") as agent:
        agent.finish()
    assert [device.accepted for device in all_devices(rig.store)] == [2] and len(statuses) == 2


def test_it_is_told_why_it_cannot_train_under_a_device_half_and_still_gets_the_head(release, plugins, rig):
    rig.start(strategy="feddyn", rounds=1, min_devices=1, evaluate_every=0)
    home = release.join(rig.root / "old", rig.url, rig.keys.token, rated())
    with release.agent(home, "--until-done") as agent:
        wait_for(lambda: "without the strategy feddyn" in agent.log(), agent)
        [device] = all_devices(rig.store)
        assert device.state == "unable" and device.reason in agent.log()
        Puppet(rig, "able", capabilities=("task:train", "codec:float32", "strategy:feddyn")).train()
        agent.finish()
    assert release.json("device", "status", "--home", home)["head_sha256"] == rig.run().head
