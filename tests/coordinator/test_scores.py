"""The operator's scores say which head, which labels and how many texts they are of."""

import time

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.metrics import precision_recall_fscore_support

from edgewit.coordinator import actions
from edgewit.coordinator.labels import add_labels, rename_label, retire_label
from edgewit.coordinator.runner import Runner, StoreLedger, apply_step
from edgewit.federation.history import LabelCounts
from edgewit.federation.ledger import Batch
from edgewit.federation.memory import Memory, Teaching
from edgewit.federation.secure.retries import dropped
from edgewit.models.evaluation.intervals import scores_by_label
from edgewit.models.shard import is_validation
from edgewit.protocol.labels import LabelList
from edgewit.protocol.messages import Bench, Energy, Metrics, Receipt, Report
from tests.coordinator.eventful import report_cost
from tests.coordinator.test_dashboard import go, press
from tests.coordinator.test_dashboard_truth import dashboard, main, reads, row, status_text, tile
from tests.coordinator.test_operator import ask, call, command, sheet
from tests.rig import edgewit, rated, until

LABELS = ("bug", 'the "bill"', "=idea")


def counted(*by_label, f1=90.0, wins=True):
    """Each label has its hits, misses and false alarms."""
    examples = sum(hits + missed for hits, missed, _ in by_label)
    return Metrics(examples, 0.5, f1, 0.5, f1, 0.6 if wins else 0.4, tuple(np.ravel(by_label).tolist()))


def play(devices, *results):
    for device in devices:
        device.train()
    for device, each in zip(devices, results, strict=True):
        assert device.evaluate(each).status == "accepted"


def scores(rig):
    found = command(rig, "status", "--json")["by_label"]
    return {
        name: [each[key] for key in ("precision", "recall", "count", "taught")]
        for name, each in found.items()
    }


@pytest.mark.by_hand
def test_each_label_is_scored_over_all_devices_in_every_view(rig):
    devices = rig.start(LABELS, rounds=2).puppets("one", "two")
    assert scores(rig)["bug"] == [None, None, 0, False]
    play(devices, counted((6, 2, 1), (3, 1, 2), (0, 0, 0)), counted((3, 1, 0), (4, 0, 1), (0, 0, 0)))
    play(devices, *[counted((0, 8, 4), (0, 4, 8), (0, 0, 0), wins=False)] * 2)
    expected = {"bug": [90, 75, 12, True], 'the "bill"': [70, 87.5, 8, True], "=idea": [None, None, 0, None]}
    assert scores(rig) == expected
    assert "is 79.8 (90% interval" in status_text(rig) and "20 held-out texts of 2 devices" in status_text(
        rig
    )
    first, _, last = sheet(command(rig, "csv", "labels"))
    assert (first["precision"], first["head_round"], last["label"], last["recall"]) == (
        "90.0",
        "1",
        "'=idea",
        "",
    )
    scraped = call(rig, "/metrics").data.decode()
    assert 'edgewit_label_recall{label="the \\"bill\\""} 87.5' in scraped
    assert 'edgewit_label_recall{label="=idea"}' not in scraped and "edgewit_served_round 1.0" in scraped
    assert "counts" not in ask(rig, "rounds")[0]["validation"]
    assert "by_label" not in ask(rig, "devices")["items"][0]["metrics"]
    with dashboard(rig) as page:
        reads(row(page, "one"), "12 texts, round 2, not served")
        go(page, "Labels")
        reads(main(page), "the served head, from round 1, on 20 texts of 2 devices")
        reads(row(page, "bug"), "taught", "90.0", "75.0", "51\xa0to\xa090")

    rename_label(rig.store, "bug", "fault")
    retire_label(rig.store, 'the "bill"', "=idea")
    assert scores(rig) == {"fault": expected["bug"], "=idea": expected['the "bill"']}


@pytest.mark.by_hand
def test_a_rollback_to_before_a_label_warns_and_is_scored_on_todays_labels(rig):
    devices = rig.start(LABELS[:2], rounds=2, min_devices=1).puppets("one")
    play(devices, counted((10, 0, 0), (10, 0, 0), f1=100))
    add_labels(rig.store, ["idea"])
    assert scores(rig)["idea"] == [None, None, 0, False]
    play(devices, counted((9, 1, 1), (9, 1, 1), (9, 1, 1)))
    assert scores(rig)["idea"] == [90, 90, 10, True]
    with dashboard(rig) as page:
        reads(main(page), "A line breaks where the labels or the devices changed.")
        go(page, "Heads")
        assert [each["round"] for each in ask(rig, "heads")["items"]] == [2, 1, 0]
        row(page, "Round 1").get_by_role("button", name="Roll back").click()
        reads(page.get_by_role("dialog"), "It has not been taught idea")
        page.get_by_role("dialog").get_by_role("button", name="Roll back").click()
        go(page, "Overview")
        # The ten new texts are taken for the others, which then have an F1 of 80 each.
        reads(tile(page, "Shared F1"), "53.3", "on ≈\xa030 texts")
        reads(main(page), "It has not been taught 'idea'", without=["Personal F1, validation"])
    assert scores(rig)["bug"] == [66.67, 100, 10, True] and scores(rig)["idea"] == [None, 0, 10, False]
    assert "not been taught 'idea'" in status_text(rig) and "100.0 personal" not in status_text(rig)
    assert "not been taught" not in command(rig, "rollback", 2).decode()


@pytest.mark.by_hand
def test_a_validation_by_only_some_devices_is_left_out_of_the_curves(rig):
    devices = rig.start(LABELS[:2], rounds=3).puppets("one", "two")
    good = counted((9, 1, 1), (9, 1, 1))
    for number in range(3):
        for device in devices:
            task = device.task()
            device.train(task=task)
            report_cost(device, task)
        devices[0].evaluate(counted((1, 1, 1), (1, 1, 1), f1=50) if number == 1 else good)
        if number == 1:
            devices[1].check_in(report=Report(devices[1].task().id, declined="It is busy."))
        else:
            devices[1].evaluate(good)
    until(lambda: rig.run().done)
    with dashboard(rig) as page:
        reads(
            main(page), "Left out: 1 validation by only some", "on 40 texts of 2 devices", without=["breaks"]
        )
        go(page, "Costs")
        reads(
            main(page), "since round 1, changed pooled F1 by 0.0, which may be chance", "served, on 40 texts"
        )
    assert [each["partial"] for each in sheet(command(rig, "csv", "rounds"))] == ["False", "True", "False"]


@pytest.mark.parametrize("settings", [{}, {"text_privacy": "off", "secure_aggregation": True}], ids=str)
def test_a_masked_run_shows_each_label_and_each_devices_costs(rig, settings):
    rig.start(("not_funny", "funny", "unused"), automatic=None, rounds=5, **settings)
    examples = [rated(start=200 * number, count=200) for number in range(3)]
    devices = [rig.device(f"d{number}", each) for number, each in enumerate(examples)]
    for device in devices:
        assert (
            edgewit("device", "limits", "--watts", 5, "--home", rig.root / device.status().name).returncode
            == 0
        )
    rig.train(*devices)
    held = [each for some in examples for each in some if is_validation(each[0])]
    run, status = rig.run(), command(rig, "status", "--json")
    given = rig.store.head(run.served).logits(
        devices[0]._model.encoder(run.bundle).encode([t for t, _ in held])
    )
    truth = [run.labels.index(label) for _, label in held]
    _, recalls, _, counts = precision_recall_fscore_support(
        truth, given.argmax(axis=1), labels=[0, 1], zero_division=0
    )
    for label, recall, count in zip(run.labels, recalls, counts, strict=False):
        found = status["by_label"][label]
        assert found["taught"] and found["count"] == pytest.approx(count, abs=12)
        assert found["recall"] == pytest.approx(100 * recall, abs=40)
    assert status["served"]["scores"]["is_approximate"] and all(
        each.approximate for each in rig.store.rounds()
    )
    assert settings == {} or status["by_label"]["unused"]["taught"] is False
    with dashboard(rig) as page:
        reads(tile(page, "Shared F1"), "90% interval", "≈")
        page.set_viewport_size({"width": 1280, "height": 800})
        assert "estimated" in row(page, "d0").inner_text() and "ms" in row(page, "d0").inner_text()
        go(page, "Rounds")
        assert "≈" in row(page, "Round\xa01").inner_text()


def test_noised_intervals_hold_as_often_as_they_say():
    random, held = np.random.default_rng(0), []
    for labels, examples, accuracy in [(2, 30, 0.7), (3, 100, 0.9), (10, 60, 0.8), (40, 300, 0.6)] * 100:
        truth = random.integers(labels, size=examples)
        given = np.where(random.random(examples) < accuracy, truth, (truth + 1) % labels)
        parts = truth[truth == given], truth[truth != given], given[truth != given]
        table = np.array([np.bincount(each, minlength=labels) for each in parts])
        noised = table + random.normal(size=table.shape) * np.sqrt([[1], [2], [2]])
        totals = (np.array([examples, table[0].sum()]) + random.normal(size=2)).tolist()
        counts = LabelCounts(list(map(str, range(labels))), *noised.tolist(), *totals, spread=1, noise=1)
        first = scores_by_label(counts.ids, counts.tally, counts.variances)["0"]
        intervals = (
            counts.pooled().interval,
            first.recall_interval,
            first.precision_interval,
            first.f1_interval,
        )
        held.append([low <= 100 * accuracy <= high for low, high in intervals])
    assert (np.mean(held, axis=0) >= 0.87).all() and (np.mean(held, axis=0) < 0.995).all()


@pytest.mark.parametrize("rare_f1", [0.15, 0.6])
def test_rare_labels_that_noise_drowns_do_not_pass_for_common_ones(rare_f1):
    random, held = np.random.default_rng(0), []
    texts, f1s = np.array([900, 900, 20, 20, 20, 20]), np.array([0.9, 0.9, *[rare_f1] * 4])
    for _ in range(200):
        table = random.poisson(texts / 10 * np.array([f1s, 1 - f1s, 1 - f1s]))
        noised = table + random.normal(size=table.shape) * np.sqrt([[1], [2], [2]])
        totals = float(table[:2].sum()), float(table[0].sum())
        low, high = (
            LabelCounts("abcdef", *noised.tolist(), *totals, 1, 1, texts=texts.tolist()).pooled().interval
        )
        held.append(low <= 100 * f1s.mean() <= high)
    assert np.mean(held) > 0.9


def test_a_label_is_taught_once_its_texts_stand_out_from_the_noise():
    labels = LabelList.derived("run", [("common", "rare", "unused")])
    memory = Memory()
    for round in (0, 20, 40):
        memory = memory.with_texts(labels, [50, 4, 1], 2, round)
    common, rare, unused = (memory.teaching[each.id] for each in labels.labels)
    assert (common, rare) == (Teaching(0, 50, 4), Teaching(40, 12, 12))
    assert (common.has_texts, rare.has_texts, unused.has_texts) == (True, True, False)


@pytest.mark.by_hand
def test_counts_by_label_are_checked_bounded_and_dropped_with_their_head(rig):
    devices = rig.start(LABELS[:2], rounds=9, min_devices=1, keep_rounds=2, max_examples=100).puppets("one")
    devices[0].train()
    assert devices[0].evaluate(counted(*[(1, 0, 0)] * 3)).status == "refused"
    devices[0].train()
    assert devices[0].evaluate(replace(counted((1, 0, 0), (1, 0, 0)), by_label=(-1,) * 6)).status == "refused"
    play(devices, counted((10**6, 0, 0), (0, 0, 0)))
    assert scores(rig)["bug"][2] == 100 and rig.store.label_counts(3)
    for _ in range(3):
        play(devices, counted((5, 0, 0), (5, 0, 0)))
    assert rig.store.label_counts(3) is None and rig.store.rounds(3, 3)[0].validation.pooled.examples == 100


@pytest.mark.by_hand
def test_a_pause_is_no_part_of_a_rounds_time(rig):
    [device] = rig.start(rounds=1, min_devices=1, evaluate_every=0).puppets("one")
    task = device.task()
    actions.pause(rig.store)
    with rig.store.transaction():  # all of that was an hour ago
        rig.store.execute("UPDATE events SET at = at - 3600")
        rig.store.execute("UPDATE tasks SET issued_at = issued_at - 3600")
        rig.store.save_run(
            rig.run(), phase=replace(rig.run().phase, started_at=rig.run().phase.started_at - 3600)
        )
    with dashboard(rig) as page:
        press(page, "Resume")
        until(lambda: not rig.run().paused)
        device.train(task=task)
        page.get_by_role("link", name="1 of 1 update accepted").click()
        reads(tile(page, "Took"), "Not counting 1\xa0h of pauses")
    assert (
        float(sheet(command(rig, "csv", "rounds"))[0]["duration_s"]) < 600 > ask(rig, "rounds/1")["median_s"]
    )


@pytest.mark.by_hand
def test_a_round_whose_sum_was_dropped_or_called_off_says_so(rig):
    devices = rig.start(secure_aggregation=True, rounds=2, min_devices=3).puppets("a", "b", "c")
    devices[0].task()
    rig.halt()
    with rig.store.transaction():
        run, now = rig.run(), time.time()
        apply_step(rig.store, dropped(Batch.of(run, StoreLedger(rig.store, run, now), now), "of a test"), now)
    actions.pause(rig.store)
    rig.serve()
    assert ask(rig, "rounds/1")["counts"] == {"late": 3}
    actions.resume(rig.store)
    Runner(rig.store).advance(time.time())
    actions.stop(rig.store)
    assert "was called off" in call(rig, "/v1/operator/rounds/1").data.decode()


@pytest.mark.by_hand
def test_an_emulated_benchmark_is_marked_and_kept_apart_from_real_hardware(rig):
    devices = rig.start().puppets("real", "imitating")
    bench = Bench("tiny", 1, 0.4, 3.25, 5, 8, 300, None, 20, 250, Energy(0.012, "rapl", "package"), None)
    for device, sent in zip(devices, (bench, replace(bench, predict_p50_ms=90, emulated="pi")), strict=True):
        report_cost(device, device.task())
        device.client.post("bench", sent, Receipt)
    [group] = ask(rig, "hardware")["items"]
    found = [(each["emulated"], each["figures"]["predict_p50_ms"]["median"]) for each in group["benches"]]
    assert found == [(None, 3.25), ("pi", 90)]
    with dashboard(rig) as page:
        go(page, "Hardware")
        reads(main(page), "Benchmark as pi emulated")
