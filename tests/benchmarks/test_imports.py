"""Benchmarks reach into the product, and most are too slow to run here. This catches a stale import."""

from importlib import import_module
from pathlib import Path

import pytest

NAMES = sorted(path.stem for path in (Path(__file__).parents[2] / "benchmarks").glob("*.py"))


@pytest.mark.parametrize("name", NAMES)
def test_a_benchmark_imports_and_says_what_it_is(name):
    assert import_module(f"benchmarks.{name}").__doc__
