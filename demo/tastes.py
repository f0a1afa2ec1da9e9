"""The demo: a coordinator and three real agents whose owners laugh at different things."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ..coordinator.folder import create_run, first_head
from ..coordinator.join_link import join_link
from ..coordinator.store import Store
from ..device_app import Device, Prediction
from ..device_app.limits import Limits
from ..device_app.store import Store as DeviceStore
from ..export.cached import bundle_named
from ..models.bundle import Bundle
from ..models.metrics import score
from ..protocol.errors import EdgewitError
from ..protocol.seeds import generator
from ..protocol.settings import make_settings
from ..texts.datasets.downloads import is_present
from ..texts.datasets.humor import HUMOR_LABELS, Graded, implicit_label, load_humicroedit
from ..texts.datasets.sample import load_sample
from .adaptation import Adapted, adaptation_of
from .correction import CorrectedMistake, correct
from .crowd import TopTexts, show_orders
from .links import Relay
from .processes import Child, Processes
from .profiles import PROFILES

TASTES = {"easily-amused": 0.3, "middling": 0.9, "hard-to-please": 1.8}
"""Each device's name, and the least grade that its owner finds funny: FedHumor's Group 1."""

_TEXTS_A_DEVICE = 2000
_TEST_TEXTS = 800
_DISAGREEMENTS = 4

Say = Callable[[str], None]


class DeviceScore(msgspec.Struct, frozen=True):
    """One device's macro F1 on texts that no device holds."""

    name: str
    alpha: float
    examples: int
    f1_before: float
    f1_after: float
    emulated: str | None
    adaptation: Adapted


class Disagreement(msgspec.Struct, frozen=True):
    text: str
    labels: dict[str, str]


class DemoResult(msgspec.Struct, frozen=True):
    data: str
    rounds: int
    devices: list[DeviceScore]
    disagreements: list[Disagreement]
    orders: list[TopTexts]
    dashboard: str
    correction: CorrectedMistake
    link: str


class _Texts(NamedTuple):
    source: str
    shares: list[list[Graded]]
    test: list[Graded]


@contextmanager
def run_demo(
    bundle_path: Path | None, say: Say, with_profiles: bool = False, host: str = "127.0.0.1"
) -> Iterator[DemoResult]:
    """Train, and yield the result while the fleet is still up. Nothing but the bundle outlives the block."""
    texts = _choose_texts(say)
    bundle = Bundle.open(bundle_path) if bundle_path else bundle_named("humor-small", say)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="edgewit-demo-")))
        processes = stack.enter_context(Processes(folder))
        settings = make_settings({"min_devices": len(TASTES)})
        keys = create_run(folder / "run", bundle, first_head(bundle, HUMOR_LABELS), settings)
        _, url = processes.coordinator(folder / "run", 0, "--host", host, "--allow-http")
        dashboard = f"{url}/#token={keys.operator_token}"
        say(f"The coordinator is up. Watch it at {dashboard}")
        profiles = dict(zip(TASTES, PROFILES, strict=True)) if with_profiles else {}
        relays = {name: stack.enter_context(Relay(url)) for name in profiles}
        devices = []
        for (name, alpha), share in zip(TASTES.items(), texts.shares, strict=True):
            address = relays[name].url if name in relays else url
            device = stack.enter_context(
                Device.join(address, keys.token, home=folder / name, name=name, allow_http=True)
            )
            added = device.add((item.text, implicit_label(item.grade, alpha)) for item in share).added
            say(f"{name} joined, with {added:,} private examples.")
            devices.append(device)
        before = _predictions(devices, texts.test)
        for name, profile in profiles.items():  # only now, so that nobody waits for the bundle's download
            relays[name].conditions = profile.link
            say(f"{name} is {profile.describe()}.")
        for name in TASTES:
            _lift_limits(folder / name, profiles[name].threads if profiles else 1)
        agents = [
            processes.agent(folder / name, environment=profiles[name].environment if profiles else None)
            for name in TASTES
        ]
        rounds = _follow(folder / "run", devices, [processes.children[0], *agents], say)
        after = _predictions(devices, texts.test)
        outcomes = [
            DeviceScore(
                name,
                alpha,
                device.status().examples,
                _macro_f1(first, texts.test, alpha),
                _macro_f1(predictions, texts.test, alpha),
                profiles[name].name if profiles else None,
                adaptation_of(folder / name),
            )
            for (name, alpha), device, first, predictions in zip(
                TASTES.items(), devices, before, after, strict=True
            )
        ]
        correction = correct(
            devices[1], after[1], [implicit_label(item.grade, TASTES["middling"]) for item in texts.test]
        )
        orders = show_orders(bundle, folder, say)
        yield DemoResult(
            texts.source,
            rounds,
            outcomes,
            _disagreements(after),
            orders,
            dashboard,
            correction,
            join_link(url, keys.token),
        )


def _choose_texts(say: Say) -> _Texts:
    if is_present("humicroedit"):
        say("Using Humicroedit's edited headlines, with FedHumor's implicit labels.")
        train = load_humicroedit("train")
        shares = [train[place :: len(TASTES)][:_TEXTS_A_DEVICE] for place in range(len(TASTES))]
        return _Texts("humicroedit", shares, load_humicroedit("test")[:_TEST_TEXTS])
    sample = load_sample()
    say(
        f"Using the bundled sample: {len(sample)} model-written, model-labelled texts. "
        "For real people's grades, run `edgewit data fetch humicroedit` first."
    )
    shuffled = [
        Graded(sample[i].text, sample[i].grade) for i in generator("demo", 0).permutation(len(sample))
    ]
    cut = len(shuffled) // 4
    return _Texts(
        "sample", [shuffled[cut + place :: len(TASTES)] for place in range(len(TASTES))], shuffled[:cut]
    )


def _lift_limits(home: Path, threads: int) -> None:
    """Someone is watching, so a low battery or a warm laptop should not make the agents sit out."""
    with DeviceStore(home) as store:
        store.save(
            Limits(min_battery_percent=None, max_temperature_c=None, when_throttled=True, threads=threads)
        )


def _follow(folder: Path, devices: Sequence[Device], children: Sequence[Child], say: Say) -> int:
    """Tell of each round, until the run is done and every device has its head."""
    say("The agents are encoding their texts.")
    told = 0
    with Store(folder) as store:
        while True:
            run = store.run()
            for round in store.rounds(told + 1):
                if checked := round.validation:
                    told = round.number
                    own = checked.personal_loss
                    personal = f", and {own.median:.3f} with each personal part" if own else ""
                    say(
                        f"Round {told:>2}: validation loss {checked.loss.median:.3f} "
                        f"for the shared head{personal}"
                    )
            if run.reports_done and all(device.status().head_sha256 == run.served for device in devices):
                served = store.head(run.served).round
                say(f"The devices keep round {served}'s head.")
                return run.round
            for child in children:
                if child.poll() is not None:
                    raise child.failure()
            for state in (device.status() for device in devices):
                if state.state == "sitting_out" and "cannot train" in state.reason:
                    raise EdgewitError(f"{state.name}: {state.reason}")
            time.sleep(0.2)


def _predictions(devices: Sequence[Device], test: Sequence[Graded]) -> list[list[Prediction]]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda device: [device.predict(item.text) for item in test], devices))


def _macro_f1(predictions: Sequence[Prediction], test: Sequence[Graded], alpha: float) -> float:
    scores = np.array([list(prediction.scores.values()) for prediction in predictions])
    truth = np.array([HUMOR_LABELS.index(implicit_label(item.grade, alpha)) for item in test])
    return round(score(scores, truth).macro_f1, 1)


def _disagreements(predictions: Sequence[Sequence[Prediction]]) -> list[Disagreement]:
    """A few texts on which the devices differ, spread over the ways in which they do."""
    by_pattern: dict[tuple[str, ...], list[str]] = {}
    for verdicts in zip(*predictions, strict=True):
        pattern = tuple(verdict.label for verdict in verdicts)
        if len(set(pattern)) > 1:
            by_pattern.setdefault(pattern, []).append(verdicts[0].text)
    each = max(1, _DISAGREEMENTS // max(1, len(by_pattern)))
    return [
        Disagreement(text, dict(zip(TASTES, pattern, strict=True)))
        for pattern, texts in by_pattern.items()
        for text in texts[:each]
    ]
