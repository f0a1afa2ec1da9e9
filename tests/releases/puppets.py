"""Devices that speak the first release's protocol one message at a time, and need no torch."""

import json
import secrets
import zlib

import numpy as np
from safetensors.numpy import load, save

from benchmarks.harness.releases import wait_for

HARDWARE = {"system": "Linux", "machine": "aarch64", "processor": "Puppet", "cores": 4, "memory_mb": 2048}
ENERGY = {"energy_j": 0.5, "source": "hwmon", "scope": "board"}
COST = {"energy": ENERGY} | dict.fromkeys(
    ("encode_s", "train_s", "transfer_s", "cpu_s", "bytes_up", "bytes_down", "peak_rss_mb"), 1
)


class Puppet:
    """Its delta follows from its name and the round alone, so every coordinator is sent the same.

    `change` is by how much it finds each new head's loss to be above the best head's.
    """

    def __init__(self, coordinator, name, change=-0.1):
        self.name, self.change = name, change
        message = {"name": name, "nonce": secrets.token_hex(16)}
        admission = coordinator.fetch("POST", "/v1/enrol", coordinator.run.token, json=message)
        self.token = json.loads(admission)["token"]
        self.bundle = None
        self.bundle = self.check_in(coordinator, "enrolled", hardware=HARDWARE)["bundle"]

    def check_in(self, coordinator, state="ready", **fields):
        message = {"state": state, "bundle": self.bundle, **fields}
        return json.loads(coordinator.fetch("POST", "/v1/check-in", self.token, json=message))

    def task(self, coordinator):
        return self.check_in(coordinator).get("task")

    def blob(self, coordinator, digest):
        return coordinator.fetch("GET", f"/v1/blobs/{digest}", self.token)

    def answer(self, coordinator, task):
        if task["kind"] == "train":
            self.upload(coordinator, task)
            report = {"cost": COST}
        else:
            scores = {"examples": 10, "loss": 0.5, "f1": 50, "personal_loss": 0.4, "personal_f1": 60}
            report = {"metrics": {**scores, "rival_loss": 0.5 - self.change if task.get("rival") else None}}
        self.check_in(coordinator, report={"task": task["id"], **report})

    def upload(self, coordinator, task):
        """Returns the receipt."""
        random = np.random.default_rng([zlib.crc32(self.name.encode()), task["round"]])
        head = load(self.blob(coordinator, task["head"]))
        delta = {
            name: random.normal(0, 0.05, head[name].shape).astype(np.float32)
            for name in sorted(head.keys() - {"about"})
        }
        route = f"/v1/updates/{task['id']}?examples={random.integers(10, 100)}"
        return json.loads(coordinator.fetch("PUT", route, self.token, body=save(delta)))


def three_puppets(coordinator):
    return [Puppet(coordinator, name) for name in ("ann", "bo", "cy")]


def play(coordinator, puppets, *agents, stop_at=lambda task: False):
    """Answer tasks until the run is done, or until one comes that `stop_at` picks, which is left open.

    Returns the (name, kind, round) of each task that was answered.
    """
    answered = []

    def take_turns():
        for puppet in puppets:
            while task := puppet.task(coordinator):
                if stop_at(task):
                    return True
                puppet.answer(coordinator, task)
                answered.append((puppet.name, task["kind"], task["round"]))
        return coordinator.get("status")["done"]

    wait_for(take_turns, coordinator.process, *agents)
    return answered
