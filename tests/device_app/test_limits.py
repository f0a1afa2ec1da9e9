import pytest

from edgewit.device_app.agent import limit_checker
from edgewit.device_app.agent.limit_checker import LimitChecker, broken_limit
from edgewit.device_app.limits import Limits, Spent, spent_today
from edgewit.device_app.store import Store
from edgewit.sensors.conditions import Conditions
from tests.hardware import install, plant, supply
from tests.rig import edgewit, edgewit_json, rated, until


@pytest.fixture(autouse=True)
def fresh_readings(monkeypatch):
    monkeypatch.setattr(limit_checker, "_OLDEST_S", 0)


def limit(device, **values):
    with Store(device._store.home) as store:
        store.save(Limits(**values))


def sits_out(rig, words):
    sql = "SELECT reason FROM devices WHERE state = 'sitting_out'"
    until(lambda: words in (rig.store.value(sql) or ""))


@pytest.mark.parametrize(
    ("limits", "now", "words"),
    [
        (Limits(mains_only=True), Conditions(), ""),
        (Limits(mains_only=True), Conditions(False, 100), "only on mains"),
        (Limits(), Conditions(True, 5), ""),
        (Limits(), Conditions(False, 30), ""),
        (Limits(), Conditions(False, 29), "below 30%"),
        (Limits(), Conditions(temperature_c=85), "85 °C"),
        (Limits(max_temperature_c=None), Conditions(temperature_c=99), ""),
        (Limits(), Conditions(battery_temperature_c=41.9, battery_health="good"), ""),
        (Limits(), Conditions(True, battery_temperature_c=42), "battery reached 42 °C"),
        (Limits(max_battery_temperature_c=None), Conditions(battery_temperature_c=50), ""),
        (Limits(), Conditions(battery_temperature_c=33.1, battery_health="overheat"), "fault"),
        (Limits(), Conditions(battery_health="calibration required"), ""),
        (Limits(when_battery_faulty=True), Conditions(battery_health="dead"), ""),
        (Limits(), Conditions(throttled=True), "throttled"),
        (Limits(when_throttled=True), Conditions(throttled=True), ""),
        (Limits(daily_cpu_s=10), Conditions(), "10 s of CPU"),
        (Limits(daily_energy_j=50), Conditions(), "50 J of energy (estimated)"),
        (Limits(daily_energy_j=51), Conditions(), ""),
    ],
)
def test_each_limit_has_its_reason(limits, now, words):
    reason = broken_limit(limits, now, Spent("", 10, 50, estimated=True))
    assert words in reason and bool(reason) == bool(words)


def test_a_hot_device_gives_one_reason_until_it_is_five_degrees_cooler(tmp_path):
    with Store(tmp_path, create=True) as store:
        visitor, reasons = LimitChecker(store), []
        for degrees in (84, 86, 91, 81, 79, 84):
            plant("class/thermal/thermal_zone0", temp=degrees * 1000)
            reasons.append(visitor.sit_out_reason())
    hot = "It reached 85 °C, and is cooling down."
    assert reasons == ["", hot, hot, hot, "", ""]


def test_a_hot_battery_gives_one_reason_until_it_is_three_degrees_cooler(tmp_path):
    with Store(tmp_path, create=True) as store:
        checker, reasons = LimitChecker(store), []
        for tenths in (410, 595, 391, 389, 410):
            supply(True, temp=tenths)
            reasons.append(checker.sit_out_reason())
    hot = "Its battery reached 42 °C, and is cooling down."
    assert reasons == ["", hot, hot, "", ""]


def test_an_overheating_phone_sits_out_until_its_owner_lifts_both_limits(monkeypatch):
    status = '{"health": "OVERHEAT", "plugged": "PLUGGED_AC", "temperature": 59.5, "percentage": 90}'
    install(monkeypatch, "termux-battery-status", f"echo '{status}'")
    assert "battery reached 42 °C" in edgewit_json("device", "limits")["reason"]
    assert "fault" in edgewit_json("device", "limits", "--max-battery-temperature-c", "none")["reason"]
    assert edgewit_json("device", "limits", "--when-battery-faulty")["reason"] == ""


def test_yesterday_does_not_count(tmp_path):
    with Store(tmp_path, create=True) as store:
        store.save(Spent("2020-01-01", cpu_s=1e6))
        assert (spent_today(store).cpu_s, LimitChecker(store).sit_out_reason()) == (0, "")


def test_a_flat_device_neither_encodes_nor_trains_and_comes_back_on_mains(rig):
    supply(False, capacity=10)
    device = rig.start(rounds=1, min_devices=1).device(examples=rated(count=400))
    agent = rig.agent(device)
    sits_out(rig, "below 30%")
    assert (device.status().encoded_texts, rig.run().round) == (256, 0)
    supply(True)
    until(lambda: not agent.is_alive())
    assert (device.status().encoded_texts, rig.run().round) == (400, 1)


@pytest.mark.by_hand
def test_a_device_unplugged_while_it_waits_declines_the_task(rig):
    supply(True, capacity=90)
    device = rig.start(rounds=1, min_devices=2).device(examples=rated())
    limit(device, mains_only=True)
    rig.agent(device)
    until(lambda: rig.store.value("SELECT state = 'ready' AND gone_at > seen_at + 30 FROM devices"))  # held
    supply(False)
    rig.puppets("other")
    reason = until(lambda: rig.store.value("SELECT reason FROM tasks WHERE status = 'declined'"))
    assert "only on mains" in reason and device.status().uploads == 0


@pytest.mark.by_hand
def test_the_days_cpu_time_outlasts_a_restart_and_a_running_agent_follows_new_limits(rig, processes):
    device = rig.start(rounds=2, min_devices=1, evaluate_every=0).device(examples=rated())
    limit(device, daily_cpu_s=0.9)  # more than the agent takes to start, and less than torch does
    first = processes.agent(device._store.home)
    sits_out(rig, "0.9 s of CPU time")
    first.terminate()
    first.wait()
    rig.store.execute("UPDATE devices SET reason = ''")
    agent = rig.agent(device)
    sits_out(rig, "0.9 s of CPU time")
    assert device.status().uploads == 1
    edgewit_json("device", "limits", "--home", device._store.home, "--daily-cpu-s", "none")
    until(lambda: not agent.is_alive())
    assert device.status().uploads == 2


def test_the_command_changes_only_what_it_is_given():
    supply(False, capacity=80)
    edgewit_json("device", "limits", "--mains-only", "--watts", 3)
    shown = edgewit_json("device", "limits", "--threads", 2, "--power-command", "echo 5")
    assert [shown["limits"][name] for name in ("mains_only", "threads", "watts")] == [True, 2, None]
    assert (shown["energy"]["source"], shown["now"]["battery_percent"]) == ("command", 80)
    assert "only on mains" in edgewit("device", "limits").stdout
    assert edgewit_json("device", "limits", "--reset")["reason"] == ""


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--threads", 0), "threads cannot be 0"),
        (("--watts", "nan"), "watts cannot be nan"),
        (("--sensor", "rapl"), "No rapl sensor"),
        (("--power-command", "echo off"), "did not print watts"),
        (("--watts", 2, "--power-command", "echo 1"), "only one"),
    ],
)
def test_a_bad_limit_is_refused_and_nothing_is_saved(arguments, words, tmp_path):
    done = edgewit("device", "limits", "--home", tmp_path / "home", "--mains-only", *arguments)
    assert done.returncode == 1 and words in done.stderr and not (tmp_path / "home").exists()


def test_a_mistyped_home_is_named_and_is_made_only_to_keep_a_limit(tmp_path):
    home = tmp_path / "typo"
    shown = edgewit("device", "limits", "--home", home)
    assert shown.returncode == 0 and f"no device in {home}" in shown.stderr and not home.exists()
    assert f"no device in {home}" in edgewit("device", "limits", "--home", home, "--threads", 2).stderr
    assert edgewit_json("device", "limits", "--home", home)["limits"]["threads"] == 2
