"""When a device whose check-in cannot be held is told to come back."""

import pytest

from tests.rig import Puppet


@pytest.mark.by_hand
@pytest.mark.parametrize(
    ("enrolled", "deadline_s", "wait_s"), [(100, 120, 30), (8000, 120, 50), (80_000, 120, 60), (8000, 20, 10)]
)
def test_a_large_fleet_is_spread_out_but_always_back_in_time_for_a_task(
    rig, monkeypatch, enrolled, deadline_s, wait_s
):
    monkeypatch.setattr("edgewit.coordinator.fleet.MAX_HELD", 0)
    puppet = Puppet(rig.start(deadline_s=deadline_s), "first")
    rig.store.execute(
        "INSERT INTO devices (id, name, nonce_hash, enrolled_at) VALUES (?, 'last', '', 0)", enrolled
    )
    assert puppet.check_in(hold=True).wait_s == wait_s
