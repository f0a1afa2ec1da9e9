import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from edgewit.federation.strategies import strategy_for
from edgewit.federation.strategies.calls import penalty_of
from edgewit.models.arrays.fused import softmax
from edgewit.models.head import Head
from edgewit.models.objectives import adaptation
from edgewit.models.objectives.choices import ONE_LABEL
from edgewit.models.shard import Shard, label_prior
from edgewit.models.trainer import BETA_GRID, choose_beta, train, warm_start
from edgewit.protocol.seeds import generator
from edgewit.protocol.settings import Settings

WIDTH = 6
FEATURES = torch.from_numpy(np.random.default_rng(0).normal(size=(1000, WIDTH)).astype(np.float32))


def shard_of(name, size, labels=3, held_out=0):
    rows = np.random.default_rng(size).permutation(len(FEATURES))[:size]
    return Shard(name, rows, FEATURES[rows, :labels].argmax(dim=1).numpy(), np.arange(size) < held_out)


def head_of(labels=3):
    blank, random = Head.blank([f"l{i}" for i in range(labels)], "f", WIDTH), np.random.default_rng(1)
    return blank.moved({name: random.normal(size=t.shape) / 4 for name, t in blank.tensors.items()}, 1)


def test_the_adaptation_gives_the_papers_worked_example():
    logits, prior = torch.tensor([[0.1], [0.9]]).log(), torch.tensor([[0.3], [0.7]])
    adapted = adaptation.adapted_logits(logits, prior**-1.0).softmax(dim=0)
    assert adapted[1].item() == pytest.approx(0.7216, abs=1e-4)


@given(st.integers(0, 999), st.integers(2, 7), st.booleans())
def test_the_closed_form_gradient_is_autograds(seed, labels, adapted):
    torch.manual_seed(seed)
    logits = torch.randn(2, labels, 5, dtype=torch.float64, requires_grad=True)
    targets = (torch.randint(labels, (2, 1, 5)) == torch.arange(labels)[:, None]).double()
    rest = targets, torch.rand(2, 1, 5), 1 + 4 * torch.rand(2, labels, 1) if adapted else None
    adaptation.loss(logits, *rest).backward()
    plain = ONE_LABEL.gradient(logits.detach(), targets.argmax(dim=1, keepdim=True)) * rest[1]
    torch.testing.assert_close(
        adaptation.adapted_gradient(logits.detach(), *rest) if adapted else plain, logits.grad
    )


def train_with_torch_optim(head, shard, beta, settings, round):
    """The same training, written the ordinary way for one device."""
    start = {name: torch.tensor(value) for name, value in head.tensors.items()}
    weight, bias = (start[name].clone().requires_grad_() for name in ("weight", "bias"))
    groups = [{"params": [weight], "weight_decay": settings.weight_decay}, {"params": [bias]}]
    optimiser = torch.optim.SGD(groups, lr=settings.learning_rate)
    prior, random = (
        label_prior(shard.labels, len(bias)),
        generator("batches", settings.seed, round, shard.device),
    )
    for _ in range(settings.local_epochs):
        for batch in torch.from_numpy(random.permutation(len(shard))).split(settings.batch_size):
            logits, labels = FEATURES[shard.rows][batch] @ weight + bias, torch.tensor(shard.labels)[batch]
            loss = torch.nn.functional.cross_entropy(logits, labels)
            if settings.adaptation == "fedhumor":
                adapted = torch.nn.functional.cross_entropy(
                    logits.softmax(dim=1) / torch.tensor(prior) ** beta, labels
                )
                share = settings.plain_share
                loss = share * loss + (1 - share) * adaptation.step_scale(prior, beta) * adapted
            if settings.strategy == "fedprox":
                for local, name in ((weight, "weight"), (bias, "bias")):
                    loss = loss + settings.mu / 2 * (local - start[name]).square().sum()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return {
        "weight": (weight - start["weight"]).detach().numpy(),
        "bias": (bias - start["bias"]).detach().numpy(),
    }


@pytest.mark.parametrize(("adaptation", "plain_share"), [("none", 0.5), ("fedhumor", 0), ("fedhumor", 0.3)])
@pytest.mark.parametrize("strategy", ["fedavg", "fedprox"])
def test_a_batch_of_unequal_devices_trains_as_each_would_alone(adaptation, plain_share, strategy):
    settings = Settings(
        automatic="none",
        adaptation=adaptation,
        plain_share=plain_share,
        strategy=strategy,
        mu=0.5,
        learning_rate=0.1,
        batch_size=8,
        local_epochs=2,
    )
    shards, betas = [shard_of("a", 13), shard_of("b", 1), shard_of("c", 50)], [0.1, 1.0, 0.5]
    for delta, shard, beta in zip(
        train(FEATURES, head_of(), shards, betas, settings, 4, penalty_of(strategy_for(settings))),
        shards,
        betas,
        strict=True,
    ):
        for name, expected in train_with_torch_optim(head_of(), shard, beta, settings, 4).items():
            np.testing.assert_allclose(delta[name], expected, atol=1e-5)


def test_by_default_each_device_steps_by_its_own_size():
    shards = [shard_of("small", 100), shard_of("larger", 400)]
    usual = train(FEATURES, head_of(), shards, [0.1, 0.1], Settings(automatic="none"), 1)
    for delta, shard, rate in zip(usual, shards, (0.02, 0.01), strict=True):
        [expected] = train(
            FEATURES, head_of(), [shard], [0.1], Settings(automatic="none", learning_rate=rate), 1
        )
        assert np.array_equal(delta["weight"], expected["weight"])


def test_fedprox_with_mu_zero_is_fedavg():
    plain, proximal = (
        train(FEATURES, head_of(), [shard_of("a", 90)], [0.1], Settings(automatic="none"), 1, penalty)[0]
        for penalty in (None, penalty_of(strategy_for(Settings(automatic="none", strategy="fedprox", mu=0))))
    )
    assert np.array_equal(plain["weight"], proximal["weight"]) and plain["weight"].any()


@pytest.mark.parametrize(("balancing", "expected"), [("none", 0.9), ("resample", 0.5), ("weights", 0.5)])
def test_balancing_makes_a_rare_label_count_as_much_as_a_common_one(balancing, expected):
    shard = Shard("a", np.zeros(100, int), np.repeat([0, 1], [90, 10]), np.zeros(100, bool))
    settings = Settings(
        automatic="none",
        balancing=balancing,
        adaptation="none",
        batch_size=100,
        learning_rate=1,
        local_epochs=100,
    )
    [delta] = train(torch.zeros(1, WIDTH), Head.blank(["a", "b"], "f", WIDTH), [shard], [0], settings, 1)
    assert softmax(delta["bias"])[0] == pytest.approx(expected, abs=1e-3)


def test_a_warm_started_head_knows_the_public_text_and_its_label_shares():
    public = shard_of("public", 400)
    head = warm_start(FEATURES, Head.blank(["a", "b", "c"], "f", WIDTH), public, Settings(automatic="none"))
    assert (
        head.logits(FEATURES.numpy()).argmax(axis=1) == FEATURES[:, :3].argmax(dim=1).numpy()
    ).mean() > 0.85
    assert Head.parse(head.data).prior == pytest.approx(np.bincount(public.labels) / 400, abs=0.01)
    assert (head.round, head.parent) == (0, None)


def test_held_out_examples_are_not_trained_on():
    shard = shard_of("a", 40, held_out=10)
    flipped = Shard(
        "a", shard.rows, np.where(shard.validation, 2 - shard.labels, shard.labels), shard.validation
    )
    first, second = train(FEATURES, head_of(), [shard, flipped], [0.1, 0.1], Settings(automatic="none"), 1)
    np.testing.assert_allclose(first["weight"], second["weight"], atol=1e-7)


def test_beta_comes_from_the_grid_unless_examples_are_few_or_it_is_set():
    chosen = {
        choose_beta(FEATURES, head_of(6), shard_of("a", size, 6, 60), Settings(automatic="none"))
        for size in range(80, 200, 10)
    }
    assert len(chosen) > 1 and chosen <= set(BETA_GRID)
    assert (
        choose_beta(FEATURES, head_of(), shard_of("a", 200, held_out=20), Settings(automatic="none")) == 0.1
    )
    assert (
        choose_beta(
            FEATURES, head_of(), shard_of("a", 200, held_out=60), Settings(automatic="none", beta=0.7)
        )
        == 0.7
    )


@given(
    st.integers(0, 999),
    st.lists(st.integers(1, 90), min_size=1, max_size=3),
    st.sampled_from([0, 3]),
    st.builds(
        Settings,
        adaptation=st.sampled_from(["none", "fedhumor"]),
        balancing=st.sampled_from(["none", "resample", "weights"]),
        strategy=st.sampled_from(["fedavg", "fedprox"]),
        centring=st.booleans(),
        even_batches=st.booleans(),
        batch_size=st.integers(4, 40),
        local_epochs=st.integers(1, 3),
    ),
)
def test_numpy_trains_the_deltas_that_torch_does(seed, sizes, rank, settings):
    random, blank = np.random.default_rng(seed), Head.blank(["a", "b", "c"], "f", WIDTH, rank)
    head = blank.moved({name: random.normal(size=t.shape) / 4 for name, t in blank.tensors.items()}, 1)
    shards, penalty = [shard_of(f"d{size}", size) for size in sizes], penalty_of(strategy_for(settings))
    centre, table = random.normal(size=WIDTH).astype(np.float32), FEATURES.numpy().copy()
    job = head, shards, random.choice(BETA_GRID, len(sizes)), settings, seed, penalty, (), centre
    for ours, torchs in zip(train(table, *job), train(FEATURES, *job), strict=True):
        assert ours.keys() == torchs.keys() == head.tensors.keys() and torchs["weight"].any()
        for name, expected in torchs.items():
            np.testing.assert_allclose(ours[name], expected, rtol=1e-4, atol=1e-5, strict=True)
    assert np.array_equal(table, FEATURES)


def test_numpy_chooses_the_beta_that_torch_does():
    shards = [shard_of("a", size, 6, 60) for size in range(80, 200, 10)]
    ours, torchs = (
        [choose_beta(table, head_of(6), shard, Settings(automatic="none")) for shard in shards]
        for table in (FEATURES.numpy(), FEATURES)
    )
    assert ours == torchs and len(set(ours)) > 1


@pytest.mark.filterwarnings("error")
def test_on_numpy_a_run_that_diverges_shows_in_its_delta_and_warns_of_nothing():
    job = head_of(), [shard_of("a", 200)], [0.1], Settings(automatic="none", learning_rate=1), 1
    [delta] = train(FEATURES.numpy() * 1e30, *job)
    assert not np.isfinite(delta["weight"]).all()
