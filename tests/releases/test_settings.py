"""Every setting that a release had, with each of its choices and both ends of its range."""

from benchmarks.harness.releases import Failed
from tests.releases.openapi import read_document

NEEDS = {
    "over_selection": {"cohort_size": 10},
    "dp_noise": {"dp_population": 10},
    "min_updates": {"min_devices": 10**6},
}
NAMES = {
    "automatic": ["", "rounds clip_norm"],
    "strategy": ["fedadam", "fedavg", "fedavgm", "fedprox", "nesterov"],
    "strategy_options": [""],
}
"""Values for the settings that take a name, of which the schema has only a pattern."""


def allowed_values(name, schema):
    if "pattern" in schema:
        return NAMES[name]
    if schema.get("type") == "boolean":
        return [False, True]
    return schema.get("enum") or [schema["minimum"], schema["maximum"]]


def test_every_setting_takes_every_value_that_it_took(release, today, old_bundle, tmp_path):
    declared = read_document(release)["components"]["schemas"]["Settings"]["properties"]
    usual = release.json("coordinator", "status", release.init(tmp_path / "usual", old_bundle).folder)
    assert declared.keys() == usual["settings"].keys()

    problems = []
    for name, schema in declared.items():
        for value in allowed_values(name, schema):
            settings = {name: value, **NEEDS.get(name, {})}
            try:
                run = today.init(tmp_path / f"{name}-{value}", old_bundle, **settings)
            except Failed as error:
                problems.append(f"{name}={value}: {str(error).strip().splitlines()[-1]}")
                continue
            kept = today.json("coordinator", "status", run.folder)["settings"].get(name)
            if kept != value:
                problems.append(f"{name}={value} became {kept}")
    assert problems == []
