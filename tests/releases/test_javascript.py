"""Only the first release's JavaScript escapes the linter and the type checker."""

import json
import re
from pathlib import Path

from benchmarks.harness.releases import ROOT
from tests.releases.history import unpack_or_skip


def test_the_checks_pass_over_the_first_releases_files_and_no_others(tmp_path):
    unpack_or_skip("b4e72dd", tmp_path)
    config = re.sub(r"(?m)^\s*//.*", "", (ROOT / "tsconfig.json").read_text(encoding="utf-8"))
    skipped = [
        ROOT / name for name in set(json.loads(config)["exclude"]) - {"**/node_modules", "build", "dist"}
    ]

    assert all(map(Path.is_file, skipped))
    assert sorted(path.name for path in skipped) == sorted(path.name for path in tmp_path.rglob("*.js"))
