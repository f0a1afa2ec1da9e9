from pathlib import Path

import pytest

from edgewit.coordinator.store import Store
from edgewit.device_app import Columns, EdgewitError
from edgewit.texts.emoji import EMOJI_LABELS
from tests.rig import edgewit, edgewit_json
from tests.texts import writers

INPUTS = Path(__file__).parent.parent / "texts/inputs"


def test_emoji_is_short_for_the_ten_categories(bundle, tmp_path):
    edgewit_json("coordinator", "init", tmp_path / "run", "--bundle", bundle.path, "--labels", "emoji")
    with Store(tmp_path / "run") as store:
        assert store.head(store.run().head).labels == EMOJI_LABELS
    assert len(EMOJI_LABELS) == 10


def test_messages_are_labelled_by_their_emojis_unless_the_file_has_labels(rig, tmp_path):
    device = rig.start(EMOJI_LABELS).device()
    raw, table, home = tmp_path / "chat.txt", tmp_path / "chat.csv", ("--home", rig.root / "device")
    raw.write_text("सुप्रभात, मित्र 🌹🙏🏽\nno emoji\n😂😂\n", "utf-8")
    table.write_text("text,label\ntea time ☕,objects\n", "utf-8")
    assert edgewit_json("device", "add", raw, *home).items() >= {"added": 2, "skipped": 2}.items()
    edgewit_json("device", "add", table, *home)
    counts = device.status().examples_by_label
    assert {label for label in counts if counts[label]} == {"animals_nature", "people_body", "objects"}
    edgewit_json("device", "add", table, "--from-emoji", *home)
    assert device.status().examples_by_label["food_drink"] == 1


def test_a_run_with_other_labels_refuses_raw_messages(rig, tmp_path):
    rig.start().device()
    (tmp_path / "chat.txt").write_text("tea time ☕\n", "utf-8")
    done = edgewit("device", "add", tmp_path / "chat.txt", "--from-emoji", "--home", rig.root / "device")
    assert done.returncode == 1 and "--labels emoji" in done.stderr


def test_a_dry_run_shows_what_adding_then_stores(rig):
    device = rig.start(EMOJI_LABELS).device()
    add = ("device", "add", INPUTS / "whatsapp_android.txt", "--home", rig.root / "device")
    shown = edgewit(*add, "--dry-run", "--sender", "sam")
    assert "food_drink      Pizza tonight" in shown.stdout and "Nothing was stored" in shown.stdout
    assert "--sender" not in shown.stderr
    dry = edgewit_json(*add, "--all-senders", "--dry-run")
    assert device.examples() == [] and "--sender" not in str(dry["warnings"])
    assert (
        edgewit_json(*add, "--all-senders").items()
        >= {"added": dry["added"], "skipped": dry["skipped"]}.items()
    )
    assert dry["examples"] == [{"text": e.text, "label": e.label} for e in reversed(device.examples())]


def test_a_device_takes_other_peoples_messages_only_when_told_to(rig, tmp_path):
    device, chat = rig.start(EMOJI_LABELS).device(), tmp_path / "chat.txt"
    messages = [("Sam", "pizza 🍕"), ("Robin", "dog 🐶"), ("Sam", "tea ☕")]
    for write in (writers.telegram, writers.android):
        chat.write_text(write(messages), "utf-8")
        with pytest.raises(EdgewitError, match=r"2 senders: .Sam., .Robin.*--sender.*--all-senders"):
            device.add_file(chat)
    for command in (("add", chat), ("ui", "--port", 0, "--file", chat)):
        refused = edgewit("device", *command, "--home", rig.root / "device")
        assert refused.returncode == 1 and "Robin" in refused.stderr and "--all-senders" in refused.stderr
    with pytest.raises(EdgewitError, match="not both"):
        device.add_file(chat, Columns(sender="Sam", all_senders=True))
    assert device.examples() == []
    device.add_file(chat, Columns(sender="Sam"))
    assert {each.text for each in device.examples()} == {"pizza", "tea"}
    assert device.add_file(chat, Columns(all_senders=True)).added == 1


def test_a_dry_run_skips_what_adding_skips(rig):
    device = rig.start(("a", "b")).device(examples=[("held", "a")])
    device.feedback("rated", "a")
    examples = [("held", "a"), ("held", "B"), ("rated", "b"), (" new", "a"), ("new", "a")]
    dry = device.add(examples, dry_run=True)
    assert dry.pending == [("held", "b"), ("new", "a")] and device.count_examples() == 2
    real = device.add(examples)
    assert (dry.added, dry.skipped) == (real.added, real.skipped) == (2, 3)


def test_a_quoted_label_holds_a_comma(bundle, tmp_path):
    edgewit_json(
        "coordinator",
        "init",
        tmp_path / "run",
        "--bundle",
        bundle.path,
        "--labels",
        '"Yes, today", "No, it can wait"',
        "--warm-start",
        INPUTS / "forms_commas.csv",
        "--text-column",
        "What happened?",
        "--label-column",
        "Should we act?",
    )
    with Store(tmp_path / "run") as store:
        assert store.head(store.run().head).labels == ("Yes, today", "No, it can wait")


def test_a_command_that_only_reads_texts_names_a_guessed_encoding(rig):
    rig.start().device()
    predict = ("device", "predict", "--file", INPUTS / "czech_cp1250.csv", "--home", rig.root / "device")
    told = edgewit(*predict).stderr
    assert told.startswith("Warning: ") and "guessed as cp1250" in told and "--encoding" in told
    named = edgewit(*predict, "--encoding", "cp1250")
    assert "Děkuji" in named.stdout and not named.stderr
