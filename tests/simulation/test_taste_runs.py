"""Taste from end to end: simulated, live, and on a device with no network."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import safetensors.numpy

from edgewit.coordinator.store import Store
from edgewit.device_app import Device
from edgewit.simulation import Example, from_examples, simulate
from edgewit.texts.datasets.humor import HUMOR_LABELS
from tests.rig import edgewit, edgewit_json, rated

TEXTS = [text for text, _ in rated(count=30)]


def crowd(labels, people=600):
    """Camps that give each text a different label, so that a shared head can know nothing."""
    random = np.random.default_rng(0)
    return [
        Example(TEXTS[text], labels[(text + person) % len(labels)], f"person-{person}")
        for person in range(people)
        for text in random.choice(len(TEXTS), 25, replace=False)
    ]


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        (HUMOR_LABELS, {}),
        (("a", "b", "c"), {"codec": "int8", "aggregator": "trimmed_mean", "text_privacy": "off"}),
        (HUMOR_LABELS, {"dp_noise": 0.1, "dp_epsilon": 1e5, "clip_norm": 0.02, "text_privacy": "off"}),
    ],
    ids=["plain", "three labels, defended", "private"],
)
def test_a_basis_learns_tastes_that_no_shared_head_can(bundle, labels, settings):
    quick = {"taste_rank": 4, "rounds": 80, "cohort_size": 30, "server_learning_rate": 0.01, **settings}
    result = simulate(from_examples(crowd(labels)), bundle, quick)
    assert result.shared.accuracy < 100 / len(labels) + 8
    assert result.test.accuracy > result.shared.accuracy + 25


@pytest.mark.by_hand
def test_a_live_run_with_taste_gives_the_simulated_head(rig, tmp_path):
    settings = {"taste_rank": 2, "rounds": 3, "min_devices": 2, "text_privacy": "off"}
    examples = crowd(HUMOR_LABELS, people=2)
    rig.start(**settings)
    users = sorted({example.user for example in examples})
    rig.train(*(rig.device(user, [(e.text, e.label) for e in examples if e.user == user]) for user in users))
    simulate(from_examples(examples, test_share=0), rig.bundle, settings, out=tmp_path / "simulated")
    with Store(tmp_path / "simulated") as store:
        simulated, first = (
            store.head(store.run().head),
            store.head(store.value("SELECT sha256 FROM heads WHERE round = 0")),
        )
    assert np.abs(simulated.tensors["basis"] - first.tensors["basis"]).max() > 1e-4
    for name, tensor in rig.head().tensors.items():
        np.testing.assert_allclose(tensor, simulated.tensors[name], atol=2e-5)
    with closing(sqlite3.connect(rig.root / users[0] / "device.sqlite3")) as store:
        [body] = store.execute("SELECT body FROM sent WHERE request LIKE 'PUT%'").fetchone()
    assert safetensors.numpy.load(body).keys() == {"weight", "bias", "basis"}


def test_feedback_gives_two_people_opposite_orders_offline_and_fading_follows_a_change(
    bundle, tmp_path, processes
):
    quick = {"taste_rank": 4, "rounds": 80, "cohort_size": 30, "server_learning_rate": 0.01}
    simulate(from_examples(crowd(HUMOR_LABELS)), bundle, quick, out=tmp_path / "crowd")
    init = ("coordinator", "init", tmp_path / "run", "--bundle", bundle.path, "--labels", "not_funny,funny")
    assert "taste_rank 4, not 0" in edgewit(*init, "--start-from", tmp_path / "crowd").stderr
    keys = edgewit_json(*init, "--start-from", tmp_path / "crowd", "--config", tmp_path / "crowd/config.toml")
    coordinator, url = processes.coordinator(tmp_path / "run")
    with (
        Device.join(url, keys["token"], home=tmp_path / "a") as first,
        Device.join(url, keys["token"], home=tmp_path / "b") as second,
    ):
        coordinator.kill()

        def favourite_camp(device):
            return np.mean([TEXTS.index(prediction.text) % 2 for prediction in device.rank(TEXTS[20:])[:5]])

        def rate(device, texts, camp):
            for text in texts:
                device.feedback(text, HUMOR_LABELS[TEXTS.index(text) % 2 == camp])

        assert first.rank(TEXTS) == second.rank(TEXTS)
        rate(first, TEXTS[:14], camp=0), rate(second, TEXTS[:14], camp=1)
        assert favourite_camp(first) <= 0.2 and favourite_camp(second) >= 0.8

        first._store.execute("UPDATE examples SET added_at = added_at - 100 * 86400")
        rate(first, TEXTS[14:20], camp=1)
        assert favourite_camp(first) <= 0.4
        assert edgewit_json("device", "fade", "7", "--home", tmp_path / "a") == {"half_life_days": 7}
        assert favourite_camp(first) >= 0.8
        first.forget()
        assert first.status().taste == [0] * 4
