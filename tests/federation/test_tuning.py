"""Training that sets itself, on made-up features whose best classifier is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import f1_score

from edgewit.federation.answers import Update
from edgewit.federation.ledger import Checkpoint
from edgewit.federation.tuning.choosing import with_clipping
from edgewit.federation.tuning.pooling import SurveyAnswer, nearest_mean_head, pool
from edgewit.federation.tuning.progress import Gain, after_validation
from edgewit.federation.tuning.state import TuningState
from edgewit.models.head import Head
from edgewit.models.shard import Shard
from edgewit.models.survey import Familiar, LabelMeans
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.settings import AUTOMATIC, beyond_defaults, make_settings, values_of
from edgewit.simulation import Example, Layout, from_examples, simulate
from edgewit.simulation.fleet import SimulatedFleet
from edgewit.simulation.partitions import deal
from tests.rig import metrics
from tests.simulation.test_simulate import Interrupted, steps_of
from tests.tiny_model import WIDTH

OFF = {"text_privacy": "off"}


@pytest.fixture(scope="module")
def bundle(one_block):
    return one_block


def made_up(shares, spread, size=3000, offset=1.0):
    """Gaussian labels around a common offset, with correlated noise. `spread` is how far their means part."""
    random = np.random.default_rng(0)
    labels = random.choice(len(shares), size, p=np.divide(shares, sum(shares)))
    mixing = np.eye(WIDTH) + random.normal(size=(WIDTH, WIDTH)) / 8
    means = spread * random.normal(size=(len(shares), WIDTH)) + offset * random.normal(size=WIDTH)
    features = (means[labels] + random.normal(size=(size, WIDTH)) @ mixing).astype(np.float32)
    data = from_examples(
        [Example(str(row), f"label {label:03}") for row, label in enumerate(labels)], test_share=0.4
    )
    return data, features[[int(text) for text in data.texts]]


def in_one_place(data, features):
    options = {"Cs": [1e-3, 1e-2, 1e-1, 1], "cv": 3, "scoring": "accuracy", "l1_ratios": (0,)}
    fitted = LogisticRegressionCV(**options, use_legacy_attributes=False).fit(
        features[data.train.rows], data.train.labels
    )
    return 100 * f1_score(data.scored.labels, fitted.predict(features[data.scored.rows]), average="macro")


@pytest.mark.parametrize(
    ("shares", "spread", "offset", "layout"),
    [
        ([1, 1], 0.1, 1, Layout(devices=10)),
        ([1, 1], 0.3, 3, Layout(partition="shards", devices=10)),
        ([1] * 30, 0.7, 1, Layout(partition="shards", devices=30)),
        ([97, 3], 0.35, 1, Layout(devices=10)),
    ],
    ids=["noisy", "far-from-the-origin", "two-labels-each", "rare"],
)
def test_without_text_privacy_a_fleet_is_about_as_good_as_one_place(bundle, shares, spread, offset, layout):
    data, features = made_up(shares, spread, 6000, offset)
    result = simulate(data, bundle, OFF, layout, features=features)
    margin = 2.5 if len(set(shares)) == 1 else 4  # half of that score rests on some 70 rare examples
    assert result.pooled.macro_f1 > in_one_place(data, features) - margin
    assert min(label.recall for label in result.by_label.values()) > 30
    assert list(result.chosen) == list(AUTOMATIC)


@pytest.mark.parametrize("devices", [3, 5, 20])
def test_a_rare_label_that_one_device_holds_is_not_clipped_away(bundle, devices):
    data, features = made_up([97, 3], 0.35, 6000)
    result = simulate(data, bundle, {}, Layout(partition="shards", devices=devices), features=features)
    assert min(label.recall for label in result.by_label.values()) > 30


def test_clean_labels_that_each_span_many_topics_have_their_decay_cut():
    data, features = made_up([1] * 24, 2, 3000)
    shards = [
        Shard(s.device, s.rows, s.labels % 4, s.validation) for s in deal(data, Layout(devices=4)).devices
    ]
    fleet = SimulatedFleet(np.tile(features / features.std(), 12), shards, make_settings(OFF))
    first, *_, last = fleet.run(Checkpoint(0, Head.blank("abcd", "f", 12 * WIDTH)))
    assert last.run.settings.weight_decay < first.run.settings.weight_decay / 3


def test_a_private_run_with_many_labels_does_far_better_than_on_fixed_settings(bundle):
    data, features = made_up([1] * 30, 0.7, 9000)
    ours, fixed = (
        simulate(
            data,
            bundle,
            {"dp_noise": 3, "evaluate_every": 0, **OFF, **more},
            Layout(devices=300),
            features=features,
        )
        for more in ({}, {"automatic": "none"})
    )
    assert ours.pooled.macro_f1 > fixed.pooled.macro_f1 + 10


def test_noisy_labels_get_more_decay_and_a_run_that_stops_by_itself(bundle):
    noisy, clean = (
        simulate(data, bundle, OFF, Layout(devices=10), features=features)
        for data, features in (made_up([1, 1], 0.03), made_up([1] * 30, 0.7))
    )
    assert noisy.chosen["weight_decay"] > 10 * clean.chosen["weight_decay"]
    assert noisy.rounds == noisy.settings.rounds < 30


def test_what_is_set_wins_and_the_rest_is_chosen_to_fit_it(bundle):
    data, features = made_up([1] * 4, 0.5, 600)
    given = {
        "weight_decay": 0.2,
        "strategy": "fedprox",
        "rounds": 3,
        "start": "first_head",
        "balancing": "none",
        **OFF,
    }
    result, steps = steps_of(data, bundle, given, Layout(devices=3), features=features)
    assert given.items() <= values_of(result.settings).items() and not given.keys() & result.chosen.keys()
    assert result.rounds == 3 and result.chosen["learning_rate"] > 0
    blank = Head.blank(data.labels, bundle.manifest.feature_id, WIDTH)
    assert steps[0].state.head.parent == blank.sha256


@given(
    st.sets(st.sampled_from([*AUTOMATIC, "beta", "seed"])),
    st.sampled_from([{}, {"automatic": "none"}, {"dp_noise": 1}]),
)
def test_settings_survive_being_written_down(names, base):
    plain = values_of(make_settings({**base, "automatic": "none"}))
    settings = make_settings({**{name: plain[name] for name in names}, **base})
    assert not names & set(settings.automatic.split())
    assert make_settings(beyond_defaults(settings)) == settings == make_settings(values_of(settings))


def test_an_interrupted_run_resumes_with_what_it_had_chosen(bundle, tmp_path):
    def interrupt(result):
        if result.state.round == 7:
            raise Interrupted

    data, features = made_up([9, 1], 0.1, 900)
    arguments, options = (data, bundle, {}, Layout(devices=4)), {"features": features}
    with pytest.raises(Interrupted):
        simulate(*arguments, **options, out=tmp_path / "run", on_round=interrupt)
    whole = simulate(*arguments, **options)
    for _ in range(2):
        again = simulate(*arguments, **options, out=tmp_path / "run")
        assert (again.head_sha256, again.rounds, again.chosen) == (
            whole.head_sha256,
            whole.rounds,
            whole.chosen,
        )


@pytest.mark.parametrize("text_privacy", [6, "off"])
def test_a_private_run_chooses_from_public_figures_alone(bundle, text_privacy):
    def run(spread):
        data, features = made_up([1] * 4, spread, 600)
        return steps_of(
            data, bundle, {"dp_noise": 5, "text_privacy": text_privacy}, Layout(devices=5), features=features
        )

    (noisy, steps), (clean, _) = run(0.0), run(3.0)
    assert (noisy.settings, noisy.rounds, noisy.round) == (clean.settings, clean.rounds, clean.rounds)
    assert "rounds" in noisy.chosen and steps[-1].label_means is None
    assert ({"clip_norm", "learning_rate"} < noisy.chosen.keys()) == (text_privacy == "off")
    with pytest.raises(EdgewitError, match="would void"):
        make_settings({"dp_noise": 1, "start": "label_means"})


def answers_of(data, features, layout):
    head = Head.blank(data.labels, "f", WIDTH)
    shards = deal(data, layout).devices
    return head, [
        SurveyAnswer(s.device, len(s), LabelMeans.of([features[s.rows]], s.labels, head)) for s in shards
    ]


@pytest.mark.parametrize("partition", ["iid", "shards"])
def test_the_pooled_means_are_those_of_one_place_and_so_are_signal_and_noise(partition):
    data, features = made_up([1] * 5, 0.5, 6000)
    x, y = features[data.train.rows], data.train.labels
    means = np.array([x[y == label].mean(axis=0) for label in range(5)])
    _, answers = answers_of(data, features, Layout(partition=partition, devices=10))
    pooled, findings = pool(answers)
    np.testing.assert_allclose(pooled.means, means, atol=0.01)
    assert findings.noise == pytest.approx((x - means[y]).var(), rel=0.05)
    assert findings.signal == pytest.approx(means[y].var(axis=0).mean(), rel=0.05)
    assert pool(answers[::-1])[0].sha256 == pooled.sha256


@pytest.mark.parametrize("devices", [2, 9])
@pytest.mark.parametrize("scale", [-1, -1e3, 0])
def test_one_hostile_device_does_not_wreck_the_start(devices, scale):
    data, features = made_up([1] * 5, 0.7)
    head, honest = answers_of(data, features, Layout(devices=devices))
    lie = LabelMeans(scale * honest[0].means.means[::-1], honest[0].means.shares, np.array([1e4]))

    def accuracy(answers):
        start = nearest_mean_head(head, *pool(answers), balanced=False)
        return np.mean(start.logits(features[data.scored.rows]).argmax(axis=1) == data.scored.labels)

    assert accuracy([*honest, SurveyAnswer("hostile", 10_000, lie)]) > accuracy(honest) - 0.03 > 0.85


@pytest.mark.parametrize(
    ("norms", "clip_norm"), [([1, 1e4], 3), ([0, 1], 0.06), ([1, 2, 1e4], 3), ([1, 1, 1, 50, 1e4], 3)]
)
def test_no_one_delta_sets_the_clipping(norms, clip_norm):
    updates = [Update("", 1, {"bias": np.array([norm], float)}) for norm in norms]
    assert with_clipping(TuningState(labels=2, devices=3), updates, concentration=1).clip_norm == clip_norm


def test_a_head_may_be_worse_by_chance_but_never_drifts_and_one_report_cannot_force_it():
    tuning, wins = TuningState(labels=2, devices=10), []
    for _ in range(4):  # 100 examples allow a tenth, and each head is 4% worse than the one before
        tuning, won = after_validation(tuning, Gain.of([metrics(1.0, 0.96)] * 10, 10), 10)
        wins.append(won)
    assert wins == [True, True, False, False]
    assert not after_validation(
        TuningState(labels=2, devices=2), Gain.of([metrics(1.0, 0.5), metrics(0, 20)], 2), 2
    )[1]


def test_texts_unlike_every_label_are_unfamiliar():
    data, features = made_up([1] * 5, 1.0)
    pooled, _ = pool(answers_of(data, features, Layout(devices=3))[1])
    strange = np.random.default_rng(1).normal(size=(500, WIDTH)).astype(np.float32)
    familiar = Familiar.of(pooled, Head.blank(data.labels, "f", WIDTH))
    assert np.mean([familiar.has(text) for text in features[data.scored.rows]]) > 0.95
    assert np.mean([familiar.has(text) for text in strange]) < 0.1


def test_without_validation_the_last_head_is_served_and_its_last_steps_are_short(bundle):
    data, features = made_up([1, 1], 0.1, 600)
    result = simulate(data, bundle, {"evaluate_every": 0, **OFF}, Layout(devices=3), features=features)
    assert (result.round, result.chosen["server_learning_rate"]) == (40, 0.09)


def test_devices_that_label_the_same_texts_count_as_one():
    data, features = made_up([1, 1], 0.1)
    _, apart = answers_of(data, features, Layout(devices=8))
    alike = [SurveyAnswer(answer.device, apart[0].examples, apart[0].means) for answer in apart]
    assert pool(apart)[1].distinct > 0.7 and pool(alike)[1].distinct == 1 / 8
