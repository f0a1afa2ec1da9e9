"""What accuracy has cost: the totals, the CSV and the dashboard's view."""

import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from edgewit.coordinator.store import MIGRATIONS
from edgewit.federation.history import Round, Validation
from edgewit.protocol.messages import Cost, Energy, Hardware, Report
from tests.coordinator.test_dashboard import go, press
from tests.coordinator.test_dashboard_truth import dashboard, main, reads, tile
from tests.coordinator.test_operator import ask, call, command, sheet
from tests.rig import metrics

pytestmark = pytest.mark.by_hand

MEASURED, ESTIMATED = Energy(2, "rapl", "package"), Energy(5, "stated watts", "device", estimated=True)


def cost(energy=None):
    return Cost(0.1, 1, 0.1, 1.5, 1000, 3000, 300, energy)


def play(puppets, energies):
    """A round. Costs come after it has closed, and twice, as when an answer is lost."""
    tasks = [puppet.task() for puppet in puppets]
    for puppet, task in zip(puppets, tasks, strict=True):
        puppet.train(task=task)
    for puppet in puppets:
        puppet.evaluate(metrics())
    for puppet, task, energy in list(zip(puppets, tasks, energies, strict=False)) * 2:
        puppet.check_in(report=Report(task.id, cost(energy)))
    return tasks


def totals(rig, *names):
    return [tuple(row[name] for name in names) for row in sheet(command(rig, "csv", "costs"))]


def test_totals_outlive_their_tasks_and_what_was_not_measured_is_empty(rig):
    puppets = rig.start(rounds=5, keep_rounds=2).puppets("a", "b")
    for energies in ([], [None, None], [MEASURED, None], [MEASURED, ESTIMATED], [None]):
        play(puppets, energies)
    assert rig.store.value("SELECT min(round) FROM tasks") == 4
    assert totals(
        rig, "total_bytes_up", "total_bytes_down", "total_cpu_s", "total_measured_j", "total_estimated_j"
    ) == [
        ("", "", "", "", ""),
        ("2000", "6000", "3.0", "", ""),
        ("4000", "12000", "6.0", "2.0", ""),
        ("6000", "18000", "9.0", "4.0", "5.0"),
        ("7000", "21000", "10.5", "4.0", "5.0"),
    ]
    counts = "personal_f1_median", "updates", "updates_reported", "updates_measured", "updates_estimated"
    assert totals(rig, *counts)[-1] == ("50.0", "10", "7", "2", "1")
    assert call(rig, "costs.csv").data == command(rig, "csv", "costs")


def test_a_device_cannot_report_for_anothers_task(rig):
    first, second = rig.start(rounds=1).puppets("a", "b")
    task, _ = play([first, second], [])
    second.check_in(report=Report(task.id, cost()))
    assert totals(rig, "updates_reported") == [("0",)]


def test_an_older_store_gets_the_totals_of_the_tasks_that_it_kept(rig):
    puppets = rig.start(rounds=2).puppets("a", "b")
    puppets[0].check_in(hardware=Hardware("Linux", "x86_64", "Chip", 4, 8000, "pi"))
    play(puppets, [None, ESTIMATED])
    play(puppets, [MEASURED, ESTIMATED])
    before = rig.store.costs.by_round()
    [migration] = [script for script in MIGRATIONS if "CREATE TABLE costs" in str(script)]
    with closing(sqlite3.connect(rig.store.database.path)) as connection:
        connection.executescript(f"DROP TABLE costs; {migration}")
    assert rig.store.costs.by_round() == before and before[-1].emulated == 2


def test_a_long_run_is_thinned_to_validated_rounds_and_ends_with_its_totals(rig):
    store = rig.start().store
    with store.transaction():
        for number in range(1, 5004):
            checked = Validation.of([metrics()]) if number % 5 == 0 else None
            store.save_round(
                Round(
                    number=number,
                    head="",
                    started_at=0,
                    closed_at=1,
                    invited=2,
                    accepted=2,
                    examples=9,
                    validation=checked,
                )
            )
        store.save_run(rig.run(), round=5003)
    *points, last = ask(rig, "costs")
    assert 300 < len(points) <= 400 and all(point["validation"] for point in points)
    assert (last["round"], last["updates"], last["cpu_s"]) == (5003, 10_006, None)


def test_the_view_plots_each_cost_and_marks_estimates_and_gaps(rig):
    puppets = rig.start(rounds=4).puppets("a", "b")
    with dashboard(rig) as page:
        go(page, "Costs")
        reads(main(page), "No round has closed yet.")
        play(puppets, [None, None])
        reads(tile(page, "Bytes"), "8 kB", "2 kB sent, 6 kB received", without=["≥"])
        reads(tile(page, "Energy"), "Not measured", without=["0"])
        expect(page.locator("canvas")).to_have_count(2)

        play(puppets, [MEASURED, ESTIMATED])
        reads(tile(page, "Energy"), "≥ 7 J", "2 J measured, 5 J estimated", "Not measured for 2 of 4 updates")
        reads(page.locator("section", has_text="Macro F1 by energy"), "estimated", "Round 2, 7 J")
        by_cpu = page.locator("section", has_text="Macro F1 by device CPU time")
        reads(by_cpu, "Round 2, 6 s", "The last 50%, since round 1, changed personal F1 by 0.0.")
        by_cpu.get_by_role("img").press("Home")
        reads(by_cpu, "Round 1, 3 s")
        with page.expect_download() as saving:
            press(page, "Download CSV")
        assert saving.value.suggested_filename == "costs.csv"
