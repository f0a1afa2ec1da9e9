"""Runs of a release's coordinator and real agents, which are copied at moments on the way to their end.

Every process is suspended while its folder is copied, so that a copy is what a power cut would leave.
The release itself goes on, to show how a run must end after an upgrade at any of those moments.
"""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import psutil

from tests.releases.fleets import NAMES, Agents, join_devices
from tests.releases.gateway import Gateway

QUERIES = ("survey", "train", "evaluate")
OF_THE_RUN = ("phase", "round", "head_sha256", "best_sha256", "served_sha256", "labels", "settings", "chosen")


class Moment(NamedTuple):
    """Devices are answering tasks of this `kind` and `round`, or with no `kind` the run is at rest.

    The first answer has been accepted. The others are still on their devices, deltas as pending uploads.
    `change` is something that the operator does then, before the copy is made.
    """

    name: str
    kind: str = ""
    round: int = 0
    change: Callable | None = None


class Story(NamedTuple):
    name: str
    settings: dict
    moments: tuple[Moment, ...]
    devices: int = len(NAMES)


def only(keys, answer):
    return {key: answer[key] for key in keys if key in answer}


def tasks_by_device(coordinator):
    devices = coordinator.get("devices")["items"]
    return {each["name"]: coordinator.get(f"devices/{each['id']}")["tasks"] for each in devices}


def look_at(coordinator):
    """What the operator can read of a run."""
    status, tasks = coordinator.get("status"), tasks_by_device(coordinator)
    return {
        "status": only(OF_THE_RUN, status),
        "privacy": status["privacy"],
        "rounds": coordinator.get("rounds"),
        "heads": coordinator.get("heads")["items"],
        "tokens": coordinator.get("tokens"),
        "answers": {
            f"{name} {task['kind']} {task['round']} {task['answered_at']}": task
            for name in tasks
            for task in tasks[name]
            if task["status"] == "accepted" and task["kind"] in QUERIES
        },
    }


def wake_if_resting(code, coordinator):
    """Have it train for two more rounds."""
    status = coordinator.get("status")
    if status["phase"] == "resting":
        code.json("coordinator", "set", coordinator.run.folder, f"rounds={status['round'] + 2}")


def record(release, story, bundle, folder):
    """Leave a copy of the run and of its devices for each moment, in a folder of that moment's name."""
    live, seen = folder / "live", {}
    settings = {"seed": 7, "min_devices": story.devices, "deadline_s": 86_400, **story.settings}
    live.mkdir()
    run = release.init(live / "run", bundle, **settings)
    with Gateway() as gateway, gateway.serve(release, run) as coordinator:
        homes = join_devices(release, live, gateway.url, run.token, NAMES[: story.devices])
        gateway.hold(_all_but_the_first(story.moments[0]))
        with Agents(release, homes) as agents, ExitStack() as stack:
            stack.callback(gateway.hold, None)
            for moment, following in zip(story.moments, [*story.moments[1:], None], strict=True):
                _reach(moment, agents, coordinator, gateway)
                if moment.change:
                    moment.change(release, run.folder)
                seen[moment.name] = _copy(live, folder / moment.name, agents, coordinator)
                gateway.hold(following and _all_but_the_first(following))
                wake_if_resting(release, coordinator)
            agents.finish(coordinator)
        return {"folder": folder, "run": run, "url": gateway.url, "seen": seen, "ended": look_at(coordinator)}


def _is_of(moment, task):
    return (task["kind"], task["round"]) == (moment.kind, moment.round)


def _all_but_the_first(moment):
    first = []

    def picks(task):
        if not _is_of(moment, task):
            return False
        first.append(task["id"])
        return task["id"] != first[0]

    return picks


def _reach(moment, agents, coordinator, gateway):
    def has_come():
        status = coordinator.get("status")
        assert not status["done"], f"The run ended before {moment.name}."
        if not moment.kind:
            return status["phase"] == "resting"
        if len(gateway.held) < len(agents.homes) - 1:
            return False
        tasks = [task for listed in tasks_by_device(coordinator).values() for task in listed]
        return any(_is_of(moment, task) and task["status"] == "accepted" for task in tasks)

    agents.wait_for(has_come, coordinator)


def _copy(source, target, agents, coordinator):
    """Returns what the copy has in it. A device's report of its cost may still arrive meanwhile."""
    while True:
        seen = look_at(coordinator)
        with ExitStack() as stack:
            for process in map(psutil.Process, (agents.pid, coordinator.process.pid)):
                process.suspend()
                stack.callback(process.resume)
            shutil.copytree(source, target)
        if look_at(coordinator) == seen:
            return seen
        shutil.rmtree(target)
