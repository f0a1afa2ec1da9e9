import sqlite3
import time
from contextlib import closing

import pytest

from edgewit.device_app import Device, EdgewitError
from edgewit.device_app.store import Store
from edgewit.device_app.store.facts import Tuning
from edgewit.models.shard import is_validation
from tests.rig import rated, until


def test_a_new_device_predicts_offline_from_its_first_minute(rig):
    device = rig.start().device()
    rig.halt()
    assert device.predict("Anything").scores == {"not_funny": 0.5, "funny": 0.5}
    device.feedback("Anything else", " FUNNY ")
    assert device.predict("Anything").label == "funny"


def test_a_device_that_has_not_joined_says_how_to(tmp_path):
    with pytest.raises(EdgewitError, match="device join"):
        Device.open(tmp_path / "nowhere")
    assert not (tmp_path / "nowhere").exists()


def test_adding_twice_adds_nothing_and_feedback_overrules_a_file(rig):
    device, examples = rig.start().device(), [("One", "funny"), ("Two", "funny"), ("One", "funny")]
    first = device.add(examples)
    device.feedback("One", "not_funny")
    again = device.add(examples)
    assert (first.added, first.skipped, again.added, again.skipped) == (2, 1, 0, 3)
    assert device.status().examples_by_label == {"not_funny": 1, "funny": 1}


def test_one_bad_example_imports_nothing(rig):
    device = rig.start().device()
    with pytest.raises(EdgewitError, match=r"Example 2: .*hilarious"):
        device.add([("Fine", "funny"), ("Not fine", "hilarious")])
    assert device.status().examples == 0


def test_federation_teaches_each_device_and_each_keeps_its_own_threshold(rig):
    rig.start(rounds=4, learning_rate=0.05)
    easy, hard = rig.device("easy", rated(0.3, count=300)), rig.device("hard", rated(1.8, count=300))
    rig.train(easy, hard)
    texts = [text for text, _ in rated(start=300, count=100)]
    laughs = [sum(device.predict(text).label == "funny" for text in texts) for device in (easy, hard)]
    assert 100 > laughs[0] > laughs[1] > 0
    scores = [prediction.scores["funny"] for prediction in easy.rank(texts)]
    assert scores == sorted(scores, reverse=True) and scores[0] > scores[-1]
    assert easy.rank(texts, "not_funny")[0].text == easy.rank(texts)[-1].text
    assert easy.status().head_sha256 == hard.status().head_sha256 == rig.run().served


def test_devices_with_no_examples_one_example_or_one_class_take_part(rig):
    rig.start(["a", "b", "c"], rounds=2)
    held_out = next(text for text, _ in rated() if is_validation(text))
    devices = [
        rig.device("none"),
        rig.device("one", [(held_out, "a")]),
        rig.device("one-class", [(text, "c") for text, _ in rated(count=40)]),
    ]
    rig.train(*devices)
    assert [round.accepted for round in rig.store.rounds()] == [2, 2]
    assert [device.status().head_sha256 for device in devices] == [rig.run().served] * 3
    assert {devices[2].predict(text).label for text, _ in rated(start=40, count=5)} == {"c"}


@pytest.mark.by_hand
def test_each_text_is_encoded_once_and_beta_is_retuned_only_when_examples_change(rig):
    device = rig.start(rounds=0, min_devices=1).device()
    with Store(rig.root / "device") as store:
        # A trigger sees the features that the worker's process saves too, and any that are saved again.
        store.execute("CREATE TABLE encoded (text)")
        store.execute(
            "CREATE TRIGGER tally BEFORE INSERT ON features BEGIN INSERT INTO encoded VALUES (new.text); END"
        )
        device.add(rated(count=600))
        rig.agent(device)
        until(lambda: rig.run().round >= 1)
        store.save(store.fact(Tuning), beta=0.77)  # no grid holds this, so it lasts only if nothing retunes
        reached = rig.run().round
        until(lambda: rig.run().round >= reached + 3)
        assert device.status().beta == 0.77
        device.feedback(rated()[0][0], "funny")
        until(lambda: device.status().beta in (0.1, 0.5, 1.0))
        assert tuple(store.row("SELECT count(*), count(DISTINCT text) FROM encoded")) == (600, 600)


def test_an_app_predicts_while_the_agent_trains_and_sees_each_new_head(rig):
    device = rig.start(rounds=10**6, keep_best=False, min_devices=1).device(examples=rated())
    rig.agent(device)
    seen = set()
    until(lambda: seen.add(device.predict("The same text").scores["funny"]) or len(seen) > 4)
    assert all(0 < score < 1 for score in seen)


def test_an_agent_waits_for_its_coordinator_and_notices_new_examples(rig):
    device = rig.start(rounds=2, min_devices=1).device()
    rig.halt()
    agent = rig.agent(device)
    until(lambda: device.status().state == "retrying")
    time.sleep(0.5)
    rig.serve()
    until(lambda: device.status().state == "no_examples")
    device.add(rated())
    until(lambda: not agent.is_alive(), 25)  # sooner than a held check-in ends by itself
    assert rig.run().done


def test_forget_leaves_no_trace_on_the_disk_even_while_the_store_is_open_elsewhere(rig):
    secret = "quokka ledger 4410"
    device = rig.start(rounds=1, min_devices=1).device(examples=[(f"{t} {secret}", y) for t, y in rated()])
    rig.train(device)
    home = rig.root / "device"
    with (
        closing(sqlite3.connect(home / "device.sqlite3", isolation_level=None)) as other,
        Device.open(home) as app,
    ):
        other.execute("INSERT INTO outbox VALUES ('task', 1, ?)", (b"a pending delta",))
        traces = [secret.encode(), b"a pending delta"] + [
            other.execute(sql).fetchone()[0][-16:]
            for sql in (
                "SELECT vector FROM features",
                "SELECT personal FROM model",
                "SELECT body FROM sent WHERE request LIKE 'PUT%'",
            )
        ]

        def on_disk():
            return b"".join(path.read_bytes() for path in home.glob("device.sqlite3*"))

        assert all(trace in on_disk() for trace in traces)
        personal = app.predict("A text")
        assert device.forget() == 120
        # With one device, the shared head is that device's delta, and it stays.
        assert not any(trace in on_disk() for trace in traces[:4])
        assert other.execute("SELECT count(body) FROM sent").fetchone() == (0,)
        status = app.status()
        assert (status.examples, status.pending_uploads, status.beta) == (0, 0, None)
        assert set(status.offsets.values()) == {0} and app.predict("A text") != personal


def test_joining_again_keeps_the_examples_and_a_taken_name_is_refused(rig):
    rig.start().device("kitchen", rated())
    with Device.join(rig.url, rig.keys.token, home=rig.root / "kitchen") as again:
        assert (again.status().name, again.status().examples) == ("kitchen", 120)
    with pytest.raises(EdgewitError, match="taken"):
        Device.join(rig.url, rig.keys.token, home=rig.root / "other", name="kitchen")
    assert rig.store.value("SELECT count(*) FROM devices") == 1
