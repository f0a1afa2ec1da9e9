from edgewit.coordinator.store import Store
from edgewit.texts.emoji import EMOJI_LABELS
from tests.rig import edgewit, edgewit_json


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
