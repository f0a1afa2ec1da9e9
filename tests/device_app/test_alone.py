"""A device with no coordinator, labels of the owner's own, and files that change labels."""

import json

import pytest

from edgewit import Classifier, Device, EdgewitError
from edgewit.coordinator.labels import add_labels, rename_label
from edgewit.device_app.store import STORE
from tests.classifier.test_estimator import about, labelled
from tests.rig import edgewit, edgewit_json


def pairs(count=12, seed=0, topics=("work", "home", "sport")):
    return list(zip(*labelled(count, seed, topics), strict=True))


def accuracy(device, examples):
    return sum(device.predict(text).label == label for text, label in examples) / len(examples)


@pytest.fixture
def alone(tmp_path, bundle):
    with Device.create(bundle.path, home=tmp_path / "device") as device:
        yield device


def test_it_starts_with_no_label_and_feedback_makes_them(alone):
    for call in (lambda: alone.predict("A text"), lambda: alone.rank(["A text"])):
        with pytest.raises(EdgewitError, match="no labels yet"):
            call()
    alone.feedback("budget report", "Work")
    assert alone.predict("garden").scores == {"Work": 1}
    alone.feedback("garden dinner", "home")
    alone.feedback("manager meeting", "work")
    assert alone.labels == tuple(alone.status().own_labels) == ("Work", "home")
    assert [alone.predict(text).label for text in ("my garden dinner", "a budget report")] == ["home", "Work"]
    for label, cause in (("", "1 to 64 printable"), ("x" * 65, "1 to 64 printable"), (["home"], "is a list")):
        with pytest.raises(EdgewitError, match=cause):
            alone.feedback("A text", label)
    assert alone.labels == ("Work", "home")


def test_it_is_the_classifiers_model_and_encodes_all_that_is_added(tmp_path, bundle):
    examples, names, new = pairs(100), ["home", "sport", "work"], about(["work", "home"], 5, seed=3)
    examples = list(dict.fromkeys(examples))
    with Device.create(bundle.path, names, home=tmp_path / "device") as device:
        assert device.predict("sport").label == "sport"
        assert device.add(examples).added == device.status().encoded_texts == len(examples) > 256
        expected = Classifier(bundle.path).fit(*zip(*examples, strict=True)).predict_proba(new)
        for text, scores in zip(new, expected, strict=True):
            assert list(device.predict(text).scores.values()) == pytest.approx(scores, abs=1e-3)


def test_all_of_its_commands_work(tmp_path, bundle):
    home, file = ("--home", tmp_path / "device"), tmp_path / "mine.json"
    file.write_text(json.dumps([{"text": text, "label": label} for text, label in pairs()]))
    assert (
        edgewit_json("device", "create", "--bundle", bundle.path, "--labels", "work", *home)["state"]
        == "alone"
    )
    assert "already a device" in edgewit("device", "create", "--bundle", bundle.path, *home).stderr
    assert edgewit_json("device", "add", file, "--dry-run", *home)["new_labels"] == ["home", "sport"]
    assert edgewit_json("device", "labels", "list", *home)["labels"] == ["work"]
    assert "New labels: 'home', 'sport'." in edgewit("device", "add", file, *home).stdout
    assert "now taxes, a new label" in edgewit("device", "feedback", "Pay them", "taxes", *home).stdout
    assert edgewit_json("device", "labels", "remove", "taxes", *home)["labels"] == ["work", "home", "sport"]
    assert edgewit_json("device", "rank", "tennis team", "budget report", *home)[0]["text"] == "tennis team"
    assert "It has no fleet" in edgewit("device", "run", *home).stdout
    assert "Nothing leaves this device" in edgewit("device", "status", *home).stdout
    assert "no fleet to leave" in edgewit("device", "leave", *home).stderr
    edgewit_json("device", "backup", tmp_path / "copy", *home)
    with Device.open(tmp_path / "copy") as copy:
        copy.fade(30)
        assert accuracy(copy, pairs(seed=1)) > 0.9 and copy.status().other_labels == 1


def test_erasing_takes_a_text_out_of_its_own_head_too(alone, tmp_path):
    alone.add(pairs())
    before = alone.status().head_sha256
    alone.feedback("A secret", "home")
    secret = alone._model.current().head.tensors["weight"].tobytes()[:400]
    assert alone.status().head_sha256 != before
    alone.remove("A secret")
    assert alone.status().head_sha256 == before
    learned = alone._model.current().head.tensors["weight"].tobytes()[:400]
    alone.forget()
    stored = b"".join(path.read_bytes() for path in (tmp_path / "device").glob(f"{STORE}*"))
    assert secret not in stored and learned not in stored
    assert alone._model.current().head.from_names and alone.predict("sport").label == "sport"


def test_it_joins_a_fleet_and_leaves_with_nothing_lost_and_its_own_label_stays_home(rig, alone):
    alone.add([(text, "Fencing club" if label == "sport" else label) for text, label in pairs(20)])
    new = [(text, "Fencing club" if label == "sport" else label.title()) for text, label in pairs(seed=1)]
    rig.start(["Home", "Work"], automatic=None, min_devices=1)
    device = rig.device()
    assert device.labels == ("Home", "Work", "Fencing club") and device.participation().examples == 40
    rig.train(device)
    assert accuracy(device, new) > 0.9 and device.status().own_labels == ["Fencing club"]
    assert 25 < sum(rig.run().tuning.census.counts) < 45
    assert not any(b"Fencing" in (record.body or b"") for record in device._store.sent.latest())
    with pytest.raises(EdgewitError, match=r"'Fenching' is unknown.*labels add"):
        device.feedback("A slip", "Fenching")

    device.leave()
    device.feedback("Pay them", "taxes")
    assert accuracy(device, new) > 0.9 and device.predict("Pay them").label == "taxes"
    assert (device.status().examples, device.status().other_labels) == (61, 0)


@pytest.mark.parametrize("shares", [True, False])
def test_the_owner_is_asked_when_the_fleet_gets_their_label(rig, shares):
    device = rig.start(["home", "work"], rounds=1, min_devices=1).device(
        examples=pairs(topics=["home", "work"])
    )
    with pytest.raises(EdgewitError, match="already has the label 'home'"):
        device.add_labels(["sport", "Home"])
    with pytest.raises(EdgewitError, match="is the fleet's"):
        device.remove_label("home")
    device.add_labels(["Sport"])
    device.add(pairs(topics=["sport"]))
    with pytest.raises(EdgewitError, match="has not added a label like"):
        device.share_label("sport")
    rig.train(device)
    add_labels(rig.store, ["sport"])
    rig.train(device)
    assert (
        device.status().labels_to_share == {"Sport (own)": "sport"} and device.participation().examples == 24
    )
    assert device.predict(about(["sport"], 1, seed=5)[0]).label == "Sport (own)"

    rename_label(rig.store, "sport", "games")
    rig.train(device)
    device.share_label("games", shares)
    status = device.status()
    assert (status.labels_to_share, status.own_labels) == ({}, [] if shares else ["Sport (own)"])
    assert device.participation().examples_by_label["games"] == 12 * shares and status.examples == 36


def test_the_examples_of_an_own_label_stay_private_after_it_is_removed(rig, alone):
    alone.add(pairs())
    alone.remove_label("sport")
    device = rig.start(["home", "other"], rounds=1, min_devices=1).device()
    device.remove_label("work")
    add_labels(rig.store, ["sport", "work"])
    rig.train(device)
    assert device.labels == ("home", "other", "sport", "work") and device.participation().examples == 12
    device.add_labels(["work (own)"])
    assert device.status().labels_to_share == {"work (own)": "work"} and device.status().other_labels == 12


def test_an_own_label_does_not_join_one_that_once_had_its_name(rig):
    device = rig.start(["home", "sport"], rounds=1, min_devices=1).device(examples=pairs(topics=["home"]))
    rename_label(rig.store, "sport", "games")
    rig.train(device)
    device.add_labels(["sport"])
    device.feedback("Mine", "sport")
    add_labels(rig.store, ["work"])
    rig.train(device)
    assert device.labels == ("home", "games", "work", "sport") and device.participation().examples == 12


def test_a_later_files_label_replaces_an_earlier_files_but_not_feedback(alone):
    alone.add([("One", "a"), ("Two", "a"), ("Three", "a"), ("Four", "b")])
    alone.feedback("Three", "a")
    later = [("One", "a"), ("Two", "b"), ("Three", "b"), ("Five", "b")]
    for dry_run in (True, False):
        result = alone.add(later, dry_run=dry_run)
        assert (result.added, result.changed, result.skipped) == (1, 1, 2)
    assert {(each.text, each.label) for each in alone.examples()} == {
        *later[:2],
        later[3],
        ("Three", "a"),
        ("Four", "b"),
    }
    assert alone.add([("Two", "a")], merge=True).changed == 0 and alone.count_examples("Two") == 2
    assert alone.add([("Two", "a")]).changed == 1 and alone.count_examples("Two") == 1


def test_repeats_in_a_file_are_votes(alone):
    rows = [("Market", "food")] * 30 + [
        ("Market", "travel"),
        ("Metro", "travel"),
        ("Tie", "food"),
        ("Tie", "travel"),
    ]
    assert alone.add(rows).outvoted == 1 and alone.predict("Market").label == "food"
    assert (alone.count_examples("Market"), alone.count_examples("Tie")) == (1, 2)
    assert alone.add(rows, merge=True).added == 1


@pytest.mark.parametrize(
    ("examples", "cause"),
    [
        (["ab", "cd"], "Example 1: 'ab' is not a pair"),
        ([("Fine", "a"), ("A text", "a", "b")], "Example 2: .* is not a pair"),
        ([{"text": "A text", "label": "a"}], "is not a pair"),
        ("A text", "not one str"),
        ([("A text", ["a", "b"])], "Example 1: A text gets one label here"),
        ([("A text", None)], "A label is a name, not NoneType"),
        ([(str(number), f"label {number}") for number in range(1001)], "up to 1,000 labels"),
    ],
)
def test_a_wrong_call_names_its_cause_and_stores_nothing(alone, examples, cause):
    with pytest.raises(EdgewitError, match=cause):
        alone.add(examples)
    assert (alone.labels, alone.count_examples()) == ((), 0)
