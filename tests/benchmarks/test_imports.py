"""Benchmarks reach into the product, and most are too slow to run here. This catches a stale import."""

from importlib import import_module
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "benchmarks"
NAMES = sorted(
    ".".join(path.relative_to(FOLDER).with_suffix("").parts)
    for path in FOLDER.rglob("[!_]*.py")
    if path.parent.name != "peers"  # those import libraries that have venvs of their own
)


@pytest.mark.parametrize("name", NAMES)
def test_a_benchmark_imports_and_says_what_it_is(name):
    assert import_module(f"benchmarks.{name}").__doc__
