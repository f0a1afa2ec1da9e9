import json
import sys
from types import SimpleNamespace

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from edgewit.sensors import macos, nvml, system
from edgewit.sensors.command import Command, split_command
from edgewit.sensors.conditions import Conditions, read_conditions
from edgewit.sensors.discovery import find_sensor
from tests.hardware import install, plant, supply
from tests.rig import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are Linux's")


def zone(folder="intel-rapl:0", **files):
    return plant(f"class/powercap/{folder}", **files)


def test_a_bare_machine_has_no_sensor_and_no_conditions():
    assert find_sensor() is None
    assert read_conditions() == Conditions(None, None, None, None)


@pytest.mark.parametrize(("more", "joules"), [({"max_energy_range_uj": 1000}, 200e-6), ({}, None)])
def test_rapl_counts_across_a_wrap_or_drops_the_sample(more, joules):
    zone(name="package-0", energy_uj=900, **more)
    sensor = find_sensor()
    zone(energy_uj=100)
    assert sensor.take_j() == joules
    zone(energy_uj=150)
    assert sensor.take_j() == 50e-6


def test_rapl_steps_add_up_however_it_wraps():
    @given(st.lists(st.integers(0, 999), max_size=8))
    def check(steps):
        zone(name="package-0", energy_uj=0, max_energy_range_uj=1000)
        sensor, count = find_sensor(), 0
        for step in steps:
            count += step
            zone(energy_uj=count % 1000)
            assert sensor.take_j() == step / 1e6

    check()


def test_rapl_reports_one_scope_and_never_a_sum_of_overlaps():
    names = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "core", "intel-rapl:1": "psys"}
    names["intel-rapl-mmio:0"] = "package-0"
    for folder, name in names.items():
        zone(folder, name=name, energy_uj=0)
    sensor = find_sensor()
    for folder, joules in zip(names, (5, 3, 11, 5), strict=True):
        zone(folder, energy_uj=joules * 10**6)
    assert (sensor.source, sensor.scope, sensor.take_j()) == ("rapl", "CPU package", 5)


def test_rapl_adds_sockets_but_not_a_counter_that_dies_repeat():
    names = ("package-0-die-0", "package-0-die-1", "package-1-die-0")
    for n, name in enumerate(names):
        zone(f"intel-rapl:{n}", name=name, energy_uj=7_000_000)
    sensor = find_sensor()
    for n in range(3):
        zone(f"intel-rapl:{n}", energy_uj=9_000_000)
    assert sensor.take_j() == 4


def test_unreadable_rapl_is_passed_over_with_advice_given_once(caplog):
    (zone(name="package-0") / "energy_uj").mkdir()  # root can read any file, but not a folder
    supply(False, power_now=5_000_000)
    assert [find_sensor().source for _ in range(3)] == ["battery"] * 3
    assert caplog.text.count("sudo chmod a+r") == 1


@pytest.mark.parametrize(
    "files",
    [
        {"power_now": 6_000_000},
        {"power_now": -6_000_000},
        {"current_now": -500_000, "voltage_now": 12_000_000},
    ],
)
def test_a_battery_gives_watts_only_while_unplugged(files):
    plant("class/power_supply/mouse", type="Battery", scope="Device", capacity=2, status="Discharging")
    supply(False, charge_now=30, charge_full=40, **files)
    sensor = find_sensor()
    assert (sensor.scope, sensor.watts(), read_conditions()[:2]) == ("whole device", 6, (False, 75))
    supply(True)
    assert (sensor.watts(), read_conditions().on_mains) == (None, True)


def test_an_ina219_reports_microwatts():
    plant("class/hwmon/hwmon0", name="nvme", power1_input=9)
    chip = plant("class/hwmon/hwmon1", name="ina219", power1_input=2_500_000)
    sensor = find_sensor()
    assert (sensor.source, sensor.scope, sensor.watts()) == ("hwmon", "ina219 rail", 2.5)
    (chip / "power1_input").write_text("garbled")
    assert sensor.watts() is None


@pytest.mark.parametrize(
    ("first", "scope", "watts"), [("VDD_IN", "board input (VDD_IN)", 6), ("VDD_SOC", "VDD_SOC + VDD_CPU", 8)]
)
def test_an_ina3221_never_adds_the_input_rail_to_the_others(first, scope, watts):
    chip = "bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon3"
    plant(chip, name="ina3221", in1_label=first, in1_input=5000, curr1_input=1200, in4_input=999)
    plant(chip, in2_label="VDD_CPU", in2_input=5000, curr2_input=400)
    assert (find_sensor().scope, find_sensor().watts()) == (scope, approx(watts))


def test_an_older_jetson_reports_milliwatts():
    chip = "bus/i2c/drivers/ina3221x/6-0040/iio:device0"
    plant(chip, rail_name_0="POM_5V_IN", in_power0_input=3100, rail_name_1="POM_5V_GPU", in_power1_input=40)
    assert find_sensor().watts() == approx(3.1)


def test_a_pi_5_pairs_its_rails_by_name(monkeypatch):
    lines = """   VDD_CORE_A current(7)=2.50000000A
     3V3_SYS_A current(1)=0.10000000A
       EXT5V_V volt(24)=5.10000000V
     3V3_SYS_V volt(9)=3.30000000V
    VDD_CORE_V volt(15)=0.80000000V"""
    install(monkeypatch, "vcgencmd", f"echo '{lines}'")
    assert (find_sensor().source, find_sensor().watts()) == ("pmic", approx(2.33))


@pytest.mark.parametrize(("bits", "throttled"), [("0x0", False), ("0x50000", False), ("0x50005", True)])
def test_a_pi_is_throttled_only_by_what_is_happening_now(monkeypatch, bits, throttled):
    install(monkeypatch, "vcgencmd", f"echo throttled={bits}")
    assert (read_conditions().throttled, find_sensor()) == (throttled, None)


@pytest.mark.parametrize(
    ("plugged", "current", "watts"),
    [
        ("UNPLUGGED", -500_000, 2),
        ("UNPLUGGED", 1500, 6),
        ("UNPLUGGED", None, None),
        ("PLUGGED_AC", 9e5, None),
    ],
)
def test_termux_copes_with_signs_units_and_gaps(monkeypatch, plugged, current, watts):
    status = {"plugged": plugged, "current": current, "voltage": 4000, "percentage": 64, "temperature": 31.5}
    install(monkeypatch, "termux-battery-status", f"echo '{json.dumps(status)}'")
    assert find_sensor().watts() == watts
    assert read_conditions() == Conditions(plugged != "UNPLUGGED", 64, 31.5, None, 31.5, None)


def test_a_mac_uses_powermetrics_if_it_may_and_else_its_battery(monkeypatch):
    lines = f'  "ExternalConnected" = No\n  "InstantAmperage" = {2**64 - 750}\n  "Voltage" = 12000'
    install(monkeypatch, "ioreg", f"echo '{lines}'")
    install(monkeypatch, "powermetrics", "echo 'must be invoked as the superuser' >&2; exit 1")
    assert (find_sensor().scope, find_sensor().watts()) == ("whole device", 9)
    install(monkeypatch, "powermetrics", "echo 'GPU Power: 30 mW'; echo 'CPU Power: 1250 mW'")
    assert (find_sensor().scope, find_sensor().watts()) == ("CPU", 1.25)
    install(monkeypatch, "pmset", "echo '\tCPU_Speed_Limit \t= 70'")
    assert macos.throttled()


def test_nvml_reports_what_a_card_supports_and_is_used_only_by_name(monkeypatch):
    library = SimpleNamespace(
        NVMLError=LookupError,
        nvmlDeviceGetCount=lambda: 3,
        nvmlDeviceGetHandleByIndex=lambda n: n,
        nvmlDeviceGetPowerUsage={0: 70_000, 2: 71_000}.__getitem__,
    )
    monkeypatch.setattr(nvml, "_library", lambda: library)
    assert nvml.watts_by_card() == {0: 70, 2: 71}
    assert (find_sensor(), find_sensor("nvml").watts()) == (None, 141)


@pytest.mark.parametrize(
    ("command", "watts"),
    [
        ("echo 4.25", 4.25),
        ("echo ' 4,5 W'", 4.5),
        ("echo 900mW", 0.9),
        ("yes 3", 3),
        *(
            (bad, None)
            for bad in ("echo nan", "echo -2", "echo error 5", "false", "no-such-meter", "echo '", " ")
        ),
    ],
)
def test_a_command_gives_the_watts_on_its_first_line(command, watts):
    assert Command(command).watts() == watts


def test_a_command_that_hangs_is_ended_with_its_children(monkeypatch, tmp_path):
    monkeypatch.setattr(system, "TIMEOUT_S", 1)
    install(monkeypatch, "termux-battery-status", f"sleep 60 & echo $! > {tmp_path}/pid; wait")
    assert read_conditions() == Conditions()

    def ended():
        try:
            return psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(ended, 10)


def test_the_temperature_is_the_hottest_plausible_one():
    for n, millidegrees in enumerate((45_000, 255_000, -273_000, "busy")):
        plant(f"class/thermal/thermal_zone{n}", temp=millidegrees)
    assert read_conditions().temperature_c == 45
    plant("class/hwmon/hwmon0", name="k10temp", temp1_input=61_500)
    assert read_conditions().temperature_c == 61.5


def test_a_jetson_nanos_stuck_zone_is_skipped():
    """The figures are from a Nano's tegrastats."""
    zones = {"AO-therm": 46, "CPU-therm": 40.5, "GPU-therm": 41, "PLL-therm": 39, "PMIC-Die": 100}
    for n, (kind, degrees) in enumerate(zones.items()):
        plant(f"class/thermal/thermal_zone{n}", type=kind, temp=int(degrees * 1000))
    assert read_conditions().temperature_c == 46
    plant("class/thermal/thermal_zone1", temp=100_000)
    assert read_conditions().temperature_c == 100


@pytest.mark.parametrize("label", [{"label": "VIN"}, {"in1_label": "VIN"}, {}])
def test_a_thors_total_is_counted_once(label):
    """The milliwatts are from a Thor's tegrastats."""
    rails = {"VDD_GPU": 5517, "VDD_CPU_SOC_MSS": 7484, "VIN_SYS_5V0": 6309}
    for n, (name, milliwatts) in enumerate(rails.items(), 1):
        files = {f"in{n}_label": name, f"in{n}_input": 1000, f"curr{n}_input": milliwatts}
        plant("class/hwmon/hwmon4", name="ina3221", **files)
    assert find_sensor().watts() == approx(19.31)
    plant("class/hwmon/hwmon5", name="ina238", power1_input=28_548_000, **label)
    assert (find_sensor().scope, find_sensor().watts()) == ("board input (VIN)", approx(28.548))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (r'"C:\Program Files\Meter\read.exe" --once', [r"C:\Program Files\Meter\read.exe", "--once"]),
        (r"""python -c "print(float('4'))" """, ["python", "-c", "print(float('4'))"]),
        (
            r"""C:\Users\O'Neil\read.exe --port="COM 3" #1""",
            [r"C:\Users\O'Neil\read.exe", "--port=COM 3", "#1"],
        ),
        (r'\\nas\tools\read.exe "D:\logs\"', [r"\\nas\tools\read.exe", "D:\\logs\\"]),
    ],
)
def test_a_windows_command_loses_its_quotes_and_keeps_its_backslashes(command, words):
    assert split_command(command, windows=True) == words
