"""Real devices for a side's coordinator."""

import shutil
import sqlite3
from contextlib import closing

from benchmarks.harness.releases import wait_for
from tests.releases.inside.agents import check_agents, start_agents, stop_agents
from tests.rig import rated

FIRST_RELEASE = "b4e72dd"
NAMES = ("ann", "bo", "cy")


def join_devices(code, folder, url, token, names=NAMES, *, like=None):
    """Their homes. They train on NumPy, which starts sooner, unless the side that they are `like` cannot."""
    homes = []
    for place, name in enumerate(names):
        examples = rated(0.3 + place / 2, 99 * place, 90 + 30 * place)
        homes.append(code.join(folder / name, url, token, examples))
        if (like or code).name != FIRST_RELEASE:
            code.json("device", "limits", "--no-torch", "--home", homes[-1])
    return homes


class Agents:
    """The agents of some homes, which run for the length of a `with` block."""

    def __init__(self, code, homes):
        self.code, self.homes = code, homes

    def __enter__(self):
        self.pid = self.code.call(start_agents, self.homes)
        return self

    def __exit__(self, *_):
        self.code.call(stop_agents)

    def wait_for(self, condition, coordinator):
        return wait_for(lambda: self.code.call(check_agents) or condition(), coordinator.process)

    def finish(self, coordinator):
        """Wait until the run is done."""
        self.wait_for(lambda: coordinator.get("status")["done"], coordinator)


def copy_home(home, folder, old_url, new_url):
    """Copy a home that a release wrote, for a coordinator that now listens on another port."""
    shutil.copytree(home, folder)
    with closing(sqlite3.connect(folder / "device.sqlite3")) as store, store:
        change = "UPDATE facts SET value = CAST(replace(CAST(value AS TEXT), ?, ?) AS BLOB)"
        store.execute(change, (old_url, new_url))
    return folder


def allow_any_budget(home):
    """As joining again with --no-text-privacy would, but with any pending upload left as it is."""
    with closing(sqlite3.connect(home / "device.sqlite3")) as store, store:
        store.execute("INSERT OR REPLACE INTO facts VALUES ('Consent', ?)", (b'{"any_budget": true}',))
