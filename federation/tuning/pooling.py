"""From each device's label means to the fleet's, and from those to a first head."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from ...models.blocks import block_scales
from ...models.head import Head
from ...models.survey import LabelMeans
from .state import Findings

POWERS = (0.05, 20.0)  # features are standardised, so no honest device's is outside

_FEW = 32
"""A device with fewer examples sets no limit on what larger ones count for."""

_START_SCALE = 24.0
"""Features are correlated, so naive Bayes is far too sure of itself. A mild start also trains better."""

_TAG_LEAD = 6.5
"""At its own mean, a tag's first logit is up to this far above its bias."""


@dataclass(frozen=True, eq=False)
class SurveyAnswer:
    """One device's checked answer to a survey."""

    device: str
    examples: int
    means: LabelMeans


def pool(answers: Sequence[SurveyAnswer]) -> tuple[LabelMeans, Findings]:
    """The answers' order does not matter, and no one of them can count for much more than the next."""
    answers = sorted(answers, key=lambda answer: answer.device)
    sizes = np.array([answer.examples for answer in answers], float)
    counts = sizes[:, None] * [answer.means.shares for answer in answers]  # [devices, labels]
    larger = np.sort(sizes[sizes >= _FEW] if sizes.max() >= _FEW else sizes)
    credited = np.minimum(sizes, larger[-2:][0] * (2 if len(larger) > 2 else 1))
    weights = counts * (credited / sizes)[:, None]
    powers = np.sort([answer.means.powers for answer in answers], axis=0)[(len(answers) - 1) // 2].clip(
        *POWERS
    )
    power = float(powers.mean())

    means = np.zeros(answers[0].means.means.shape)
    errors = np.zeros(len(means))  # each mean's variance, as a multiple of one example's
    for label in np.flatnonzero(weights.sum(axis=0)):
        holders = np.flatnonzero(weights[:, label])
        reported = np.array([answers[device].means.means[label] for device in holders], np.float64)
        held, lengths = np.maximum(counts[holders, label], 1), _rms(reported)
        # No mean is much longer than a text's features, or than the others' by more than chance explains.
        usual = max(statistics.median_low(lengths), np.sqrt(power) / 4)
        longest = np.minimum(np.sqrt(2 * (usual**2 + power / held)), 2 * np.sqrt(power))
        reported /= np.maximum(lengths / longest, 1)[:, None]
        trusted = weights[holders, label] * _trust(reported, held)
        trusted /= trusted.sum()
        means[label], errors[label] = trusted @ reported, trusted**2 @ (1 / held)

    pooled = LabelMeans(
        means.astype(np.float32), _as_sent(weights.sum(axis=0) / weights.sum()), powers, round(weights.sum())
    )
    spreads = [answer.examples * _rms(answer.means.centre - pooled.centre) ** 2 for answer in answers]
    concentrations = (weights / np.maximum(weights.sum(axis=0), 1e-9)).sum(axis=1)
    findings = _findings(pooled, errors, float(weights.sum()), len(answers))
    return pooled, structs.replace(
        findings,
        distinct=_distinct_share(float(np.median(spreads)), len(answers), pooled),
        concentration=float(concentrations.max() / np.median(concentrations)),
    )


def pool_sums(
    sums: Mapping[str, np.ndarray], devices: int, earlier: tuple[LabelMeans, Findings] | None
) -> tuple[LabelMeans, Findings]:
    """From a secure survey's sums. Each example is in one survey only, so they add to the `earlier` ones."""
    counts = np.where(sums["examples"] > 1e-4, sums["examples"], 0)
    features, power = sums["features"].reshape(len(counts), -1), sums["power"]
    latest = _from_sums(features, counts, power)
    spread = (sums["centre_power"][0] - counts.sum() * _rms(latest.centre) ** 2) / devices
    distinct, surveyed = _distinct_share(float(spread), devices, latest), devices
    if earlier:
        means, known = earlier
        had = means.shares * known.examples
        distinct = distinct if counts.sum() > known.examples else known.distinct
        features, counts, power = (
            features + had[:, None] * means.means,
            counts + had,
            power + had.sum() * means.powers,
        )
        surveyed = round(known.examples / known.examples_each + max(sums["newcomers"][0], 0))
    pooled = _from_sums(features, counts, power)
    findings = _findings(pooled, 1 / np.maximum(counts, 1), round(counts.sum()), surveyed)
    return pooled, structs.replace(findings, distinct=distinct)


def _from_sums(features: np.ndarray, counts: np.ndarray, power: np.ndarray) -> LabelMeans:
    powers = np.clip(power / counts.sum(), *POWERS).astype(np.float32).astype(np.float64)
    means = features / np.where(counts, counts, np.inf)[:, None]
    means /= np.maximum(_rms(means) / (2 * np.sqrt(powers.mean())), 1)[:, None]
    return LabelMeans(means.astype(np.float32), _as_sent(counts / counts.sum()), powers, round(counts.sum()))


def _rms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(vectors**2, axis=-1))


def _trust(means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """1 for a mean that lies among the others', and less and less for one beyond what chance explains."""
    if len(means) < 3:
        return np.ones(len(means))
    distances = _rms(means - np.median(means, axis=0))
    by_chance = np.median(distances * np.sqrt(counts)) / np.sqrt(counts)
    usual = 2 * np.maximum(by_chance, max(np.median(distances), 1e-6))
    return (usual / np.maximum(distances, usual)) ** 2


def _findings(pooled: LabelMeans, errors: np.ndarray, examples: float, devices: int) -> Findings:
    by_block = [block.signal_and_noise(errors) for block in pooled.blocks()]
    scales = block_scales(pooled, [signal / noise for signal, noise in by_block])
    signal, noise = pooled.scaled(scales).signal_and_noise(errors)
    return Findings(
        label_means=pooled.sha256,
        examples_each=examples / devices,
        distinct=1.0,
        width=pooled.means.shape[1],
        signal=signal,
        noise=noise,
        offset=float(np.mean(pooled.centre**2)),
        examples=examples,
        scales=scales,
        **_balance(pooled.shares),
    )


def _balance(shares: np.ndarray) -> dict[str, float]:
    return {
        "imbalance": float(shares.max() / shares[shares > 0].min()),
        "weight": float(shares @ (1 / (len(shares) * tempered(shares)))),
    }


def merged(
    earlier: LabelMeans, known: Findings, latest: LabelMeans, found: Findings
) -> tuple[LabelMeans, Findings]:
    """For a survey that some devices missed: each label as told by the survey that saw more of it."""
    had, has = earlier.shares * known.examples, latest.shares * found.examples
    counts, means = np.maximum(had, has), np.where((has >= had)[:, None], latest.means, earlier.means)
    pooled = LabelMeans(means, _as_sent(counts / counts.sum()), latest.powers, round(counts.sum()))
    fuller = max(found, known, key=lambda findings: findings.examples)
    fuller = structs.replace(fuller, label_means=pooled.sha256, examples=float(counts.sum()))
    return pooled, structs.replace(
        fuller, concentration=max(known.concentration, found.concentration), **_balance(pooled.shares)
    )


def _as_sent(shares: np.ndarray) -> np.ndarray:
    return shares.astype(np.float32).astype(np.float64)


def _distinct_share(spread: float, devices: int, pooled: LabelMeans) -> float:
    """Devices that label the same texts have centres that lie closer together than chance would put them.

    `spread` is a usual device's examples times the mean square of its centre's distance from the fleet's.
    """
    if devices < 2:
        return 1.0
    return float(np.clip(spread / (pooled.steady_variance * (1 - 1 / devices)), 1 / devices, 1))


def tempered(shares: np.ndarray) -> np.ndarray:
    """Halfway, on a log scale, from the labels' shares to even ones.

    Weighing labels by its inverse gets rare ones predicted, with far fewer false alarms than full balance.
    A label that no device has yet counts as a common one, since it may well turn out to be.
    """
    roots = np.sqrt(np.where(shares > 0, np.maximum(shares, 1e-6), shares.max()))
    return roots / roots.sum()


def start_scale(head: Head, between: float) -> float:
    """For the head that picks the nearest mean, where this share of the variance is `between` labels."""
    return float(np.clip(_TAG_LEAD / max(between, 1e-9), _START_SCALE, _START_SCALE * head.objective.reach))


def nearest_mean_head(blank: Head, pooled: LabelMeans, findings: Findings, balanced: bool) -> Head:
    """The head that picks the nearest label mean, with a lean towards common labels."""
    seen = pooled.shares > 0
    centred = (pooled.means - pooled.centre) * blank.feature_scales * seen[:, None]
    measured = float(pooled.shares @ _rms(centred) ** 2)
    centred = centred * min(findings.signal / max(measured, 1e-9), 1)
    variance = findings.signal + findings.noise
    weight = centred.T * start_scale(blank, findings.signal / variance) / (findings.width * variance)
    shares = np.where(seen, pooled.shares, pooled.shares[seen].min())
    bias = np.log(shares) / (2 if balanced else 1) - (centred * weight.T).sum(axis=1) / 2
    bias[~seen] = bias[seen].min()
    weight *= blank.feature_scales[:, None]
    bias -= pooled.centre @ weight
    tensors = {"weight": weight, "bias": bias - blank.objective.level(bias)}
    tensors = {name: value[..., : len(blank.labels)].astype(np.float32) for name, value in tensors.items()}
    return replace(blank, tensors={**blank.tensors, **tensors}, from_names=False)
