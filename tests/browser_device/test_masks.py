"""Browser and Python devices in one secure sum: the same inputs, the same masks and the same refusals."""

from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from msgspec.structs import asdict, replace

from edgewit.federation.answers import Update
from edgewit.federation.kinds import query_for
from edgewit.federation.queries.interface import OwnExamples
from edgewit.federation.secure.budget import epsilon_of, rho_of
from edgewit.federation.secure.forms import form_for
from edgewit.federation.secure.repeats import is_repeat
from edgewit.federation.secure.seals import SumError, terms_of
from edgewit.models.head import Head
from edgewit.models.shard import Shard
from edgewit.protocol.messages import Metrics, Sum, Task
from edgewit.protocol.settings import _PRIVATE, Settings
from edgewit.protocol.tensors import pack
from tests.secure.test_protocol import InPython, OneSum, check_lies, check_rewinding

HEAD = Head.blank(("a", "b", "c"), "0" * 64, 5)
NOISY = _PRIVATE | {"dp_noise": 2.0}


class InBrowser:
    """A JavaScript device, with the methods of `InPython`."""

    def __init__(self, js):
        self._js = js
        self._keyring = js("async ({ load }) => (await load('federation/secure/keyring.js')).newKeyring()")

    @property
    def keys(self):
        return SimpleNamespace(public=self._keyring["public"])

    def mask(self, numbers, told):
        found = self._js(
            """async ({ load, numbers, told, keyring }) =>
              (await load("federation/secure/masker.js")).masked(numbers, told, keyring).tensors""",
            numbers=numbers.astype(float),
            told=asdict(told),
            keyring=self._keyring,
        )
        seal = np.frombuffer(found["seal"]["data"], np.uint8)
        return {"masked": found["masked"]["data"].reshape(told.shape), "seal": seal}

    def answer(self, kind, told, listed):
        found, self._keyring = self._js(
            """async ({ load, task, listed, keyring }) => {
              const own = { fetch: () => listed, keyring: () => keyring };
              own.changeKeyring = (changed) => (keyring = changed(keyring));
              return [await (await load("federation/sender.js")).answerTo(task, own), keyring];
            }""",
            task={"kind": kind, "sum": asdict(told)},
            listed=listed,
            keyring=self._keyring,
        )
        if isinstance(found, str):
            raise SumError(found)
        data = found["tensors"][kind]["data"]
        return np.frombuffer(data, np.uint8) if kind == "sign" else data.reshape(told.shape)


def tensors_of(tensors):
    return {name: {"shape": value.shape, "data": value} for name, value in tensors.items()}


@pytest.mark.parametrize(("members", "rows"), [(3, 1), (3, 2), (5, 1), (5, 2)])
def test_a_sum_is_exact_with_both_kinds_of_device_as_senders_and_as_members(js, members, rows):
    one = OneSum([InBrowser(js) if number % 2 else InPython() for number in range(7)], members, rows=rows)
    majority, senders = range(members // 2 + 1), range(1, 7)
    story = one.signed(senders, majority)
    for openers in (majority, range(members - len(majority), members)):
        assert (one.opened(senders, story, openers) == one.numbers[1:].sum(axis=0)).all()


def test_it_refuses_each_lie_as_python_does(js):
    check_lies(InBrowser(js))
    check_rewinding(InBrowser(js))


@pytest.mark.parametrize("changes", [{}, {"rival": "3" * 64, "label_means": "4" * 64, "resets": 2}])
def test_the_terms_are_the_same(js, changes):
    task = replace(
        task_for(Sum(9, "train", 12, 7), Settings(clip_norm=0.3, taste_rank=2, text_privacy="off")), **changes
    )
    call = "async ({ load, task }) => (await load('federation/secure/seals.js')).termsOf(task)"
    assert js(call, task=msgspec.to_builtins(task)) == terms_of(task)


_INPUTS = """async ({ load, task, head, cases }) => {
  const query = (await load("federation/queries/all.js")).QUERIES[task.kind];
  const [{ Form }, { pack }] = [await load("federation/secure/forms.js"), await load("protocol/tensors.js")];
  const { parts, isWide } = query.addends(task.settings, head);
  const form = new Form(parts, task.sum, task.settings.dp_noise, isWide);
  return Promise.all(cases.map(async (given) => {
    const own = { name: "d", head: () => head, noteSurveyed() {} };
    own.examples = own.train = own.validate = () => given;
    const words = form.encode(await query.figures(own, task));
    return [words, form.noised(words), pack((await query.answer(own, task)).tensors)];
  }));
}"""


def inputs_in(js, task, head, cases):
    """For each case, the browser's words before and after its noise, and its answer without a sum."""
    told = asdict(task) | {"settings": asdict(task.settings), "sum": asdict(task.sum)}
    plain = {"labels": head.labels, "width": head.width, "tensors": tensors_of(head.tensors)}
    return js(_INPUTS, task=told, head=plain, cases=cases)


def task_for(told, settings):
    return Task("0" * 32, told.purpose, "1" * 32, 4, "0" * 64, "2" * 64, settings, sum=told)


def cases_for(purpose):
    """For each case, what a device has to answer with, in JavaScript and in Python."""
    random = np.random.default_rng(0)
    if purpose == "survey":
        features, labels = random.normal(size=(7, 5)).astype(np.float32), np.array([0, 2, 2, 0, 2, 2, 2])
        shard, plain = (
            Shard("d", np.arange(7), labels, np.zeros(7, bool)),
            {"features": list(features), "labels": labels.tolist()},
        )
        return [
            ({"shard": plain, "isFirst": new}, OwnExamples("d", shard, [features], new))
            for new in (True, False)
        ]
    if purpose == "evaluate":
        scores = [
            Metrics(17, 0.6, 50, 25.0, 70, rival, (9, 0, 3) * len(HEAD.labels))
            for rival in (None, 0.0, 0.5, 0.7)
        ]
        return [(each and asdict(each), ("d", each)) for each in [*scores, None]]
    deltas = [
        (count, {name: (size * random.normal(size=t.shape)).astype("f4") for name, t in HEAD.tensors.items()})
        for count, size in ((1, 0), (3, 1e-3), (100, 1), (10**6, 2500), (5, 1e6), (5, np.nan))
    ]
    return [({"examples": n, "delta": tensors_of(d)}, Update("d", n, d)) for n, d in deltas]


def cohort_with(given):
    def own(**_):
        return [given]

    return SimpleNamespace(head=HEAD, note_surveyed=list, examples=own, train=own, validate=own)


@pytest.mark.parametrize("purpose", ["survey", "train", "evaluate"])
@pytest.mark.parametrize(
    ("cohort", "changes"),
    [
        (5, {"weighting": "uniform"}),
        (100, {"weighting": "examples", "max_examples": 5}),
        (5000, {"weighting": "uniform"}),
        (90, NOISY),
    ],
)
def test_each_query_gives_the_same_answer_and_the_same_words(js, purpose, cohort, changes):
    told, settings = (
        Sum(1, purpose, cohort, cohort - 2),
        Settings(automatic="none", text_privacy="off", clip_norm=0.5, **changes),
    )
    task, query, cases = task_for(told, settings), query_for(purpose, settings), cases_for(purpose)
    form, found = form_for(told, settings, HEAD), inputs_in(js, task, HEAD, [plain for plain, _ in cases])
    for (words, noised, body), (_, given) in zip(found, cases, strict=True):
        [answer], [(_, figures)] = (
            query.answers(cohort_with(given), task),
            query.figures(cohort_with(given), task),
        )
        assert body == pack(answer.tensors)
        # A double has fewer bits than a wide word, and the centre is rounded to a float32.
        np.testing.assert_allclose(
            words, form.encode(figures), rtol=1e-6 if purpose == "survey" else 1e-14, atol=1
        )
        assert noised[-1] == 1
        assert (noised != words).any() == bool(form.noise)


def test_a_device_adds_its_share_of_gaussian_noise(js):
    told, settings = (
        Sum(1, "train", 90, 60),
        Settings(automatic="none", text_privacy="off", clip_norm=0.5, **NOISY),
    )
    head = Head.blank(("a", "b"), "0" * 64, 20_000)
    form, tensors = form_for(told, settings, head), tensors_of(head.tensors)
    [[_, noised, _]] = inputs_in(js, task_for(told, settings), head, [{"examples": 1, "delta": tensors}])
    noise = form.decode(noised, 1)["delta"] / (2.0 * 0.5 / 60**0.5)
    # Each bound is over six standard errors wide.
    assert [noise.mean(), noise.std(), np.mean(abs(noise) < 1)] == pytest.approx([0, 1, 0.6827], abs=0.032)
    assert np.mean(noise**4) == pytest.approx(3, abs=0.35)


def test_the_budget_is_the_same(js):
    cases = [
        (noise, sums, delta) for noise in (0, 0.5, 8, 1e6) for sums in (0, 1, 500) for delta in (1e-15, 0.1)
    ]
    found = js(
        """async ({ load, cases }) => {
          const { epsilonOf, rhoOf } = await load("federation/secure/budget.js");
          return cases.map(([noise, sums, delta]) => epsilonOf(sums * rhoOf(noise), delta));
        }""",
        cases=cases,
    )
    assert found == pytest.approx(
        [epsilon_of(n * rho_of(noise), delta) for noise, n, delta in cases], rel=1e-9
    )


def test_examples_are_drawn_afresh_for_the_same_rounds_by_a_poisson_bootstrap_of_the_secret(js):
    secure = Settings(automatic="none", secure_aggregation=True, clip_norm=1)
    cases = [
        (n, each) for n in (1, 2) for each in (Settings(automatic="none"), secure, replace(secure, **NOISY))
    ]
    repeats, (first, again, later, other), alone = js(
        """async ({ load, cases }) => {
          const { isRepeat, redrawn } = await load("federation/secure/repeats.js");
          const shardOf = (size) => {
            const labels = [...Array(size).keys()];
            return { device: "d", labels, features: labels, validation: labels.map(() => false) };
          };
          const draws = [["s", 1], ["s", 1], ["s", 2], ["t", 1]];
          return [
            cases.map(([round, settings]) => isRepeat({ round: 0 }, round, settings)),
            draws.map((given) => Int32Array.from(redrawn(shardOf(10_000), ...given).labels)),
            [...Array(20).keys()].map((round) => redrawn(shardOf(1), "s", round).labels.length),
          ];
        }""",
        cases=[(number, asdict(settings)) for number, settings in cases],
    )
    assert repeats == [is_repeat(HEAD, number, settings) for number, settings in cases]
    assert first.tobytes() == again.tobytes() not in (later.tobytes(), other.tobytes())
    shares = np.bincount(np.bincount(first, minlength=10_000))[:4] / 10_000
    assert shares == pytest.approx(np.exp(-1) / [1, 1, 2, 6], abs=0.02)
    assert min(alone) == 1
