"""A new bundle goes out to real agents, and is rolled back."""

import numpy as np
import pytest

from edgewit.coordinator import actions
from edgewit.coordinator.labels import add_labels
from edgewit.coordinator.rollout import roll_out
from edgewit.export import export_bundle
from edgewit.models.bundle import Bundle
from edgewit.models.encoder import Encoder
from edgewit.protocol.errors import EdgewitError
from tests.rig import edgewit, rated, until
from tests.tiny_model import save_tiny_model


@pytest.fixture(scope="module")
def successor(tmp_path_factory):
    """The same model with a layer fewer, so its features are related to the first bundle's, but others."""
    root = tmp_path_factory.mktemp("successor")
    export_bundle(str(save_tiny_model(root / "model")), root / "bundle", layers=1, cuda=False)
    return Bundle.open(root / "bundle")


@pytest.mark.parametrize("rank", [0, 2], ids=["plain", "taste"])
def test_devices_keep_their_examples_and_train_on_across_a_roll_out_and_back(rig, successor, tmp_path, rank):
    rig.start(rounds=3, taste_rank=rank, keep_best=False)
    devices = [rig.device("easy", rated(0.6, 0, 80)), rig.device("hard", rated(1.2, 80, 80))]
    agents = [rig.agent(device, until_done=False) for device in devices]
    texts = [text for text, _ in rated(start=500, count=100)]
    (tmp_path / "public.txt").write_text("\n".join(text for text, _ in rated(count=500)), encoding="utf-8")

    def settle(round):
        def is_settled(status):
            return (status.state, status.head_sha256, status.encoded_texts) == ("done", rig.run().served, 80)

        until(lambda: rig.run().done and all(is_settled(device.status()) for device in devices), 180)
        assert rig.run().round == round and all(device.status().examples == 80 for device in devices)
        return [device.predict(text).scores["funny"] for device in devices for text in texts]

    before, old, old_bundle = settle(3), rig.head(), rig.run().bundle
    done = edgewit(
        "coordinator", "rollout", rig.folder, "--bundle", successor.path, "--public", tmp_path / "public.txt"
    )
    assert done.returncode == 0, done.stderr
    assert settle(6) != before
    assert [closed.accepted for closed in rig.store.rounds()] == [2] * 6
    assert rig.head().feature_id == successor.manifest.feature_id and rig.head().rank == rank
    assert [path.name for path in (tmp_path / "easy" / "bundles").iterdir()] == [rig.run().bundle]

    carried = rig.store.head(rig.store.head(rig.store.rounds(4, 4)[0].head).parent)
    was, now = (
        old.outputs(Encoder(rig.bundle).encode(texts)),
        carried.outputs(Encoder(successor).encode(texts)),
    )
    assert (np.sqrt(((now - was) ** 2).mean(axis=0)) < 0.6 * was.std(axis=0)).all()  # a guess would give 1

    actions.roll_back(rig.store, old.sha256)
    assert rig.run().bundle == old_bundle
    until(lambda: all(device.status().head_sha256 == old.sha256 for device in devices))
    until(lambda: all(device._model.current().personal.examples == 80 for device in devices))
    for device in devices:
        ids = device._store.shards.whole(device._model.current().head).rows
        again = Encoder(rig.bundle).encode(device._store.examples.texts(ids))
        np.testing.assert_array_equal(device._store.features.table(old.feature_id, ids), again)
    # The old features' label means are gone until the next survey, so the personal parts differ.
    after = [device.predict(text).scores["funny"] for device in devices for text in texts]
    assert np.corrcoef(after, before)[0, 1] > 0.7
    actions.add_rounds(rig.store, 1)
    settle(7)
    parent = rig.store.head(rig.head().parent)  # the survey has weighed its blocks again
    assert np.array_equal(parent.matrix, old.matrix) and all(agent.is_alive() for agent in agents)


def test_a_resting_run_that_sets_itself_wakes_for_a_roll_out_and_keeps_its_new_labels(rig, successor):
    rig.start(rounds=0, automatic=None)
    devices = [rig.device("easy", rated(0.6, 0, 80)), rig.device("hard", rated(1.2, 80, 80))]
    rig.train(*devices, ends="resting")
    rested = rig.run()
    add_labels(rig.store, ["pun"])
    roll_out(rig.store, successor)
    rig.train(*devices, ends="resting")
    assert rig.run().round > rested.round and rig.run().label_means not in (None, rested.label_means)
    assert (rig.head().feature_id, rig.head().labels[2]) == (successor.manifest.feature_id, "pun")
    assert all(device.status().head_sha256 == rig.run().served for device in devices)


@pytest.mark.by_hand
@pytest.mark.both_databases
def test_an_upload_for_the_old_bundle_is_not_counted_after_a_roll_out(rig, successor):
    early, late = rig.start(evaluate_every=0).puppets("early", "late")
    task = late.task()
    early.train(0.1)
    roll_out(rig.store, successor)
    assert late.train(0.1, task=task).status == "late"
    early.check_in()
    late.train(0.01), early.train(0.01)
    np.testing.assert_allclose(rig.head().tensors["weight"], 0.01)
    with pytest.raises(EdgewitError, match="nothing to roll out"):
        roll_out(rig.store, successor)
