"""The browser's scores and suggestions, against Python's."""

import msgspec
import numpy as np
import pytest

from edgewit.models.evaluation.flattery import flattery
from edgewit.models.evaluation.folds import left_out
from edgewit.models.evaluation.intervals import scores_of
from edgewit.models.evaluation.teaching import worth_labelling
from edgewit.models.personal.fitting import USUAL_FLEET, fit_personal
from tests.browser_device.test_personal import OPENING, Person

EVALUATE = """async ({ load, person, isTrained }) => { OPENING
  const { evaluate } = await load("models/evaluation/evaluating.js");
  return evaluate(head, shard, null, { isFeedback: [], isTrained, isNoised: true });
}""".replace("OPENING", OPENING)

SUGGEST = """async ({ load, person, doubts }) => { OPENING
  const { worthLabelling } = await load("models/evaluation/teaching.js");
  return worthLabelling(doubts, features, features.slice(0, 3), head, 5);
}""".replace("OPENING", OPENING)


def figures(scores):
    by_label = [value for each in scores["by_label"].values() for _, value in sorted(each.items())]
    return np.hstack(
        [scores["macro_f1"], scores["interval"], scores["accuracy_interval"], *by_label]
    ).tolist()


@pytest.mark.parametrize("person", [Person.of(60, 3), Person.of(60, 3).tagging()])
def test_scores_by_leaving_out_are_pythons(js, person):
    head, features, shard, _ = person
    flattered = flattery(
        head.objective, head.logits(features), shard.labels, ~shard.validation, USUAL_FLEET, is_noised=True
    )
    expected = left_out(
        lambda some: (head, fit_personal(head, shard[some], person.read)),
        shard,
        person.read,
        np.array(flattered),
    )
    found = js(EVALUATE, person=person.crossing, isTrained=(~shard.validation).tolist())
    for scores, logits in ((found, expected.personal), (found["head_alone"], expected.head)):
        ours = msgspec.to_builtins(scores_of(head.labels, logits, shard.labels, left_out=True))
        assert figures(scores) == pytest.approx(figures(ours), abs=0.02)
    assert found["no_fleet"]["macro_f1"] > 30 and found["mislabelled"] and found["confusions"]


def test_suggestions_are_pythons(js):
    person, doubts = Person.of(80, 3), np.random.default_rng(0).random(80)
    head, features = person.head, person.features
    expected = worth_labelling(doubts, features.__getitem__, features[:3], head.feature_scales, 5)
    assert list(js(SUGGEST, person=person.crossing, doubts=doubts.tolist())) == expected.tolist()
