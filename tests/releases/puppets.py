"""Devices that speak the first release's wire and need no torch. Only a release's coordinator takes them."""

import json
import secrets
import zlib

import numpy as np
from safetensors.numpy import load, save

from benchmarks.harness.releases import wait_for

HARDWARE = {"system": "Linux", "machine": "aarch64", "processor": "Puppet", "cores": 4, "memory_mb": 2048}
COST = dict.fromkeys(
    ("encode_s", "train_s", "transfer_s", "cpu_s", "bytes_up", "bytes_down", "peak_rss_mb"), 1
)


class Puppet:
    """Its delta follows from its name and the round alone."""

    def __init__(self, coordinator, name):
        self.name = name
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
            report = {"metrics": {**scores, "rival_loss": 0.6 if task.get("rival") else None}}
        self.check_in(coordinator, report={"task": task["id"], **report})

    def upload(self, coordinator, task):
        random = np.random.default_rng([zlib.crc32(self.name.encode()), task["round"]])
        head = load(self.blob(coordinator, task["head"]))
        delta = {
            name: random.normal(0, 0.05, head[name].shape).astype(np.float32)
            for name in sorted(head.keys() - {"about"})
        }
        route = f"/v1/updates/{task['id']}?examples={random.integers(10, 100)}"
        coordinator.fetch("PUT", route, self.token, body=save(delta))


def three_puppets(coordinator):
    return [Puppet(coordinator, name) for name in ("ann", "bo", "cy")]


def play(coordinator, puppets, *agents):
    """Answer tasks until the run is done."""

    def take_turns():
        for puppet in puppets:
            while task := puppet.task(coordinator):
                puppet.answer(coordinator, task)
        return coordinator.get("status")["done"]

    wait_for(take_turns, coordinator.process, *agents)
