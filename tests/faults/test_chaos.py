"""The chaos benchmark, cut short."""

import pytest

from benchmarks.chaos import audit, is_sound, people, run_with_faults

OFF = {"text_privacy": "off"}


def test_kills_and_cuts_end_in_the_replayed_head_and_the_audit_can_tell_otherwise(tmp_path, bundle):
    fleet, folder = people(2), tmp_path / "run"
    tap, faults = run_with_faults(tmp_path, bundle, fleet, kills=4, seed=0, changes=OFF)
    result = audit(folder, bundle, fleet, tap)
    assert faults["coordinator_kills"] and faults["agent_kills"]
    assert result["rounds"] >= 2 and result["acknowledged"] >= 4
    assert is_sound(result), result

    tap.acknowledged.add("0" * 32)
    wrong = audit(folder, bundle, {**fleet, "device-0": fleet["device-0"][1:]}, tap)
    assert (wrong["lost"], wrong["same_head"], wrong["same_strategy_state"]) == (1, False, False)


@pytest.mark.usefixtures("nginx")
def test_a_buffered_run_on_postgres_outlives_both_processes_and_the_database(tmp_path, bundle, postgres):
    fleet, buffered = people(3), {"schedule": "buffered", **OFF}
    tap, faults = run_with_faults(tmp_path, bundle, fleet, 4, 0, changes=buffered, postgres=postgres)
    result = audit(tmp_path / "run", bundle, fleet, tap)
    assert faults["coordinator_kills"] >= 2 and faults["database_kills"] and result["rounds"] >= 2
    assert is_sound(result), result


def test_a_secure_run_ends_in_the_replayed_head_too(tmp_path, bundle):
    fleet = people(3)
    tap, faults = run_with_faults(tmp_path, bundle, fleet, kills=4, seed=0, secure=True, changes=OFF)
    result = audit(tmp_path / "run", bundle, fleet, tap)
    assert faults["coordinator_kills"] and faults["agent_kills"] and result["rounds"] >= 2
    assert is_sound(result), result


def test_by_default_every_input_is_charged_to_its_texts_and_the_audit_can_tell_otherwise(tmp_path, bundle):
    fleet = people(3)
    tap, faults = run_with_faults(tmp_path, bundle, fleet, kills=4, seed=0)
    result = audit(tmp_path / "run", bundle, fleet, tap)
    assert faults["agent_kills"] and result["rounds"] >= 2 and result["most_spent"] > 0
    assert is_sound(result) and [len(each) > result["rounds"] for each in tap.inputs.values()] == [True] * 3

    next(iter(tap.inputs.values())).update(bytes([number]) for number in range(5))
    assert audit(tmp_path / "run", bundle, fleet, tap)["uncharged"]
