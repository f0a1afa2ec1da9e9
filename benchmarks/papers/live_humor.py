"""FedHumor's Group 1 on Humicroedit, through the commands alone: real agents, HTTP and default settings.

Usage: python -m benchmarks.papers.live_humor BUNDLE
"""

import csv
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from sklearn.metrics import f1_score

from edgewit.demo.processes import Processes
from edgewit.device_app.store import Store
from edgewit.models.bundle import Bundle
from edgewit.texts.datasets.humor import HUMOR_LABELS, implicit_label, load_humicroedit

ALPHAS = (0.3, 0.9, 1.8)


def edgewit(*arguments: object) -> Any:
    command = [sys.executable, "-P", "-m", "edgewit.cli", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def write_csv(path: Path, rows: Iterable[Sequence[str]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def main(bundle: Bundle) -> None:
    train, test = load_humicroedit("train"), load_humicroedit("test")
    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch)) as processes:
        root = Path(scratch)
        keys = edgewit(
            "coordinator", "init", root / "run", "--bundle", bundle.path, "--labels", ",".join(HUMOR_LABELS)
        )
        _, url = processes.coordinator(root / "run")
        homes = {alpha: root / f"alpha-{alpha}" for alpha in ALPHAS}
        for alpha, home in homes.items():
            rows = [("text", "label"), *((item.text, implicit_label(item.grade, alpha)) for item in train)]
            edgewit("device", "join", url, "--token", keys["token"], "--name", home.name, "--home", home)
            edgewit("device", "add", write_csv(root / "train.csv", rows), "--home", home)
        started = time.monotonic()
        for agent in [processes.agent(home, "--until-done") for home in homes.values()]:
            if agent.wait():
                raise agent.failure()
        seconds = time.monotonic() - started
        texts = write_csv(root / "test.csv", [("text",), *((item.text,) for item in test)])
        scores = {}
        for alpha, home in homes.items():
            said = [row["label"] for row in edgewit("device", "predict", "--file", texts, "--home", home)]
            truth = [implicit_label(item.grade, alpha) for item in test]
            scores[alpha] = round(100 * f1_score(truth, said, average="macro"), 2)
        with Store(home) as store:
            upload = max(sent.size for sent in store.sent.latest() if sent.request.startswith("PUT"))
    result = {
        "test_macro_f1": scores,
        "mean": round(statistics.mean(scores.values()), 2),
        "training_s": round(seconds),
        "bundle_bytes": bundle.bytes,
        "upload_bytes": upload,
        "raw_head_bytes": 4 * (bundle.manifest.width + 1) * len(HUMOR_LABELS),
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main(Bundle.open(sys.argv[1]))
