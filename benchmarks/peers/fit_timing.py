"""Times one classifier for `benchmarks.alternatives`. It needs only the standard library."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

Predict = Callable[[list[str]], list[str]]
Fit = Callable[[list[str], list[str]], Predict]

_ONE_BY_ONE = 200


def measure(fit: Fit) -> None:
    """Read cases from the file that the first argument names, and write their results to the second."""
    results = []
    for case in json.loads(Path(sys.argv[1]).read_text()):
        started = time.process_time()
        predict = fit(case["texts"], case["labels"])
        fit_s = time.process_time() - started
        predicted, some = predict(case["new"]), case["new"][:_ONE_BY_ONE]
        started = time.process_time()
        for text in some:
            predict([text])
        predict_ms = 1000 * (time.process_time() - started) / len(some)
        results.append({"predicted": list(map(str, predicted)), "fit_s": fit_s, "predict_ms": predict_ms})
        print(f"Case {len(results)} took {fit_s:.1f} s to fit.", file=sys.stderr, flush=True)
    Path(sys.argv[2]).write_text(json.dumps(results))
