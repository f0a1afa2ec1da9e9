"""Every command line that a release took is still taken."""

import pytest

from tests.releases.inside.commands import describe_commands


@pytest.fixture
def commands(release, today):
    old = release.call(describe_commands)
    assert {"", "simulate", "device limits", "coordinator add-rounds"} <= old.keys()
    return old, today.call(describe_commands, list(old))


def narrowings(old, new):
    """The ways in which a parameter takes less than it did."""
    if new["values"] != old["values"]:
        yield f"takes {new['values']} values, not {old['values']}"
    if new["required"] and not old["required"]:
        yield "is now required"
    if old["repeats"] and not new["repeats"]:
        yield "can no longer be repeated"
    if new["choices"] and not (old["choices"] and set(old["choices"]) <= set(new["choices"])):
        yield f"takes only {new['choices']}"
    if old["variable"] and new["variable"] != old["variable"]:
        yield f"no longer reads {old['variable']}"
    if lost := set(old.get("names", ())) - set(new.get("names", ())):
        yield f"no longer goes with {sorted(lost)}"


def test_every_command_is_still_there(commands):
    old, new = commands
    assert old.keys() - new.keys() == set()


def test_every_flag_takes_what_it_took_and_no_new_one_is_required(commands):
    old, new = commands
    problems = []
    for path in new:
        before, now = old[path]["flags"], new[path]["flags"]
        problems += [f"{path} {name} is gone" for name in before.keys() - now.keys()]
        for name, flag in now.items():
            if name in before:
                problems += [f"{path} {name} {how}" for how in narrowings(before[name], flag)]
            elif flag["required"] and not before.keys() & flag["names"]:
                problems.append(f"{path} {name} is new and required")
    assert problems == []


def test_every_argument_keeps_its_place_and_no_new_one_is_required(commands):
    old, new = commands
    problems = []
    for path in new:
        before, now = old[path]["arguments"], new[path]["arguments"]
        if len(now) < len(before):
            problems.append(f"{path} takes fewer arguments")
        for place, argument in enumerate(now):
            if place < len(before):
                problems += [
                    f"{path} argument {place + 1} {how}" for how in narrowings(before[place], argument)
                ]
            elif argument["required"]:
                problems.append(f"{path} argument {place + 1} is new and required")
    assert problems == []
