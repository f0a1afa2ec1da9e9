"""Labels that change in place."""

from hashlib import sha256

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewit.coordinator import actions
from edgewit.coordinator.labels import add_labels, rename_label, retire_label
from edgewit.federation.relabelling import Removal, relabelled, without_label
from edgewit.models.encoder import Encoder
from edgewit.models.head import MAX_LABELS, Head
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.labels import LabelList
from edgewit.protocol.messages import MAX_HEAD_BYTES, decode
from tests.classifier.test_estimator import labelled
from tests.rig import Rig, edgewit, edgewit_json, rated, until


def served_to(puppet):
    return Head.parse(b"".join(puppet.client.download(puppet.check_in().head, MAX_HEAD_BYTES)))


@given(st.integers(2, 6), st.integers(1, 4), st.integers(0, 3), st.integers(0, 99))
def test_a_head_with_more_labels_predicts_as_before_and_can_be_cut_back(count, added, rank, seed):
    random, names = np.random.default_rng(seed), [f"label {number}" for number in range(count + added)]
    blank = Head.blank(names[:count], "f", 5, rank)
    head = blank.moved({name: random.normal(size=value.shape) for name, value in blank.tensors.items()}, 1)
    wider, features = Head.parse(relabelled(head, names).data), random.normal(size=(50, 5))
    assert (wider.logits(features).argmax(axis=1) == head.logits(features).argmax(axis=1)).all()
    assert relabelled(wider, head.labels).sha256 == head.sha256


@pytest.mark.by_hand
@pytest.mark.parametrize("codec", ["float32", "int8"])
@pytest.mark.both_databases
def test_an_open_round_keeps_its_uploads_and_takes_a_delta_that_was_begun_before_the_change(rig, codec):
    rig.start(min_devices=3, evaluate_every=0, clip_norm=0, codec=codec)
    early, slow, new = rig.puppets("a", "b", "c")
    begun = slow.task()
    early.train(0.03)
    add_labels(rig.store, ["pun"])
    rename_label(rig.store, "FUNNY", "witty")
    before = rig.head()
    assert served_to(new).labels == ("not_funny", "witty", "pun")
    assert slow.train(0.03, task=begun).status == new.train(0.03).status == "accepted"
    assert rig.head().tensors["bias"] - before.tensors["bias"] == pytest.approx([0.03, 0.03, 0.01], abs=1e-6)

    add_labels(rig.store, ["irony"])
    actions.roll_back(rig.store, rig.store.heads_of_round(0)[-1])
    assert rig.head().labels == rig.run().labels == ("not_funny", "witty", "pun", "irony")


def test_a_device_keeps_its_examples_and_feedback_and_hears_in_a_paused_run(rig):
    rig.start(min_devices=1, rounds=3, automatic=None)
    teacher, other = rig.device("teacher", rated()), rig.device("other")
    teacher.feedback("The train is late again", "funny")
    rig.train(teacher)
    said = [teacher.predict(text).label for text, _ in rated(start=200, count=30)]
    actions.pause(rig.store)
    rename_label(rig.store, "funny", "witty")
    add_labels(rig.store, ["weather"])
    for device in (teacher, other):
        rig.agent(device, until_done=False)
    until(lambda: "weather" in teacher.predict("x").scores and "weather" in other.predict("x").scores)
    assert teacher.predict("The train is late again").label == "witty"
    assert {example.label for example in teacher.examples()} == {"not_funny", "witty"}
    now = [teacher.predict(text).label for text, _ in rated(start=200, count=30)]
    assert np.mean([new.replace("witty", "funny") == old for new, old in zip(now, said, strict=True)]) > 0.85

    teacher.add((f"rain rain rain rain {day}", "weather") for day in range(40))
    actions.add_rounds(rig.store, 15)
    actions.resume(rig.store)
    until(lambda: other.predict("rain rain rain rain today").label == "weather", 120)


def test_the_commands_work_unserved_and_a_refusal_changes_nothing(rig):
    rig.create()
    assert edgewit_json("coordinator", "labels", "add", rig.folder, "pun", " lost  parcel")["labels"][2:] == [
        "pun",
        "lost parcel",
    ]
    run = rig.run()
    for command, *names, cause in (
        ("add", "irony", "PUN", "already has the label 'pun'"),
        ("add", "irony", "Irony", "Name each label once"),
        ("add", "", "1 to 64"),
        ("rename", "joke", "x", "no label 'joke'"),
        ("rename", "pun", "Funny", "`labels merge` makes two labels one"),
    ):
        done = edgewit("coordinator", "labels", command, rig.folder, *names)
        assert done.returncode and cause in done.stderr
    assert rig.run() == run
    assert "Renamed" in edgewit("coordinator", "labels", "rename", rig.folder, "pun", "Pun").stdout
    assert edgewit_json("coordinator", "labels", "list", rig.folder)[2] == "Pun"


def label_list(puppet):
    data = b"".join(puppet.client.download(puppet.check_in().label_list, MAX_HEAD_BYTES))
    return decode(data, LabelList)


@pytest.mark.by_hand
@pytest.mark.both_databases
def test_a_label_keeps_its_id_through_renames_and_a_rollback(rig):
    [puppet] = rig.start().puppets("a")
    first = label_list(puppet)
    rename_label(rig.store, "funny", "witty")
    add_labels(rig.store, ["funny"])
    actions.roll_back(rig.store, rig.store.heads_of_round(0)[-1])
    now = label_list(puppet)
    assert now.run == rig.run().id and now.names == ("not_funny", "witty", "funny")
    assert [label.id for label in now.labels[:2]] == [label.id for label in first.labels]
    assert len({label.id for label in now.labels}) == 3


@pytest.mark.by_hand
def test_the_same_init_gives_the_same_ids_and_an_added_label_gets_one_of_its_own(rig, tmp_path):
    with Rig(tmp_path / "twin", rig.bundle, by_hand=True) as twin:
        for each in (rig, twin):
            add_labels(each.create().store, ["pun"])
        ours, theirs = ([label.id for label in each.run().label_list.labels] for each in (rig, twin))
    assert ours[:2] == theirs[:2] == [sha256(name).hexdigest()[:16] for name in (b"0 not_funny", b"0 funny")]
    assert ours[2] != theirs[2]


def test_the_longest_label_list_can_be_downloaded():
    def names(change):
        return [chr(0x10000 + change) * 63 + chr(0x20000 + place) for place in range(MAX_LABELS)]

    longest = LabelList.derived("0" * 32, [names(change) for change in range(20)])
    assert len(longest.data) <= MAX_HEAD_BYTES and decode(longest.data, LabelList) == longest


@pytest.mark.parametrize("likeness", [0, 0.9])
def test_a_merged_label_gets_the_texts_of_both_and_a_removed_one_changes_no_other(likeness):
    random, labels = np.random.default_rng(0), np.arange(800) % 8
    means = random.normal(size=(8, 64))
    means[5] = likeness * means[2] + (1 - likeness**2) ** 0.5 * means[5]
    features, blank = (
        means[labels] + random.normal(size=(800, 64)),
        Head.blank(list("abcdefgh"), "f", 64, rank=2),
    )
    step = {"weight": means.T, "bias": 7 - np.square(means).sum(axis=1) / 2, "basis": 0}
    head = blank.moved(step, 1)
    merged = Head.parse(without_label(head, Removal(0, 2, 5)).data)
    assert "".join(merged.labels) == "abdefgh"
    assert (
        np.mean(merged.logits(features).argmax(axis=1) == np.array([0, 1, 4, 2, 3, 4, 5, 6])[labels]) > 0.95
    )
    removed = without_label(head, Removal(0, 2))
    np.testing.assert_allclose(
        removed.logits(features), np.delete(head.logits(features), 2, axis=1), atol=1e-9
    )


@pytest.mark.parametrize("multi_label", [False, True])
def test_merging_with_a_label_that_was_never_taught_changes_nothing(multi_label):
    random = np.random.default_rng(0)
    means, features = random.normal(size=(4, 16)), random.normal(size=(50, 16))
    head = Head.blank(list("abcd"), "f", 16, multi_label=multi_label).moved(
        {"weight": means.T, "bias": -5}, 1
    )
    merged = without_label(relabelled(head, "abcde"), Removal(0, 4, 1), means)
    np.testing.assert_allclose(merged.logits(features), head.logits(features), atol=1e-3)


def test_a_merged_tag_is_given_to_the_texts_of_both_whatever_other_tags_they_have():
    has = np.random.default_rng(0).random((500, 4)) < 0.3
    step = {"weight": 10 * np.eye(4), "bias": -4}
    head = Head.blank(list("abcd"), "f", 4, multi_label=True).moved(step, 1)
    merged = without_label(head, Removal(0, 1, 0), np.array([has[each].mean(axis=0) for each in has.T]))
    found = merged.logits(has.astype(np.float32))[:, 0]
    assert (found > 0).tolist() == has[:, :2].any(axis=1).tolist()


@pytest.mark.both_databases
def test_labels_are_merged_and_removed_in_a_trained_run_which_can_still_roll_back_and_learn(rig):
    rig.start(["home", "sport", "work", "spare"], automatic=None, min_devices=1, rest_s=1)
    teacher, other = rig.device("teacher", zip(*labelled(60), strict=True)), rig.device("other")
    rig.train(teacher)
    trained, (texts, topics) = rig.run().served, labelled(seed=1)

    def accuracy(**renamed):
        rig.train(teacher, other)
        pairs = [(text, renamed.get(topic, topic)) for text, topic in zip(texts, topics, strict=True)]
        return np.mean([other.predict(text).label == label for text, label in pairs if label])

    retire_label(rig.store, "sport")
    assert (
        accuracy(sport=None) > 0.8
        and teacher.status().other_labels == teacher.count_examples(label="sport") > 50
    )
    add_labels(rig.store, ["sport"])
    assert accuracy() > 0.8
    assert edgewit_json("coordinator", "labels", "merge", rig.folder, "HOME", "work")["labels"] == [
        "work",
        "spare",
        "sport",
    ]
    assert accuracy(home="work") > 0.8 and teacher.status().examples_by_label["work"] > 100
    actions.pause(rig.store)
    actions.roll_back(rig.store, trained)
    said = rig.head().logits(Encoder(rig.bundle).encode(texts)).argmax(axis=1)
    assert (
        rig.head().labels == ("work", "spare", "sport")
        and np.mean(said[np.array(topics) != "sport"] == 0) > 0.9
    )

    assert "into itself" in edgewit("coordinator", "labels", "merge", rig.folder, "work", "work").stderr
    assert (
        "Removed the label 'spare'" in edgewit("coordinator", "labels", "remove", rig.folder, "spare").stdout
    )
    with pytest.raises(EdgewitError, match="needs two labels"):
        retire_label(rig.store, "work")


@pytest.mark.by_hand
@pytest.mark.parametrize("schedule", ["synchronous", "buffered"])
def test_a_delta_that_was_begun_before_a_removal_is_not_used(rig, schedule):
    rig.start(["a", "b", "c"], min_devices=2, evaluate_every=0, schedule=schedule)
    slow, _ = rig.puppets("slow", "other")
    begun = slow.task()
    retire_label(rig.store, "a")
    assert slow.train(task=begun).status != "accepted"
    assert slow.train().status == "accepted"
