from pytest import approx

from edgewit.device_app import Device
from edgewit.device_app.model import Model
from tests.rig import rated


def test_quick_feedback_fits_what_a_fresh_reading_of_every_example_does(rig):
    device = rig.start(rounds=1, min_devices=1).device(examples=rated())
    rig.train(device)
    with Device.open(device.status().home) as other:
        for number, example in enumerate(rated(alpha=0.2, start=115, count=20)):
            (other if number % 7 == 0 else device).feedback(*example)
            quick = device.status().offsets
            fresh = Model(other._store)
            assert fresh._fit(fresh.current().head).offsets == approx(list(quick.values()), abs=1e-5)
