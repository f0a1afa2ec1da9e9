"""What a benchmark comes to, in one line."""

from .figures import BundleFigures, Results, number

_INSTANT_MS, _BRIEF_MS = 100, 1000
"""The usual limits for an answer that feels immediate, and for one that keeps a train of thought."""


def verdict(results: Results) -> str:
    quickest, *others = sorted(results.bundles, key=lambda figures: figures.predict_ms.p50)
    if others:
        return f"{_against(quickest, others[0])} This does not measure accuracy."
    return (
        f"{quickest.bundle} predicts in {number(quickest.predict_ms.p50)} ms, {_feel(quickest)}, "
        f"and {_memory(quickest, results.hardware.memory_mb)}."
    )


def _against(quickest: BundleFigures, runner_up: BundleFigures) -> str:
    ours, theirs = number(quickest.predict_ms.p50), number(runner_up.predict_ms.p50)
    if quickest.predict_p50_ms.most >= runner_up.predict_p50_ms.least:
        return (
            f"{quickest.bundle} and {runner_up.bundle} predict in {ours} and {theirs} ms, "
            "and their repeats overlap, so neither is clearly quicker."
        )
    return f"{quickest.bundle} predicts quickest, in {ours} ms against {theirs} for {runner_up.bundle}."


def _feel(figures: BundleFigures) -> str:
    if figures.predict_ms.p50 < _INSTANT_MS:
        return "which feels instant"
    return "which is a brief wait" if figures.predict_ms.p50 < _BRIEF_MS else "which is too slow to wait for"


def _memory(figures: BundleFigures, memory_mb: int | None) -> str:
    of_all = f" of this machine's {memory_mb:,}" if memory_mb else ""
    needs = f"needs {number(figures.peak_rss_mb)}{of_all} MB"
    return f"{needs} to train" if figures.train_s else f"{needs}, but cannot train here"
