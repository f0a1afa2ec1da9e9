"""The names that a release exported, and the imports that its README and docs showed."""

import re
from pathlib import Path

import pytest

from tests.releases.inside.names import describe_exports, failed_imports, loaded_files

MODULES = ("edgewit.device_app", "edgewit.export", "edgewit.simulation")


def broken_calls(old, new):
    """The ways in which a call that fitted the old parameters would not fit the new."""
    before, now = ({each["name"]: each for each in side} for side in (old, new))
    places = [[each["name"] for each in side if each["by_place"]] for side in (old, new)]
    if places[1][: len(places[0])] != places[0]:
        yield f"takes {places[1]} by place, not {places[0]}"
    for name, parameter in before.items():
        if name not in now or (parameter["by_name"] and not now[name]["by_name"]):
            yield f"no longer takes {name}"
    for name, parameter in now.items():
        if parameter["required"] and not before.get(name, {}).get("required"):
            yield f"now requires {name}"


@pytest.mark.parametrize("module", MODULES)
def test_every_exported_name_keeps_its_signature_its_methods_and_its_fields(release, today, module):
    old, new = (code.call(describe_exports, module) for code in (release, today))
    functions = [each for each in old.values() if each["kind"] == "function"]
    assert functions
    # Programs make the records that functions take. The others they only read, so those may gain fields.
    taken = " ".join(parameter["annotation"] for each in functions for parameter in each["parameters"])

    problems = []
    for name, before in old.items():
        now = new.get(name)
        if now is None or now["kind"] != before["kind"]:
            problems.append(f"{name} is gone, or is no longer a {before['kind']}")
        elif before.get("parameters") is not None and (
            before["kind"] == "function" or re.search(rf"\b{name}\b", taken)
        ):
            problems += [
                f"{name} {how}" for how in broken_calls(before["parameters"], now["parameters"] or [])
            ]
    assert problems == []


def test_every_import_that_its_docs_show_still_works(release, today):
    pages = [release.source / "README.md", *(release.source / "docs").rglob("*.md")]
    pattern = r"\bfrom edgewit[\w.]* import (?:\([^)]*\)|\w+(?:, \w+)*)|(?<![\w.] )\bimport edgewit[\w.]*"
    statements = sorted({found for page in pages for found in re.findall(pattern, page.read_text("utf-8"))})
    assert "from edgewit.device_app import Device" in statements
    assert release.call(failed_imports, statements) == []
    assert today.call(failed_imports, statements) == []
    # An editable install of another checkout would quietly supply a module that has gone from this one.
    assert [file for file in today.call(loaded_files) if not Path(file).is_relative_to(today.source)] == []
