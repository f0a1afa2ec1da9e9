"""Dealing examples to devices: real users, FedHumor's thresholds, IID, label shards and Dirichlet."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from ..models.shard import Shard
from ..protocol.errors import EdgewitError
from ..protocol.seeds import generator
from ..texts.datasets.humor import HUMOR_LABELS, implicit_label
from .data import Data, Pool, with_one_label, with_tags

Partition = Literal["users", "alpha", "iid", "shards", "dirichlet"]

GROUPS = {"group1": (0.3, 0.9, 1.8), "group2": tuple(tenths / 10 for tenths in range(2, 20))}
"""FedHumor's two groups of users, by their alphas."""

_DEFAULT_DEVICES = 100
_LEAST_DEFAULT_EXAMPLES = 20
_NEWCOMER_RATINGS, _NEWCOMER_SCORED_FROM = 60, 40


class Layout(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How data is dealt. What is left as None follows from the data.

    `examples` is the most that a device gets. `public_share` of the training texts are set aside, and
    either warm-start the head (the modified CausalFedGSD) or, with `hand_out`, are dealt to the devices
    as well, that share of them to each (the original). `given` is how many labels a newcomer brings.
    """

    partition: Partition | None = None
    devices: Annotated[int, Meta(ge=1, le=10**6)] | None = None
    examples: Annotated[int, Meta(ge=1)] | None = None
    alphas: Annotated[tuple[Annotated[float, Meta(ge=0, le=3)], ...], Meta(min_length=1)] | None = None
    concentration: Annotated[float, Meta(gt=0, le=1e6)] = 0.5
    public_share: Annotated[float, Meta(ge=0, le=0.9)] = 0.0
    hand_out: Annotated[float, Meta(ge=0, le=1)] = 0.0
    given: Annotated[int, Meta(ge=0, le=_NEWCOMER_SCORED_FROM)] = 20


class Trial(NamedTuple):
    """A person to score: the examples that they hold, and those that they are scored on."""

    own: Shard
    scored: Shard


@dataclass(frozen=True, eq=False)
class Population:
    """`pooled` is the whole scored split, where its labels do not depend on who is asked."""

    devices: list[Shard]
    trials: list[Trial]
    pooled: Shard | None = None
    public: Shard | None = None


def deal(data: Data, layout: Layout, seed: int = 0, *, multi_label: bool = False) -> Population:
    """With `multi_label`, the partitions that go by label take each combination of tags for one."""
    data, layout = (with_tags if multi_label else with_one_label)(data), _checked(layout)
    random = generator("partition", seed)
    partition = layout.partition or ("users" if data.users else "alpha" if data.grades else "iid")
    if partition == "users" and not data.users:
        raise EdgewitError(f"{data.name} has no user column, so it cannot be split by users.")
    if (partition == "alpha" or layout.alphas) and not data.grades:
        raise EdgewitError(f"{data.name} has no grades, so alphas do not apply. Choose another partition.")
    train, scored, public = data.train, data.scored, None
    if layout.public_share:
        is_public = (random.random(len(data.texts)) < layout.public_share)[train.rows]
        train, public = train[~is_public], train[is_public]
    if data.grades:  # public text, and the partitions by label, take one typical user's labels
        alpha = float(np.median(layout.alphas or 1.0))
        public = public and _for_alpha(data, public, alpha)
        if partition != "alpha":
            train, scored = _for_alpha(data, train, alpha), _for_alpha(data, scored, alpha)

    if partition == "alpha":
        names, pools, tests = _by_alpha(data, train, layout, random)
    elif partition == "users":
        names, pools, tests = _by_user(data, train, layout)
    else:
        pools, tests = [pool for pool in _by_chance(train, partition, layout, random) if len(pool)], []
        names = [f"device-{number:0{len(str(len(pools)))}}" for number in range(len(pools))]
    if layout.examples:
        pools = [pool[np.sort(random.permutation(len(pool))[: layout.examples])] for pool in pools]
    if partition not in ("alpha", "users"):
        tests = _like_their_own(scored, pools, random)
    if public and layout.hand_out:
        size = max(1, round(len(public) * layout.hand_out))
        pools = [_joined(public[random.choice(len(public), size, replace=False)], pool) for pool in pools]
        public = None

    devices = [_stored(data, name, pool) for name, pool in zip(names, pools, strict=True)]
    if not any(map(len, devices)):
        raise EdgewitError("No device is left with an example to train on. Use more devices or more data.")
    if data.newcomers and partition == "users":
        trials = _newcomers(data, layout.given, seed)
    else:
        trials = [
            Trial(own, _shard(data, own.device, test)) for own, test in zip(devices, tests, strict=True)
        ]
    return Population(
        [device for device in devices if len(device)],
        [trial for trial in trials if len(trial.scored)],
        None if partition == "alpha" or not len(scored) else _shard(data, "pooled", scored),
        _shard(data, "public", public) if public else None,
    )


def _checked(layout: Layout) -> Layout:
    try:
        layout = msgspec.convert(msgspec.structs.asdict(layout), Layout)
    except msgspec.ValidationError as error:
        raise EdgewitError(f"That layout cannot be used: {error}.") from None
    if layout.hand_out and not layout.public_share:
        raise EdgewitError("There is nothing to hand out without a public share. Set that too.")
    return layout


_Dealt = tuple[list[str], list[Pool], list[Pool]]


def _by_alpha(data: Data, train: Pool, layout: Layout, random: np.random.Generator) -> _Dealt:
    """Everyone reads every text, or with `examples`, texts of their own for as long as those last."""
    alphas = layout.alphas or GROUPS["group1"]
    count, order = layout.devices or len(alphas), random.permutation(len(train))
    names, pools, tests = [], [], []
    scored = {alpha: _for_alpha(data, data.scored, alpha) for alpha in alphas}
    repeats = count > len({f"{alpha:g}" for alpha in alphas[:count]})
    for number in range(count):
        alpha, share = alphas[number % len(alphas)], train
        if layout.examples and layout.examples < len(train):
            share = train[order.take(np.arange(layout.examples) + number * layout.examples, mode="wrap")]
        names.append(f"alpha-{alpha:g}" + (f"-{number}" if repeats else ""))
        pools.append(_for_alpha(data, share, alpha))
        tests.append(scored[alpha])
    return names, pools, tests


def _for_alpha(data: Data, pool: Pool, alpha: float) -> Pool:
    by_grade = np.array([HUMOR_LABELS.index(implicit_label(grade, alpha)) for grade in data.grades])
    return Pool(pool.rows, by_grade[pool.labels], pool.users)


def _by_user(data: Data, train: Pool, layout: Layout) -> _Dealt:
    trained, scored = _group(train), _group(data.scored)
    users = sorted(trained if data.newcomers else trained | scored)[: layout.devices]
    nothing = train[:0]
    return (
        [data.users[user] for user in users],
        [trained.get(user, nothing) for user in users],
        [scored.get(user, nothing) for user in users],
    )


def _group(pool: Pool) -> dict[int, Pool]:
    ordered = pool[np.argsort(pool.users, kind="stable")]
    users, starts = np.unique(ordered.users, return_index=True)
    bounds = [*starts.tolist(), len(pool)]
    return {user: ordered[bounds[i] : bounds[i + 1]] for i, user in enumerate(users.tolist())}


def _by_chance(train: Pool, partition: Partition, layout: Layout, random: np.random.Generator) -> list[Pool]:
    count = layout.devices or max(2, min(_DEFAULT_DEVICES, len(train) // _LEAST_DEFAULT_EXAMPLES))
    if count > len(train):
        raise EdgewitError(
            f"{len(train):,} training examples cannot fill {count:,} devices. Use fewer devices."
        )
    order = random.permutation(len(train))
    if partition == "iid":
        return [train[part] for part in np.array_split(order, count)]
    if partition == "shards":  # McMahan et al. 2017: sort by label, cut, and give each device two cuts
        cuts = np.array_split(order[np.argsort(train.labels[order], kind="stable")], 2 * count)
        return [
            train[np.concatenate([cuts[a], cuts[b]])] for a, b in random.permutation(2 * count).reshape(-1, 2)
        ]
    shares = random.dirichlet(np.full(count, layout.concentration), train.labels.max() + 1)  # Hsu et al. 2019
    return _by_shares(train, shares, random)


def _by_shares(pool: Pool, shares: np.ndarray, random: np.random.Generator) -> list[Pool]:
    """Give each example to one device, with the odds in `shares` [labels, devices]."""
    owners = np.zeros(len(pool), np.int32)
    for label, odds in enumerate(shares):
        which = pool.labels == label
        owners[which] = random.choice(len(odds), which.sum(), p=odds / odds.sum() if odds.any() else None)
    dealt = _group(Pool(pool.rows, pool.labels, owners))
    return [dealt.get(device, pool[:0]) for device in range(shares.shape[1])]


def _like_their_own(scored: Pool, pools: Sequence[Pool], random: np.random.Generator) -> list[Pool]:
    """Share out the scored split so that each device meets labels as often as it does in training."""
    count = 1 + max(int(pool.labels.max(initial=0)) for pool in (scored, *pools))
    held = np.array([np.bincount(pool.labels, minlength=count) for pool in pools], float)
    return _by_shares(scored, held.T, random)


def _newcomers(data: Data, given: int, seed: int) -> list[Trial]:
    """Each person with 60 ratings or more brings the first of them, and is scored on those after the 40th."""
    trials = []
    for user, pool in _group(data.scored).items():
        if len(pool) >= _NEWCOMER_RATINGS:
            name = data.users[user]
            shuffled = _shard(data, name, pool[generator("newcomer", seed, 0, name).permutation(len(pool))])
            trials.append(Trial(shuffled[:given], shuffled[_NEWCOMER_SCORED_FROM:]))
    return trials


def _joined(first: Pool, second: Pool) -> Pool:
    return Pool(
        *(np.concatenate(pair) for pair in zip(vars(first).values(), vars(second).values(), strict=True))
    )


def _stored(data: Data, name: str, pool: Pool) -> Shard:
    """What a real device would hold after adding these: each pair of text and label once."""
    _, firsts = np.unique(
        pool.rows.astype(np.int64) * (pool.labels.max(initial=0) + 1) + pool.labels, return_index=True
    )
    return _shard(data, name, pool if len(firsts) == len(pool) else pool[np.sort(firsts)])


def _shard(data: Data, name: str, pool: Pool) -> Shard:
    return Shard(
        name, pool.rows, pool.labels if data.tags is None else data.tags[pool.labels], data.sides[pool.rows]
    )
