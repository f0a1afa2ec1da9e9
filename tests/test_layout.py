"""The import rules of docs/architecture.md, and what each entry point may load."""

import ast
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BELOW = {"protocol", "tasks", "sensors", "storage", "web", "models"}
MAY_IMPORT = {
    "protocol": set(),
    "tasks": set(),
    "sensors": set(),
    "storage": {"protocol"},
    "web": {"protocol"},
    "models": {"protocol"},
    "export": BELOW,
    "device_app": BELOW,
    "coordinator": BELOW | {"export"},
    "simulation": BELOW | {"export", "device_app", "coordinator"},
    "cli": BELOW | {"export", "device_app", "coordinator", "simulation"},
}


def imports_of(folder):
    """Our folders and the outside packages that a folder imports."""
    ours, outside = set(), set()
    for path in (ROOT / folder).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                outside |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                names = [node.module] if node.module else [alias.name for alias in node.names]
                (ours if node.level else outside).update(name.partition(".")[0] for name in names)
    return ours, outside


def test_every_package_has_a_rule():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert set(project["tool"]["setuptools"]["package-dir"].values()) == set(MAY_IMPORT)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_from_lower_floors(folder):
    ours, outside = imports_of(folder)
    assert ours <= MAY_IMPORT[folder]
    assert not outside & {"edgewit", "pickle", *MAY_IMPORT}


@pytest.mark.parametrize("folder", ["device_app", *sorted(BELOW)])
def test_a_device_never_imports_the_export_libraries(folder):
    assert not imports_of(folder)[1] & {"transformers", "optimum", "onnx"}


WATCH_FOR_ONNXRUNTIME = """
import importlib, os, sys

class Watcher:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Watcher())
importlib.import_module(sys.argv[1])
import onnxruntime
"""


@pytest.mark.parametrize(
    "module", ["models.encoder", "export", "export.graph", "device_app", "simulation.demo"]
)
def test_telemetry_is_off_before_onnxruntime_is_imported(module):
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-P", "-c", WATCH_FOR_ONNXRUNTIME, f"edgewit.{module}"]
    assert subprocess.run(command, env=environment, capture_output=True, text=True).stdout.strip() == "1"
