"""A bundle with no layers against a larger one, BERT-base and model2vec, on one thread and Banking77.

Usage: python -m benchmarks.device.tiny TINY SMALL [MODEL2VEC_FOLDER]...

It exits with 1 if a check fails. Devices are timed with the head and label means of a real run, both new and
holding examples. model2vec is not a dependency: install it in an environment of its own, beside Edgewit.
"""

import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.preprocessing import StandardScaler

from edgewit.device_app import Device
from edgewit.device_app.bench.probe import EXAMPLES
from edgewit.device_app.bench.running import make_scratch_home
from edgewit.device_app.label_means import save_fleet_means
from edgewit.device_app.model import Model
from edgewit.device_app.store import Store
from edgewit.models.bundle import Bundle
from edgewit.models.encoder import Encoder
from edgewit.models.head import Head
from edgewit.models.survey import LabelMeans
from edgewit.simulation import load_dataset, simulate
from edgewit.simulation.data import Data
from edgewit.simulation.fleet import RoundResult

from .latency import Call, bert_base, race

_DECAYS = (0.0005, 0.002, 0.008, 0.03)
_TURN = 50

Result = tuple[bool, str]


def cpu_race(texts: Sequence[str], *calls: Call) -> list[float]:
    """On a busy machine a long call is interrupted and a short one is not, which would flatter the short."""
    return race(texts, *calls, turn=_TURN, clock=time.thread_time)


def install_run(home: Path, bundle: Bundle, data: Data) -> None:
    """Give a scratch device what one gets from a run on `data`."""
    make_scratch_home(home, bundle, data.labels)
    rounds: list[RoundResult] = []
    simulate(data, bundle, on_round=rounds.append)
    head = rounds[-1].state.head
    features = Encoder(bundle).encode([data.texts[row] for row in data.train.rows])
    with Store(home) as store:
        model = Model(store)
        save_fleet_means(store, LabelMeans.of([features], data.train.labels, head), head)
        model.install(model.current().bundle, head)


def device_results(tiny: Bundle, small: Bundle, data: Data, texts: Sequence[str]) -> list[Result]:
    places = np.random.default_rng(0).permutation(len(data.train))[:EXAMPLES]
    own = [(data.texts[data.train.rows[at]], data.labels[data.train.labels[at]]) for at in places]
    bert, results = bert_base(small, texts), []
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        for name, bundle in (("tiny", tiny), ("small", small)):
            install_run(Path(scratch, name), bundle, data)
        ours, larger = (stack.enter_context(Device.open(Path(scratch, name))) for name in ("tiny", "small"))
        for examples in ([], own):
            if examples:
                ours.add(examples)
                larger.add(examples)
            what = f"Device.predict with {len(examples)} examples"
            times = cpu_race(texts, ours.predict, larger.predict)
            results.append(quicker(f"{what}, against SMALL's", *times, least=15))
            times = cpu_race(texts[:300], ours.predict, bert)
            results.append(quicker(f"{what}, against BERT-base", *times, least=500))
    return results


def quicker(what: str, ours_ms: float, theirs_ms: float, least: float) -> Result:
    ratio = theirs_ms / ours_ms
    line = f"{what}: {ratio:.2f}x ({1e3 * ours_ms:.1f} against {1e3 * theirs_ms:.1f} us); at least {least}x"
    return ratio >= least, line


def classifier(encode: Call, data: Data) -> tuple[Call, float]:
    """A logistic regression from text to label, and its macro F1. Part of the training split tunes it."""
    table = np.array([encode(text) for text in data.texts], np.float32)
    scaler = StandardScaler().fit(table[data.train.rows])
    train, labels = np.asarray(scaler.transform(table[data.train.rows])), data.train.labels
    held = np.arange(len(labels)) % 5 == 0

    def fit(decay: float, rows: np.ndarray) -> LogisticRegression:
        return LogisticRegression(C=1 / (decay * rows.sum()), max_iter=300).fit(train[rows], labels[rows])

    decay = max(_DECAYS, key=lambda decay: fit(decay, ~held).score(train[held], labels[held]))
    fitted = fit(decay, np.ones_like(held))
    weight = fitted.coef_.T / np.asarray(scaler.scale_)[:, None]
    tensors = {"weight": weight, "bias": fitted.intercept_ - scaler.mean_ @ weight}
    head = Head(data.labels, "", {name: np.ascontiguousarray(t, np.float32) for name, t in tensors.items()})
    found = head.logits(table[data.scored.rows]).argmax(axis=1)
    macro_f1 = 100 * float(f1_score(data.scored.labels, found, average="macro"))
    return lambda text: head.logits(np.asarray(encode(text))).argmax(), macro_f1


def model2vec_results(tiny: Bundle, folders: Sequence[str], data: Data, texts: Sequence[str]) -> list[Result]:
    """It has no store or personal part, so both sides are an encoder and the same kind of head."""
    from model2vec import StaticModel  # pyright: ignore[reportMissingImports]

    encode, results = Encoder(tiny).encode_one, []
    ours, our_f1 = classifier(encode, data)
    for folder in folders:
        model = StaticModel.from_pretrained(folder)
        theirs, their_f1 = classifier(model.encode, data)
        name = f"model2vec in {Path(folder).name}"
        results += [
            (our_f1 >= their_f1, f"Macro F1, against {name}: {our_f1:.1f} against {their_f1:.1f}"),
            quicker(f"Encoder, against {name}", *race(texts, encode, model.encode, turn=_TURN), least=1),
            quicker(f"Encoder and head, against {name}", *race(texts, ours, theirs, turn=_TURN), least=1),
        ]
    return results


def main(tiny: Bundle, small: Bundle, folders: Sequence[str]) -> bool:
    data = load_dataset("banking77")
    texts = [data.texts[row] for row in np.random.default_rng(0).permutation(data.scored.rows)[:1500]]
    times = cpu_race(texts, Encoder(tiny).encode_one, Encoder(small).encode_one)
    results = [
        quicker("Encoder, against SMALL's", *times, least=15),
        *device_results(tiny, small, data, texts),
        *(model2vec_results(tiny, folders, data, texts) if folders else ()),
    ]
    for met, line in results:
        print("yes" if met else "NO ", line)
    return all(met for met, _ in results)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(0 if main(Bundle.open(sys.argv[1]), Bundle.open(sys.argv[2]), sys.argv[3:]) else 1)
