"""The run in Prometheus's text format. No label holds anything that a device chose."""

from collections.abc import Iterator
from itertools import product
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ...federation.history import Spread
from ...protocol.messages import DeviceState
from ...sensors.nvml import watts_by_card
from ..store import Store
from .status import RunPhase, RunStatus, WakeCause, run_status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_STATES = (*get_args(DeviceState), "training", "unable", "away", "revoked", "left", "simulated")
_BY_LABEL = {
    "precision": "The served head's precision, 0 to 100.",
    "recall": "The served head's recall, 0 to 100.",
    "f1": "The served head's F1, 0 to 100.",
    "count": "The held-out texts with the label that it was scored on.",
    "taught": "1 if it has trained on texts with the label.",
}


def exposition(store: Store) -> bytes:
    return generate_latest(_RunCollector(store))


class _RunCollector(Collector):
    def __init__(self, store: Store) -> None:
        self.store = store

    def collect(self) -> Iterator[Metric]:
        store, status = self.store, run_status(self.store)
        yield GaugeMetricFamily("edgewit_round", "The last round that closed.", status.round)
        yield GaugeMetricFamily("edgewit_last_round", "The last round planned, or 0.", status.last_round)
        phases = {phase: phase == status.phase for phase in get_args(RunPhase)}
        yield _gauges("edgewit_phase", "1 for the run's phase.", "phase", phases)
        causes = {cause: cause in status.wakes_on for cause in get_args(WakeCause)}
        yield _gauges("edgewit_wakes_on", "1 for each thing that would wake a resting run.", "cause", causes)
        states = {state: status.device_counts.get(state, 0) for state in _STATES}
        yield _gauges("edgewit_devices", "Devices in each state.", "state", states)
        tasks = CounterMetricFamily(
            "edgewit_tasks", "Updates accepted and refused, and deadlines missed.", labels=["outcome"]
        )
        for outcome, total in store.roster.outcomes()._asdict().items():
            tasks.add_metric([outcome], total)
        yield tasks
        for last in store.rounds(status.round):
            yield GaugeMetricFamily(
                "edgewit_round_duration_seconds", "How long the last round took.", last.took_s
            )
            yield GaugeMetricFamily(
                "edgewit_round_closed_timestamp_seconds", "When the last round closed.", last.closed_at
            )
        if status.privacy:
            epsilons = {"spent": status.privacy.epsilon, "budget": status.privacy.budget}
            yield _gauges("edgewit_privacy_epsilon", "Differential privacy's epsilon.", "part", epsilons)
        if watts := {str(card): power for card, power in watts_by_card().items()}:
            yield _gauges(
                "edgewit_gpu_power_watts", "The power of each whole GPU on this host, by NVML.", "gpu", watts
            )
        yield from _of_served_head(status)
        recent = store.rounds(status.round - status.settings.evaluate_every)
        latest = next((each for each in reversed(recent) if each.validation), None)
        if latest and (checked := latest.validation):
            yield GaugeMetricFamily(
                "edgewit_validation_round", "The round that was validated last.", latest.number
            )
            losses = _medians(shared=checked.loss, personal=checked.personal_loss)
            yield _gauges(
                "edgewit_validation_loss",
                f"The latest {checked.statistic} loss over devices.",
                "model",
                losses,
            )
            f1s = _medians(shared=checked.f1, personal=checked.personal_f1)
            yield _gauges(
                "edgewit_validation_f1", f"The latest {checked.statistic} macro F1, 0 to 100.", "model", f1s
            )


def _of_served_head(status: RunStatus) -> Iterator[Metric]:
    """A score that is not known is left out."""
    yield GaugeMetricFamily("edgewit_served_round", "The round of the served head.", status.served.round)
    if scores := status.served.scores:
        bounds = dict(zip(("estimate", "low", "high"), (scores.macro_f1, *scores.interval), strict=True))
        yield _gauges("edgewit_served_f1", "Its macro F1 and 90% interval, 0 to 100.", "bound", bounds)
        yield GaugeMetricFamily(
            "edgewit_served_examples", "The held-out texts that it was scored on.", scores.examples
        )
    for name, about in _BY_LABEL.items():
        values = {label: getattr(each, name) for label, each in status.by_label.items()}
        known = {label: value for label, value in values.items() if value is not None}
        yield _gauges(f"edgewit_label_{name}", about, "label", known)
    intervals = GaugeMetricFamily(
        "edgewit_label_interval",
        "The ends of those scores' 90% intervals.",
        labels=["label", "score", "bound"],
    )
    for (label, each), score in product(status.by_label.items(), ("precision", "recall", "f1")):
        for bound, end in zip(("low", "high"), getattr(each, f"{score}_interval"), strict=True):
            intervals.add_metric([label, score, bound], end)
    yield intervals


def _medians(**spreads: Spread | None) -> dict[str, float]:
    return {model: spread.median for model, spread in spreads.items() if spread}


def _gauges(name: str, about: str, label: str, values: dict) -> Metric:
    family = GaugeMetricFamily(name, about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], float(value))
    return family
