"""The owner lists, exports and erases their own examples."""

import csv
import io
import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewit.device_app import Device, EdgewitError
from edgewit.device_app.examples.exporting import write_rows
from edgewit.device_app.store.facts import StrategyMemory
from edgewit.storage.database import StoreError
from edgewit.texts.reading.examples import read_examples
from edgewit.texts.text import tidy_text
from tests.rig import edgewit, edgewit_json, rated

AWKWARD = [
    "=1+1",
    "+44 20 7946",
    "-ish",
    "@home",
    "\uff1dSUM(A1)",
    "'Tis so",
    "'=1+1",
    "''",
    "007",
    "1/2",
    '"=1"',
    'She said "no"',
    "a;=1+1",
    "a\t=1+1",
    "two\n=lines",
    "first,-1\nsecond",
    "first\t-1\nsecond",
    "NA",
    "text",
    "Děkuji 🙂",
    "sep=;",
]


def pairs(examples):
    return [(example.text, example.label) for example in examples]


def test_examples_are_listed_from_the_newest_and_found_in_any_letter_case(rig):
    device = rig.start().device(examples=[("École 100%", "funny"), ("Two", "not_funny"), ("Two", "funny")])
    device.feedback("The STRASSE", "funny")
    everything = [("The STRASSE", "funny"), ("Two", "funny"), ("Two", "not_funny"), ("École 100%", "funny")]
    assert pairs(device.examples()) == everything
    assert [example.by_feedback for example in device.examples()] == [True, False, False, False]
    assert pairs(device.examples(limit=2, offset=1)) == everything[1:3]
    assert pairs(device.examples("e\u0301COLE")) == pairs(device.examples("%")) == everything[3:]
    assert pairs(device.examples("straße")) == everything[:1]
    assert pairs(device.examples("two", " Funny")) == everything[1:2]
    assert (device.count_examples(), device.count_examples("two"), device.count_examples("_")) == (4, 2, 0)
    with pytest.raises(EdgewitError, match="'hilarious' is unknown"):
        device.examples(label="hilarious")
    with pytest.raises(EdgewitError, match="0 or more"):
        device.examples(limit=-1)


@pytest.mark.parametrize("name", ["mine.csv", "mine.tsv", "mine.json", "mine.jsonl"])
def test_add_reads_an_export_back_unchanged(rig, name):
    examples = [(text, ("-1", "+1")[place % 2]) for place, text in enumerate(AWKWARD)]
    rig.start(["-1", "+1"]).device("old", examples)
    new, out = rig.device("new"), rig.root / name
    assert len(edgewit_json("device", "examples", "--out", out, "--home", rig.root / "old")) == len(examples)
    assert edgewit_json("device", "add", out, "--home", rig.root / "new")["added"] == len(examples)
    assert pairs(new.examples()) == examples[::-1]


@given(st.lists(st.text("=+-@'\",;\t\n a1\u0301").filter(str.strip).map(tidy_text), max_size=5))
def test_no_cell_of_an_export_is_a_formula_whatever_separator_is_expected(tmp_path_factory, texts):
    out = tmp_path_factory.mktemp("export") / "mine.csv"
    write_rows(
        [{"text": text, "label": "=a", "edgewit": {"rated": ["=a", "-b"]}} for text in texts[::-1]], out
    )
    assert pairs(read_examples(out, ["=a", "b"])) == [(text, "=a") for text in texts[::-1]]
    assert out.read_bytes().startswith(b"\xef\xbb\xbftext,label")
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(out.read_text("utf-8-sig")), delimiter=separator):
            assert not any(re.match(r"\s*[=+\-@]", cell) for cell in row)


def test_an_export_that_cannot_be_written_says_why(rig):
    device = rig.start().device(examples=rated(count=3))
    with pytest.raises(EdgewitError, match=r"End the name in \.csv"):
        device.export_examples(rig.root / "mine.xlsx")
    with pytest.raises(EdgewitError, match=r"Cannot write .*No such file"):
        device.export_examples(rig.root / "nowhere" / "mine.csv")
    assert not (rig.root / "mine.xlsx").exists()


def on_disk(home):
    return b"".join(path.read_bytes() for path in home.glob("device.sqlite3*"))


def test_remove_leaves_no_trace_of_the_text_and_keeps_the_rest(rig):
    secret, home = "quokka ledger 4410", rig.root / "device"
    device = rig.start(rounds=1, min_devices=1).device(examples=rated(count=60))
    device.feedback(secret, "funny")
    device.add(rated(start=60, count=60))
    rig.train(device)
    device._store.save(StrategyMemory(1, b"remembered"))
    with (
        closing(sqlite3.connect(home / "device.sqlite3", isolation_level=None)) as other,
        Device.open(home) as app,
    ):
        other.execute("INSERT INTO outbox VALUES ('task', 1, ?)", (b"a pending delta",))
        sql = "SELECT vector FROM features JOIN texts ON id = features.text WHERE texts.text = ?"
        traces = [secret.encode(), b"a pending delta", other.execute(sql, (secret,)).fetchone()[0][-16:]]
        assert all(trace in on_disk(home) for trace in traces)
        pinned = app.predict(secret)
        assert device.remove(f" {secret}\n") == 1
        assert not any(trace in on_disk(home) for trace in traces)
        assert other.execute("SELECT count(body) FROM sent").fetchone() == (0,)
        assert device._store.fact(StrategyMemory) == StrategyMemory()
        never_had_it = rig.device("other", rated())
        assert app.predict(secret) == device.predict(secret) != pinned
        assert app.predict(secret).scores == pytest.approx(never_had_it.predict(secret).scores, abs=1e-4)
        assert (app.status().examples, app.status().encoded_texts) == (120, 120)


def test_a_removal_that_could_not_clear_the_log_says_so_and_can_be_finished(rig):
    secret, home = "quokka ledger 4410", rig.root / "device"
    device = rig.start().device(examples=[(secret, "funny")])
    device._store.execute("PRAGMA busy_timeout=50")
    with closing(sqlite3.connect(home / "device.sqlite3", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM texts").fetchall()
        with pytest.raises(StoreError, match="may still be on the disk"):
            device.remove(secret)
    assert device.remove(secret) == 0 and secret.encode() not in on_disk(home)


def test_examples_and_remove_from_the_command_line(rig):
    rig.start().device(examples=[("-One\x1b[31m", "funny"), ("Two", "not_funny")])
    home = ("--home", rig.root / "device")
    [found] = edgewit_json("device", "examples", "--search", "two", "--label", "not_funny", *home)
    assert (found["text"], found["label"]) == ("Two", "not_funny")
    assert "Erased the text" in edgewit("device", "remove", "Two", *home).stdout
    again = edgewit("device", "remove", "Two", *home)
    assert again.returncode == 1 and "does not hold the text 'Two'" in again.stderr
    assert edgewit("device", "examples", *home).stdout == "label  text\nfunny  -One\ufffd[31m\n"


def test_a_restored_own_label_stays_private_and_its_texts_get_no_budget_back(rig, bundle):
    rig.start(["medical", "other"])
    path, plain = rig.root / "mine.csv", rig.root / "plain.csv"
    plain.write_text("text,label\nA diagnosis,medical\n")
    with Device.create(bundle.path, ["medical", "other", "more"], home=rig.root / "alone") as alone:
        alone.add_file(plain)
        alone._store.accounts.charge(np.array([1]), np.array([25.2]))
        alone.remove_label("medical")
        alone.export_examples(path)
    device = rig.device()
    device.add_file(path)
    assert [each.label for each in device.examples()] == ["medical (own)"]
    assert device._store.accounts.of(np.array([1])).left(6) == pytest.approx([0])
    path.write_text('text,label,edgewit\nA diagnosis,medical,"{""origins"": {""medical"": ""own""}}"\n')
    other = rig.device("other")
    for file in (path, plain):
        other.add_file(file)
        assert [each.label for each in other.examples()] == ["medical (own)"]
