"""Under text_privacy, the browser gives Python's figures at Python's costs."""

import dataclasses

import numpy as np
import pytest
from msgspec.structs import asdict, replace

from edgewit.federation.queries.bounded.training import descend
from edgewit.models.privacy import bounded, holding
from edgewit.models.privacy.budgets import Accounts, Purse
from edgewit.models.survey import LabelMeans
from edgewit.protocol.messages import Allowance, Task
from edgewit.protocol.settings import Settings
from tests.budgets import test_tags
from tests.budgets.test_accounting import MU, made_up

_FIGURES = """async ({ load, own, heads, means, task }) => {
  const [{ parseHead }, { parseMeans }] = [await load("models/head.js"), await load("models/survey.js")];
  const { check } = await load("models/holding.js");
  const { countTexts, descend, labelSums, scores } = await load("models/bounded.js");
  const [head, rival] = heads.map(parseHead);
  const noise = (count) => new Float64Array(count).fill(0.5);
  return [
    labelSums(own, head, task.settings, task.allowance),
    scores(own, head, rival, task.allowance),
    descend(own, head, parseMeans(means, head), task, noise),
    countTexts(own, head, task.settings, task.allowance),
    check(own, head, parseMeans(means, head), task, ["a", "b"], noise),
  ];
}"""


@pytest.mark.parametrize(
    ("rank", "changes"),
    [
        (0, {"adaptation": "none"}),
        (0, {"balancing": "weights", "hold_out": False, "beta": 0.5}),
        (0, {"strategy": "fedprox", "mu": 2, "local_epochs": 3}),
        (2, {}),
        (0, {"multi_label": True, "local_epochs": 2}),
    ],
)
def test_each_query_gives_the_same_figures_at_the_same_costs(js, rank, changes):
    (features, head, shard), random = made_up(0, rank=rank), np.random.default_rng(0)
    scales = (0.5, 1.2) if changes.get("adaptation") is None else (1.0,)
    head, rival = dataclasses.replace(head, scales=scales), made_up(1, rank=rank)[1]
    means = LabelMeans(features[:3], np.array([0.5, 0.25, 0.25]), np.full(len(scales), 1.5))
    if changes.get("multi_label"):
        (features, head, shard), rival = test_tags.made_up(0), test_tags.made_up(1)[1]
        shard.labels[:, 1:3] = 0
        means = LabelMeans(features[:9], np.array([1, 1, 8, 1, 1, 1, 1, 1, 1]) / 16, np.ones(1))
    accounts = Accounts(
        np.arange(25), random.uniform(0, 30, 25), np.zeros(25), *random.integers(0, 5, (4, 25))
    )
    allowance = Allowance(survey=2, share=0.5, gain=2, step=0.05, pull=0.1, whole=0.7)
    allowance = replace(allowance, presence=0.4, surveyed=(1, 3), learned=(1,), surveyed_only=bool(rank))
    task = Task("", "train", "", 4, "", "", Settings(automatic="none", **changes), allowance=allowance)
    ours = [
        bounded.Texts(shard, features.__getitem__, Purse(accounts, MU, 0.5), lambda n: np.full(n, 0.5))
        for _ in range(5)
    ]
    expected = [
        bounded.label_sums(ours[0], bounded.unsurveyed(ours[0], task.settings, allowance), head, 2),
        bounded.scores(ours[1], head, rival, 2),
        descend(ours[2], head, means, task, {})[0],
        bounded.counts(ours[3], head, task.settings, allowance),
    ]
    plain = {
        "device": "d",
        "features": list(features[shard.rows]),
        "labels": shard.labels.tolist(),
        "validation": shard.validation,
    }
    own = {"shard": plain, "texts": shard.rows.tolist(), "room": (0.5 * accounts.left(MU)).tolist()}
    names = "spent", "rested", "surveyed", "learned", "firstSurveyed", "firstLearned"
    rows = [dict(zip(names, row, strict=True)) for row in np.transpose(accounts[1:]).tolist()]
    *found, checked = js(
        _FIGURES,
        own=own | {"accounts": rows},
        heads=[head.data, rival.data],
        means=means.data,
        task={"round": 4, "settings": asdict(task.settings), "allowance": asdict(allowance)},
    )
    verdict = holding.check(ours[4], head, means, task, ["a", "b"])
    assert (checked["contradicts"], tuple(checked["unused"])) == verdict and bool(
        verdict.unused
    ) == head.multi_label
    assert checked["costs"] == pytest.approx(ours[4].purse.costs, abs=1e-4)
    for theirs, figures, texts in zip(found, expected, ours[:4], strict=True):
        assert theirs["figures"].keys() == figures.keys() and texts.purse.costs.any()
        assert theirs["costs"] == pytest.approx(texts.purse.costs, abs=1e-4)
        for name, value in figures.items():
            assert theirs["figures"][name] == pytest.approx(value, abs=1e-4)


def test_its_share_of_the_noise_is_gaussian_and_so_is_all_of_it(js):
    shares = js(
        """async ({ load }) => {
          const { NoisedForm } = await load("federation/secure/forms.js");
          const settings = { max_examples: 10, text_privacy: 6 };
          const given = [{ x: { size: 40_000 } }, { cohort: 9, least: 4 }, settings];
          const forms = [false, true].map((isWhole) => new NoisedForm(...given, isWhole));
          return forms.map((form) => form.noised(form.encode({ x: new Float64Array(40_000) })));
        }"""
    )
    for noise, spread in zip(shares, (32, 64), strict=True):
        assert [noise.std() / spread, np.mean((noise / spread) ** 4) / 3] == pytest.approx([1, 1], abs=0.1)
