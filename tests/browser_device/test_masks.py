"""Browser and Python devices in one secure sum: the same inputs, the same masks and the same refusals."""

from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from msgspec.structs import asdict, replace

from edgewit.federation.answers import Update
from edgewit.federation.kinds import query_for
from edgewit.federation.queries.interface import OwnExamples
from edgewit.federation.secure import shamir
from edgewit.federation.secure.budget import epsilon_of, rho_of
from edgewit.federation.secure.forms import form_for
from edgewit.federation.secure.masks import SEALED_BYTES, SumError
from edgewit.federation.secure.participant import Participant, context_of
from edgewit.federation.secure.repeats import is_repeat
from edgewit.federation.secure.stages import Keys
from edgewit.federation.secure.transcript import Transcript
from edgewit.models.head import Head
from edgewit.models.shard import Shard
from edgewit.protocol.messages import Metrics, Sum, Task
from edgewit.protocol.settings import _PRIVATE, Settings
from edgewit.protocol.tensors import pack
from tests.secure.test_protocol import STAYS, OneSum, first_of

HEAD = Head.blank(("a", "b", "c"), "0" * 64, 5)
NOISY = _PRIVATE | {"dp_noise": 2.0}


class InBrowser:
    """A JavaScript participant, with the Python one's methods."""

    def __init__(self, js, floor):
        self._js = js
        self._number, keys = js(
            """async ({ load, floor }) => {
              const made = new (await load("federation/secure/participant.js")).Participant(floor);
              return [(globalThis.participants ??= []).push(made) - 1, made.keys];
            }""",
            floor=floor,
        )
        self.keys = Keys(**keys)

    def __getattr__(self, step):
        def take(*given):
            found = self._js(
                """async ({ load, number, step, given }) => {
                  const { SumError } = await load("federation/secure/masks.js");
                  try { return participants[number][step](...given); }
                  catch (error) { if (error instanceof SumError) return error.message; throw error; }
                }""",
                number=self._number,
                step=step,
                given=[asdict(each) if isinstance(each, msgspec.Struct) else each for each in given],
            )
            if isinstance(found, str):
                raise SumError(found)
            return found

        return take


def mixed_sum(js, steps, in_browser, least=3, floor=3):
    one = OneSum(steps, least, floor)
    one.devices |= {f"d{number}": InBrowser(js, floor) for number in in_browser}
    one.transcript = Transcript.of({name: each.keys for name, each in one.devices.items()}, len(steps))
    return one


def tensors_of(tensors):
    return {name: {"shape": value.shape, "data": value} for name, value in tensors.items()}


@pytest.mark.parametrize("cohort", [13, 70])
def test_a_sum_of_both_kinds_of_device_is_exact_when_both_kinds_drop_out_at_every_step(js, cohort):
    one = mixed_sum(js, [0, 0, 1, 1, 2, 2] + [STAYS] * (cohort - 6), in_browser=range(0, 12, 2))
    assert (one.total() == one.arrived()).all()
    assert not any((masked == one.inputs[name]).any() for name, masked in one.masked.items())


def test_words_of_64_bits_cancel_too(js):
    one = mixed_sum(js, [1, 1, STAYS, STAYS, STAYS, STAYS], in_browser=[0, 2, 3])
    words, neighbours = np.random.default_rng(0).integers(0, 2**64, (6, 9), np.uint64), one.share()
    masked = {f"d{n}": one.devices[f"d{n}"].mask(b"", neighbours[f"d{n}"], words[n]) for n in range(2, 6)}
    transcript = replace(one.transcript, present=tuple(masked), total=sum(masked.values()).tobytes())
    revealed = one.unmask(transcript.neighbours_for_unmasking())
    assert (transcript.opened(revealed, words.dtype) == words[2:].sum(axis=0)).all()


def _with(**changes):
    return lambda neighbours: replace(
        neighbours, **{name: change(neighbours) for name, change in changes.items()}
    )


LIES = [
    ("terms", lambda told: replace(told, least=3)),
    ("terms", lambda told: replace(told, least=7)),
    ("terms", lambda told: replace(told, cohort=500)),
    ("terms", lambda told: replace(told, cohort=5)),
    ("share", _with(keys=lambda b: b.keys[:-64])),
    ("share", _with(keys=lambda b: b.keys[:64] * 6)),
    ("share", _with(keys=lambda b: b"x" * 32 + b.keys[32:])),
    ("share", _with(keys=lambda b: b.keys[:-64] + bytes(32) + b"x" * 32)),
    ("mask", _with(senders=lambda b: b.senders[:4], sealed=lambda b: b.sealed[: 4 * SEALED_BYTES])),
    ("mask", _with(senders=lambda b: b.senders[1:], sealed=lambda b: b.sealed[SEALED_BYTES:])),
    ("mask", _with(senders=lambda b: (0, 1, 1, 1, 1, 1))),
    ("mask", _with(senders=lambda b: (0, 1, 2, 3, 4, 6))),
    ("mask", _with(senders=lambda b: (0, 2, 1, 3, 4, 5))),
    ("mask", _with(sealed=lambda b: b.sealed[:-1] + bytes([b.sealed[-1] ^ 1]))),
    ("mask", _with(sealed=lambda b: b.sealed[:-1])),
    ("mask", _with(devices=lambda b: 4)),
    ("unmask", _with(present=lambda b: (0, 1, 2, 3))),
    ("unmask", _with(present=lambda b: (0, 1, 2, 3, 3))),
    ("unmask", _with(present=lambda b: (1, 2, 3, 4, 5))),
    ("context", lambda context: b"other"),
    ("again", None),
]


def refusals(device, step, lie):
    """What the device in the first seat says to a lie, and then to the truth."""
    one = OneSum([STAYS] * 6, least=5, floor=4)
    name = first_of(one)
    one.devices[name] = device
    one.transcript = replace(one.transcript, keys=(device.keys.public, *one.transcript.keys[1:]))
    if step in ("terms", "share"):
        take, truth = device.share, [one.told, b"", one.transcript.neighbours_for_sharing()[name]]
    elif step in ("mask", "context"):
        take, truth = device.mask, [b"", one.share()[name], one.inputs[name]]
    else:
        take, truth = device.unmask, [b"", one.mask(one.share())[name]]
    told, said = list(truth), []
    if lie:
        place = {"terms": 0, "context": 0, "share": 2}.get(step, 1)
        told[place] = lie(told[place])
    else:
        take(*truth)
    for given in (told, truth):
        with pytest.raises(SumError) as refusal:
            take(*given)
        said.append(str(refusal.value))
    return said


def test_it_refuses_each_lie_as_python_does_and_takes_no_step_after_one(js):
    for step, lie in LIES:
        assert refusals(InBrowser(js, 4), step, lie) == refusals(Participant(4), step, lie)


@pytest.mark.parametrize("rival", [None, "3" * 64])
def test_the_context_is_the_same(js, rival):
    settings, told = Settings(automatic="none", clip_norm=0.3, learning_rate=0.07), Sum(9, "train", 12, 7)
    task = Task("0" * 32, "shares", "1" * 32, 4, "0" * 64, "2" * 64, settings, rival, sum=told)
    call = "async ({ load, task }) => (await load('federation/secure/participant.js')).contextOf(task)"
    assert js(call, task=asdict(task) | {"settings": asdict(settings), "sum": asdict(told)}) == context_of(
        task
    )


def test_a_threshold_of_shares_gives_the_secret_and_one_fewer_does_not(js):
    secret = bytes(range(192, 256))
    call = "async ({ load, secret }) => (await load('federation/secure/shamir.js')).split(secret, 255, 65)"
    shares, points = js(call, secret=secret), np.random.default_rng(0).permutation(255)[:65] + 1
    assert shamir.combine(points, [shares[point - 1] for point in points]) == secret
    assert shamir.combine(points[1:], [shares[point - 1] for point in points[1:]]) != secret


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
        scores = [Metrics(17, 0.6, 50, 25.0, 70, rival) for rival in (None, 0.0, 0.5, 0.7)]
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
    told, settings = Sum(1, purpose, cohort, cohort - 2), Settings(automatic="none", clip_norm=0.5, **changes)
    task, query, cases = task_for(told, settings), query_for(purpose), cases_for(purpose)
    form, found = form_for(told, settings, HEAD), inputs_in(js, task, HEAD, [plain for plain, _ in cases])
    for (words, noised, body), (_, given) in zip(found, cases, strict=True):
        [answer], [(_, figures)] = (
            query.answers(cohort_with(given), task),
            query.figures(cohort_with(given), task),
        )
        assert body == pack(answer.tensors)
        signed = f"<i{form.word.itemsize}"
        # A double has fewer bits than a wide word, and the centre is rounded to a float32.
        theirs, ours = form.words_of({"masked": words}).view(signed), form.encode(figures).view(signed)
        np.testing.assert_allclose(theirs, ours, rtol=1e-6 if purpose == "survey" else 1e-14, atol=1)
        assert noised[-1] == 1
        assert (noised != words).any() == bool(form.noise)


def test_a_device_adds_its_share_of_gaussian_noise(js):
    told, settings = Sum(1, "train", 90, 60), Settings(automatic="none", clip_norm=0.5, **NOISY)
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
