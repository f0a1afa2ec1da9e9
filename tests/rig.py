"""A real coordinator on loopback, with real devices or puppets that a test moves by hand."""

import json
import secrets
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing

import numpy as np

from edgewit.coordinator.folder import create_run, starting_head
from edgewit.coordinator.server import serving
from edgewit.coordinator.store import Store
from edgewit.device_app import Device
from edgewit.device_app.client import Client
from edgewit.federation.queries.validation import tensors_of
from edgewit.federation.secure.keyring import Keyring
from edgewit.models.head import Head
from edgewit.protocol.messages import MAX_HEAD_BYTES, Admission, CheckIn, CheckInReply, Enrolment, Metrics
from edgewit.protocol.settings import make_settings
from edgewit.protocol.tensors import encoded, pack
from edgewit.texts.datasets.humor import HUMOR_LABELS, implicit_label
from edgewit.texts.datasets.sample import load_sample


def until(condition, timeout_s=60):
    """Wait for something truthy, and return it."""
    end = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return result


def edgewit(*arguments, **options):
    command = [sys.executable, "-P", "-m", "edgewit.cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def edgewit_json(*arguments, **options):
    done = edgewit(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def rated(alpha=0.9, start=0, count=120):
    """Sample texts, labelled by someone who laughs from grade `alpha` up."""
    return [(item.text, implicit_label(item.grade, alpha)) for item in load_sample()[start : start + count]]


def metrics(loss=0.5, rival_loss=None):
    return Metrics(10, loss, 50.0, loss, 50.0, rival_loss)


class Rig(ExitStack):
    def __init__(self, root, bundle, database=None, by_hand=False):
        super().__init__()
        self.database, self.by_hand = database, by_hand
        self.root, self.bundle, self.folder = root, bundle, root / "run"
        self._server = self.enter_context(ExitStack())
        self.port = 0

    def create(self, labels=HUMOR_LABELS, **settings):
        """Settings are fixed, so that a test can work a head out by hand, unless `automatic` is None."""
        given = {"automatic": "none", **({"text_privacy": "off"} if self.by_hand else {}), **settings}
        chosen = make_settings({name: value for name, value in given.items() if value is not None})
        head = starting_head(self.bundle, labels, chosen)
        self.keys = create_run(self.folder, self.bundle, head, chosen, database=self.database)
        self.store = self.enter_context(Store(self.folder))
        return self

    def start(self, labels=HUMOR_LABELS, **settings):
        return self.create(labels, **settings).serve()

    def serve(self):
        self.url = self._server.enter_context(serving(self.folder, port=self.port))
        self.port = int(self.url.rpartition(":")[2])
        return self

    def halt(self):
        self._server.close()

    def run(self):
        return self.store.run()

    def head(self):
        return self.store.head(self.run().head)

    @property
    def consent(self):
        """What a device must be given to join."""
        return {} if self.run().settings.text_mu else {"text_privacy": False}

    def device(self, name="device", examples=(), url=None):
        device = Device.join(
            url or self.url, self.keys.token, home=self.root / name, name=name, **self.consent
        )
        self.enter_context(device).add(examples)
        return device

    def agent(self, device, until_done=True):
        """Run a device's agent in a thread. Its worker is still a process."""
        stop = threading.Event()
        thread = threading.Thread(target=device.run, kwargs={"until_done": until_done, "stop": stop})
        thread.start()
        self.callback(thread.join)
        self.callback(stop.set)
        return thread

    def train(self, *devices, ends="reports_done"):
        for thread in [self.agent(device) for device in devices]:
            until(lambda thread=thread: not thread.is_alive(), 120)
        assert getattr(self.run(), ends)

    def puppets(self, *names):
        """Enrol them all, and then have each say that it is ready."""
        puppets = [Puppet(self, name) for name in names]
        for puppet in puppets:
            puppet.check_in()
        return puppets


class Puppet:
    """Speaks the protocol one message at a time."""

    def __init__(self, rig, name, strategies=()):
        self.rig, self.name, self.strategies = rig, name, strategies
        self.keyring = Keyring.new()
        with closing(Client(rig.url, rig.keys.token, lambda *_: None)) as enrolling:
            self.token = enrolling.post("enrol", Enrolment(name, secrets.token_hex(16)), Admission).token
        self.client = rig.enter_context(closing(Client(rig.url, self.token, lambda *_: None)))

    def check_in(self, state="ready", **fields):
        fields = {"keys": self.keyring.public} | fields
        message = CheckIn(state, bundle=self.rig.run().bundle, strategies=self.strategies, **fields)
        return self.client.post("check-in", message, CheckInReply)

    def task(self):
        return until(lambda: self.check_in().task)

    def delta(self, task, value):
        head = Head.parse(b"".join(self.client.download(task.head, MAX_HEAD_BYTES)))
        return {name: np.full_like(tensor, value) for name, tensor in head.tensors.items()}

    def train(self, value=0.01, examples=10, task=None):
        """Upload a delta that is `value` everywhere."""
        task = task or self.task()
        return self.client.upload(
            task.id,
            examples,
            pack(encoded(self.delta(task, value), task.settings.codec, np.random.default_rng(0))),
        )

    def evaluate(self, results=None):
        task = self.task()
        assert task.kind == "evaluate"
        return self.client.upload(task.id, None, pack(tensors_of(results)))
