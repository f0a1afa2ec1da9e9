"""Batteries as their drivers and Termux:API report them, in bug reports and in their sources."""

import json
import sys
from contextlib import closing

import pytest
from pytest import approx

from edgewit.sensors.conditions import read_conditions
from edgewit.sensors.discovery import find_sensor
from edgewit.sensors.meter import Meter
from tests.hardware import install, plant, supply

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are Linux's")

PHONE = {
    "present": True,
    "technology": "Li-ion",
    "health": "OVERHEAT",
    "plugged": "PLUGGED_AC",
    "status": "NOT_CHARGING",
    "temperature": 33.1,
    "percentage": 77,
}


def power_supply(name, **files):
    plant(f"class/power_supply/{name}", **files)


def phone(monkeypatch, **fields):
    install(monkeypatch, "termux-battery-status", f"echo '{json.dumps(PHONE | fields, indent=2)}'")
    return read_conditions()


def test_a_usb_c_port_that_stays_online_does_not_hide_a_draining_battery():
    """An M2 MacBook Air, in AsahiLinux/linux 626."""
    power_supply("tps6598x-source-psy-0-0038", type="USB", online=1)
    power_supply("macsmc-ac", type="Mains", online=0)
    power_supply("macsmc-battery", type="Battery", status="Discharging", current_now=-334_000)
    assert read_conditions().on_mains is False


@pytest.mark.parametrize(
    ("online", "status", "power_uw", "on_mains"),
    [
        (0, "Charging", 30_000_000, True),  # a supply that the kernel does not list: laptop-mode-tools 191
        (0, "Full", 0, True),
        (0, "Full", 7_000_000, False),
        (0, "Unknown", 0, False),
        (1, "Discharging", 7_000_000, False),
        (1, "Discharging", "", False),
        (1, "Discharging", 0, True),
        (1, "Not charging", 0, True),
        (1, "Unknown", "", True),
        ("", "Full", "", True),
        ("", "Unknown", "", None),
    ],
)
def test_mains_goes_by_what_the_battery_is_doing(online, status, power_uw, on_mains):
    power_supply("AC", type="Mains", online=online)
    power_supply("BAT0", type="Battery", status=status, power_now=power_uw)
    assert read_conditions().on_mains is on_mains


def test_a_second_battery_at_rest_does_not_hide_one_that_drains():
    power_supply("ucsi-source-psy-USBC000:001", type="USB", online=1)
    power_supply("BAT0", type="Battery", status="Not charging", power_now=0)
    power_supply("BAT1", type="Battery", status="Discharging", power_now=6_000_000)
    assert (read_conditions().on_mains, find_sensor().watts()) == (False, 6)


@pytest.mark.parametrize(
    ("small", "large", "percent"),
    [
        ({"energy_full": 24_000_000}, {"energy_full": 72_000_000}, 23.75),
        ({"charge_full": 2_000_000}, {"charge_full": 6_000_000}, 23.75),
        ({"charge_full": 3_000_000, "voltage_min_design": 8_000_000}, {"energy_full": 72_000_000}, 23.75),
        ({"energy_full": 0, "energy_full_design": 24_000_000}, {"energy_full": 72_000_000}, 23.75),
        ({}, {"energy_full": 72_000_000}, 42.5),
    ],
)
def test_batteries_count_by_their_size(small, large, percent):
    power_supply("BAT0", type="Battery", capacity=80, **small)
    power_supply("BAT1", type="Battery", capacity=5, **large)
    assert read_conditions().battery_percent == approx(percent)


def test_the_hottest_battery_and_any_fault_are_reported():
    power_supply("BAT0", type="Battery", temp=305, health="Good")
    power_supply("BAT1", type="Battery", temp=595, health="Over voltage")
    power_supply("BAT2", type="Battery", temp=-2731, health="Unknown")
    now = read_conditions()
    assert (now.battery_temperature_c, now.battery_health) == (59.5, "over voltage")


def test_a_phone_gives_its_batterys_temperature_and_health(monkeypatch):
    now = phone(monkeypatch)
    assert (now.on_mains, now.battery_temperature_c, now.battery_health) == (True, 33.1, "overheat")
    assert phone(monkeypatch, health="OVER_VOLTAGE").battery_health == "over voltage"


def test_a_phone_goes_by_what_its_battery_is_doing(monkeypatch):
    assert phone(monkeypatch, plugged="PLUGGED_USB", status="DISCHARGING").on_mains is False
    assert phone(monkeypatch, plugged="UNPLUGGED", status="CHARGING").on_mains is True


def test_what_termux_prints_for_a_missing_reading_is_none(monkeypatch):
    now = phone(monkeypatch, health="-1", plugged="PLUGGED_-1", status="UNKNOWN", temperature=-214748364.8)
    assert (now.on_mains, now.battery_temperature_c, now.battery_health) == (None, None, None)
    phone(monkeypatch, plugged="UNPLUGGED", voltage=-1000, current=-500_000)
    assert find_sensor().watts() is None


@pytest.mark.parametrize("source", ["battery", "termux", "macos"])
def test_every_kind_of_battery_is_known_to_lag_and_gives_no_energy_until_it_moves(monkeypatch, source):
    supply(False, power_now=6_000_000)
    phone(monkeypatch, plugged="UNPLUGGED", voltage=4000, current=-1_500_000)
    lines = f'"ExternalConnected" = No\n"InstantAmperage" = {2**64 - 500}\n"Voltage" = 12000'
    install(monkeypatch, "ioreg", f"echo '{lines}'")
    with closing(Meter(find_sensor(source))) as meter:
        meter.measure_idle(0.01)
        with meter.window() as window:
            pass
    assert (meter.sensor.lags, meter.idle_w, window.energy_j) == (True, 6, None)
