"""What a device predicts after its owner's labels, and that the simulator predicts the same."""

import numpy as np
import pytest
from pytest import approx

from edgewit.device_app import Device
from edgewit.device_app.bench.running import make_scratch_home
from edgewit.device_app.model import Model
from edgewit.models.arrays.fused import softmax
from edgewit.models.encoder import Encoder
from edgewit.models.head import Head
from edgewit.models.metrics import cross_entropy
from edgewit.models.personal.anchors import Source
from edgewit.models.personal.validation import validate
from edgewit.models.shard import Shard, is_validation
from edgewit.simulation import scoring
from edgewit.simulation.partitions import Trial
from edgewit.texts.datasets.humor import HUMOR_LABELS
from tests.rig import edgewit, edgewit_json, rated

TEXTS = [text for text, _ in rated(start=400, count=20)]


@pytest.fixture
def device(tmp_path, bundle):
    make_scratch_home(tmp_path / "home", bundle, HUMOR_LABELS)
    with Device.open(tmp_path / "home") as opened:
        yield opened


def install(device, **changes):
    """Do as the agent does with a new head, which here is sure that nothing is funny."""
    bundle, head, _ = device._model.current()
    tensors = {**head.tensors, "bias": np.array([9, -9], np.float32)}
    Model(device._store).install(
        bundle, Head(**{"labels": head.labels, "feature_id": head.feature_id, "tensors": tensors, **changes})
    )
    device._model._current = None


def funny(device):
    return [device.predict(text).scores["funny"] for text in TEXTS]


def test_a_correction_holds_at_once_under_a_new_head_and_before_a_new_encoder_has_read_it(device):
    device.add((text, "not_funny") for text, _ in rated(count=100))
    install(device)
    device.feedback(f" {TEXTS[0]} ", "funny")
    for change in (lambda: None, lambda: install(device, round=9), lambda: install(device, feature_id="new")):
        change()
        first = device.rank(TEXTS)[0]
        assert (first.text, first.label, first.unsure) == (TEXTS[0], "funny", False)
        assert first.scores["funny"] >= 0.99 and sum(first.scores.values()) == approx(1)
    device.feedback(TEXTS[0], "not_funny")
    assert device.predict(TEXTS[0]).label == "not_funny"


def test_a_correction_outlasts_fading_but_not_its_label_or_forget(device, time_machine):
    install(device)
    time_machine.move_to(1e9)
    device.feedback(TEXTS[0], "funny")
    time_machine.shift(400 * 86_400)
    device.feedback(TEXTS[1], "not_funny")
    device.fade(1)
    assert device.predict(TEXTS[0]).label == "funny"
    install(device, labels=("not_funny", "droll"))
    assert device.predict(TEXTS[0]).label == "not_funny"
    install(device, labels=HUMOR_LABELS)
    device.forget()
    assert device.predict(TEXTS[0]).label == "not_funny"


def test_another_app_predicts_the_same_after_each_feedback_and_whole_fits_catch_up(device):
    device.add(rated(count=80))
    with Device.open(device.status().home) as other:
        fitted = []
        for number, example in enumerate(rated(alpha=0.2, start=80, count=12)):
            (other if number % 5 == 0 else device).feedback(*example)
            assert funny(other) == approx(funny(device), abs=1e-6)
            fitted.append(device._model.current().personal.examples)
    assert fitted == [80] * 9 + [90] * 3


def test_the_simulator_scores_and_validates_what_a_device_does(device, bundle, monkeypatch):
    examples = rated(count=200)
    device.add(examples)
    texts, head = [text for text, _ in examples], device._model.current().head
    features = Encoder(bundle).encode([*texts, *TEXTS])
    labels = np.array([HUMOR_LABELS.index(label) for _, label in examples])
    own = Shard("a", np.arange(200), labels, np.array([is_validation(text) for text in texts]))
    scored = Shard("a", np.arange(200, 220), np.zeros(20, int), np.zeros(20, bool))
    source = Source(features.__getitem__, lambda rows: [[*texts, *TEXTS][row] for row in rows])
    monkeypatch.setattr(scoring, "outcome", lambda logits, _: softmax(logits)[:, 1])
    [(personal, shared)] = scoring.score_trials(head, source, [Trial(own, scored)])
    assert funny(device) == approx(personal, abs=1e-4) and personal != approx(shared, abs=1e-2)

    outputs, live = head.outputs(features[:200]), device._model.evaluate(head, head)
    simulated = validate(head, head, own, Source(features.__getitem__), None)
    assert live.loss == live.rival_loss == approx(cross_entropy(outputs[own.held_out], labels[own.held_out]))
    assert (live.personal_loss, live.personal_f1) == approx(
        (simulated.personal_loss, simulated.personal_f1), abs=1e-4
    )


def test_what_validation_keeps_between_rounds_follows_the_examples(device):
    def is_fresh():
        return device._model.evaluate(head, None) == Model(device._store).evaluate(head, None)

    head = device._model.current().head
    device.add(rated(count=100))
    assert is_fresh()
    device.add(rated(start=100, count=100))
    assert is_fresh()
    device.forget()
    assert device._model.evaluate(head, None) is None


def test_a_text_that_the_encoder_cannot_read_is_unsure_until_the_owner_labels_it(rig):
    others = [(f"Quarterly revenue report {number}", "not_funny") for number in range(3)]
    device = rig.start().device(examples=[*others, *((text, "funny") for text in [*TEXTS, "One more thing"])])
    assert [device.predict(text).unsure for text in ("One more", "Ещё один")] == [False, True]
    device.feedback("Ещё один", "funny")
    assert not device.predict("Ещё один").unsure


def test_the_shell_marks_close_labels_as_unsure_unless_the_owner_has_labelled_the_text(rig):
    device = rig.start().device(examples=[("One", "funny"), ("One", "not_funny")])
    home = ("--home", device.status().home)
    assert [p["unsure"] for p in edgewit_json("device", "predict", "One", "Two", *home)] == [False, True]
    assert edgewit("device", "rank", "One", "Two", *home).stdout.count("(unsure)") == 1
    told = edgewit_json("device", "feedback", "Two", "not_funny", *home)
    assert (told["label"], told["unsure"]) == ("not_funny", False)
