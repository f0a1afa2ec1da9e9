"""Latency, on one thread and Humicroedit's test headlines. It exits with 1 if a check fails.

Usage: python -m benchmarks.device.latency BUNDLE

Contenders take turns on the same texts, so that other load on the machine falls on them alike. BERT-base has
its real shape and random weights, which take the same time and need no download.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import numpy as np
from tokenizers import Tokenizer

from edgewit.device_app import Device
from edgewit.device_app.bench.probe import EXAMPLES
from edgewit.device_app.bench.running import make_scratch_home
from edgewit.models.bundle import GRAPH, TOKENIZER, Bundle
from edgewit.models.encoder import Encoder
from edgewit.models.tokens import find_edit
from edgewit.texts.datasets.humor import HUMOR_LABELS, implicit_label, load_humicroedit

Call = Callable[[str], object]


def race(
    texts: Sequence[str], *calls: Call, turn: int = 1, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Each call's median milliseconds. Each has `turn` texts at a time, and they take turns to go first."""
    times: list[list[float]] = [[] for _ in calls]
    for lap, start in enumerate(range(0, len(texts), turn)):
        for place in np.roll(np.arange(len(calls)), lap):
            for text in texts[start : start + turn]:
                started = clock()
                calls[place](text)
                times[place].append((clock() - started) * 1e3)
    return [median(each) for each in times]


def bare_tokenizer(bundle: Bundle, texts: Sequence[str]) -> Callable[[str], dict[str, np.ndarray]]:
    """The tokens that the product uses. The edits are read beforehand, off the clock."""
    tokenizer = Tokenizer.from_file(str(bundle.path / TOKENIZER))
    tokenizer.no_padding()
    tokenizer.enable_truncation(bundle.manifest.max_length)
    edits = {text: find_edit(text) for text in texts if bundle.manifest.pooling == "edit"}
    parts = {text: (edit.text, edit.old) if (edit := edits.get(text)) else (text,) for text in texts}

    def tokenize(text: str) -> dict[str, np.ndarray]:
        found = tokenizer.encode(*parts[text])
        rows = np.array([[found.ids], [found.attention_mask], [found.type_ids]], np.int64)
        return {"input_ids": rows[0], "attention_mask": rows[1], "token_type_ids": rows[2]}

    return tokenize


def bare_runtime(bundle: Bundle, texts: Sequence[str]) -> Call:
    import onnxruntime  # after edgewit.models, which turns its telemetry off

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(bundle.path / GRAPH, options, ["CPUExecutionProvider"])
    tokenize = bare_tokenizer(bundle, texts)
    return lambda text: session.run(None, tokenize(text))


def bert_base(bundle: Bundle, texts: Sequence[str]) -> Call:
    import torch
    from transformers import BertConfig, BertForSequenceClassification

    torch.set_num_threads(1)
    model, tokenize = BertForSequenceClassification(BertConfig()).eval(), bare_tokenizer(bundle, texts)

    @torch.inference_mode()
    def predict(text: str) -> object:
        return model(**{name: torch.from_numpy(ids) for name, ids in tokenize(text).items()})

    return predict


def main(bundle: Bundle, home: Path) -> bool:
    graded = load_humicroedit("test")
    labels = {item.text: implicit_label(item.grade, 1.0) for item in graded}
    own, texts = list(labels)[:EXAMPLES], list(labels)[EXAMPLES:]
    make_scratch_home(home, bundle, HUMOR_LABELS)
    command = [sys.executable, "-P", "-m", "edgewit.cli", "device", "predict", "--home", home]
    with Device.open(home) as device:
        device.add((text, labels[text]) for text in own)
        [cold_ms] = race(
            texts[:11], lambda text: subprocess.run([*command, "--", text], check=True, capture_output=True)
        )
        ours_ms, bare_ms = race(texts[:1500], device.predict, bare_runtime(bundle, texts), turn=10)
        beside_ms, bert_ms = race(texts[:100], device.predict, bert_base(bundle, texts), turn=20)
        feedback_ms, encode_ms = race(
            texts[:100], lambda text: device.feedback(text, labels[text]), Encoder(bundle).encode_one, turn=10
        )
    speedup, overhead, extra_ms = bert_ms / beside_ms, ours_ms / bare_ms, feedback_ms - encode_ms
    results = [
        (
            speedup >= 30,
            f"{speedup:.1f}x BERT-base's speed ({beside_ms:.2f} against {bert_ms:.1f} ms); at least 30x",
        ),
        (
            overhead <= 1.3,
            f"{overhead:.3f}x the bare calls ({ours_ms:.2f} against {bare_ms:.2f} ms); at most 1.3x",
        ),
        (cold_ms < 600, f"{cold_ms / 1e3:.2f} s for a cold `device predict`; under 0.6 s"),
        (extra_ms < 25, f"{extra_ms:.2f} ms for feedback beyond encoding ({encode_ms:.2f} ms); under 25 ms"),
    ]
    for met, line in results:
        print("yes" if met else "NO ", line)
    return all(met for met, _ in results)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main(Bundle.open(sys.argv[1]), Path(scratch, "home")) else 1)
