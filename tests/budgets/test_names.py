"""The head that devices have before there are examples, and what a simulated head is said to be."""

import numpy as np
import pytest

from edgewit.coordinator.errors import NotFound
from edgewit.coordinator.labels import add_labels, describe_label, rename_label
from edgewit.protocol.errors import EdgewitError
from edgewit.simulation import simulate
from tests.rig import edgewit, rated, until
from tests.simulation.test_simulate import DATA

FIRST, SECOND, THIRD = (text for text, _ in rated(count=3))


@pytest.mark.parametrize("text_privacy", [6, "off"])
def test_a_device_predicts_from_descriptions_until_the_head_has_learned_from_examples(rig, text_privacy):
    rig.start(("funny", "not_funny"), automatic=None, text_privacy=text_privacy, min_devices=1, rounds=2)
    for label, text in (("FUNNY", FIRST), ("not_funny", SECOND)):
        assert edgewit("coordinator", "labels", "describe", rig.folder, label, text).returncode == 0
    device = rig.device()
    assert [device.predict(text).label for text in (FIRST, SECOND)] == ["funny", "not_funny"]
    assert f"funny\t{FIRST}" in edgewit("coordinator", "labels", "list", rig.folder).stdout

    device.add(rated())
    rig.train(device)
    served = rig.run().served
    assert rig.run().settings.start == "label_means" and not rig.head().is_untrained
    assert "stays as it is" in edgewit("coordinator", "labels", "describe", rig.folder, "funny", THIRD).stdout
    assert rig.run().served == served


def test_a_label_that_is_added_or_renamed_before_any_example_is_predicted_and_keeps_its_description(rig):
    device = rig.start(("1", "2"), automatic=None).device()
    rig.agent(device, until_done=False)
    describe_label(rig.store, "1", FIRST)
    rename_label(rig.store, "1", "one")
    rename_label(rig.store, "2", SECOND[:40])
    add_labels(rig.store, [THIRD[:40]])
    texts = FIRST, *rig.run().labels[1:]
    until(lambda: tuple(device.predict(text).label for text in texts) == rig.run().labels)


def test_an_empty_description_gives_the_name_back_and_a_bad_one_changes_nothing(rig):
    named = rig.create(automatic=None).head()
    describe_label(rig.store, "funny", FIRST)
    assert rig.head().sha256 != named.sha256
    describe_label(rig.store, "funny", " ")
    with pytest.raises(NotFound, match="no label 'sad'"):
        describe_label(rig.store, "sad", FIRST)
    with pytest.raises(EdgewitError, match="at most 1,000 characters"):
        describe_label(rig.store, "funny", "x" * 1001)
    assert np.array_equal(rig.head().tensors["weight"], named.tensors["weight"])


def test_commands_that_hand_on_a_simulated_head_say_that_its_noise_protects_nothing(rig, bundle, tmp_path):
    simulate(DATA, bundle, {"rounds": 1}, out=tmp_path / "trial")
    made = ("--bundle", bundle.path, "--labels", ",".join(DATA.labels))
    started = edgewit("coordinator", "init", tmp_path / "fleet", *made, "--start-from", tmp_path / "trial")
    simulated, live = (
        edgewit("coordinator", "classifier", folder, "--out", tmp_path / f"{folder.name}-classifier")
        for folder in (tmp_path / "trial", rig.create().folder)
    )
    assert [(each.returncode, "protects nothing" in each.stderr) for each in (started, simulated, live)] == [
        (0, True),
        (0, True),
        (0, False),
    ]
