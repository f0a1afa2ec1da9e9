import threading
import time
from contextlib import closing

from pytest import approx

from edgewit.sensors import meter as meter_module
from edgewit.sensors.discovery import find_sensor
from edgewit.sensors.meter import Meter
from edgewit.sensors.sources import Gauge
from tests.hardware import plant
from tests.rig import until


class Dial(Gauge):
    source, scope, interval_s = "dial", "test", 0.01

    def __init__(self, level):
        self.level, self.readings, self.free = level, 0, threading.Event()
        self.free.set()

    def watts(self):
        self.free.wait()
        self.readings += 1
        return self.level


def work(meter, dial, level):
    dial.level, enough = level, dial.readings + 3
    with meter.window() as window:
        until(lambda: dial.readings >= enough)
    return window


def test_idle_power_is_taken_off_and_energy_is_never_negative():
    dial = Dial(2.0)
    with closing(Meter(dial)) as meter:
        meter.measure_idle(0.02)
        window = work(meter, dial, 7.0)
        assert window.energy_j == approx(5 * window.wall_s)
        assert work(meter, dial, 1.0).energy_j == 0


def test_work_never_waits_for_a_gauge_and_a_short_piece_takes_the_last_working_power():
    dial = Dial(2.0)
    with closing(Meter(dial)) as meter:
        meter.measure_idle(0.02)
        work(meter, dial, 7.0)
        dial.free.clear()
        with meter.window() as window:
            time.sleep(0.03)
        dial.free.set()
        assert window.energy_j == approx(5 * window.wall_s)


def test_a_silent_sensor_gives_none_until_it_has_been_seen_idle(monkeypatch):
    monkeypatch.setattr(meter_module, "_QUIET_S", 0.05)
    dial = Dial(None)
    with closing(Meter(dial)) as meter:
        meter.measure_idle(0.02)
        assert work(meter, dial, 3.0).energy_j is None
        until(lambda: meter.idle_w == 3)
        readings = dial.readings
        time.sleep(0.2)
        assert dial.readings == readings


def test_a_counter_is_followed_through_several_wraps():
    zone = "class/powercap/intel-rapl:0"
    plant(zone, name="package-0", energy_uj=0, max_energy_range_uj=10**6)
    sensor = find_sensor()
    sensor.interval_s = 0.01
    with closing(Meter(sensor)) as meter:
        meter.measure_idle(0.02)
        plant(zone, energy_uj=300_000)  # between windows, so nobody's
        with meter.window() as window:
            for count_uj in (900_000, 500_000, 100_000, 700_000):
                plant(zone, energy_uj=count_uj)
                until(lambda count_uj=count_uj: sensor._last_uj == [count_uj])
            time.sleep(0.3)
    assert window.energy_j == approx(2.4, rel=0.05)


class SlowDial(Dial):
    lags = True


def test_a_gauge_that_never_moves_has_measured_nothing():
    dial = Dial(6.1)
    with closing(Meter(dial)) as meter:
        meter.measure_idle(0.05)
        assert work(meter, dial, 6.1).energy_j is None


def test_a_lagging_gauge_counts_only_from_when_it_moves():
    dial = SlowDial(2.0)
    with closing(Meter(dial)) as meter:
        meter.measure_idle(0.02)
        with meter.window() as window:
            for level in (2.0, 7.0):
                dial.level, enough = level, dial.readings + 3
                until(lambda enough=enough: dial.readings >= enough)
        assert window.energy_j == approx(5 * window.wall_s)
        assert work(meter, dial, 7.0).energy_j is None
        assert work(meter, dial, 1.0).energy_j is None


def test_a_lagging_gauge_that_moved_long_before_the_work_has_not_seen_it(monkeypatch):
    monkeypatch.setattr(meter_module, "_QUIET_S", 0.5)
    dial = SlowDial(2.0)
    with closing(Meter(dial)) as meter:
        meter.measure_idle(0.02)
        time.sleep(0.6)
        assert work(meter, dial, 2.3).energy_j is None
