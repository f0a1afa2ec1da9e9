"""The time of a short prediction and of an import, in the last release and in today's code.

Usage: python -m benchmarks.device.against_release RELEASES_BUNDLE TODAYS_BUNDLE

Each side has a device with the bundle that it exported from the same recipe. The device imports Humicroedit's
headlines, and then the two sides take turns to predict the same new ones.
"""

import tempfile
import time
from contextlib import closing
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

import click

from benchmarks.harness.releases import RELEASES, Code, unpack

IMPORTED, TURNS, TEXTS_A_TURN = 3000, 40, 25


@cache
def _device(home: str) -> Any:
    from edgewit.device_app import Device

    return Device.open(home)


def time_import(home: str, examples: list[tuple[str, str]]) -> float:
    """Seconds on the clock. This and the next run in a side's own interpreter."""
    device, started = _device(home), time.perf_counter()
    device.add(list(map(tuple, examples)))
    return time.perf_counter() - started


def time_predictions(home: str, texts: list[str]) -> float:
    """CPU milliseconds for each text."""
    device, started = _device(home), time.process_time()
    for text in texts:
        device.predict(text)
    return 1000 * (time.process_time() - started) / len(texts)


@click.command(help=__doc__)
@click.argument("bundles", nargs=2, type=click.Path(exists=True, resolve_path=True, path_type=Path))
def main(bundles: tuple[Path, Path]) -> None:
    from edgewit.texts.datasets.humor import implicit_label, load_humicroedit

    examples = [(each.text, implicit_label(each.grade, 1.0)) for each in load_humicroedit("train")[:IMPORTED]]
    texts = [each.text for each in load_humicroedit("test")]
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(unpack(RELEASES[-1], Path(scratch, "release"))) as release,
        closing(Code()) as today,
    ):
        homes = {code: Path(scratch, f"device-{code.name}") for code in (release, today)}
        for (code, home), bundle in zip(homes.items(), bundles, strict=True):
            run = code.init(Path(scratch, f"run-{code.name}"), bundle)
            with code.serve(run) as coordinator:
                code.join(home, coordinator.url, run.token, ())
        old_s, new_s = (code.call(time_import, home, examples) for code, home in homes.items())
        turns = [
            [
                code.call(time_predictions, home, texts[turn::TURNS][:TEXTS_A_TURN])
                for code, home in homes.items()
            ]
            for turn in range(TURNS)
        ]
    old_ms, new_ms = map(median, zip(*turns, strict=True))
    print(f"{'':28}{release.name:>10}{'today':>10}{'ratio':>8}")
    print(f"{f'Importing {IMPORTED:,} texts, s':28}{old_s:10.2f}{new_s:10.2f}{new_s / old_s:8.2f}")
    ratio = median(new / old for old, new in turns)
    print(f"{'A prediction, CPU ms':28}{old_ms:10.3f}{new_ms:10.3f}{ratio:8.2f}")


if __name__ == "__main__":
    main()
