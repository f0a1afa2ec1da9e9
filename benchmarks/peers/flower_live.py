"""A live Flower fleet of separate processes. It prints a stamp for each round that it times.

Usage, under `run_confined`: python -m benchmarks.peers.flower_live API ROUNDS DEVICES LABELS

The API `current` is a SuperLink with SuperNodes, and `secure` is the same with SecAgg+. `deprecated` is
start_server with start_client.
"""

import json
import socket
import sys
import time
from functools import partial
from pathlib import Path

from . import workload
from .confine import require_confinement
from .flower_rounds import HOST, PORT, run_app, start, start_superlink
from .stamps import Stamp, everyones_cpu_s

_ADDRESS = f"{HOST}:{PORT}"


def current(rounds: int, devices: int, labels: int, module: str = "flower_app") -> None:
    start_superlink()
    for number in range(devices):
        home = Path.home() / f"node-{number}"
        options = ("--superlink", _ADDRESS, "--host", HOST, "--port", PORT + 1 + number)
        identity = ("--node-config", f"partition-id={number}")
        start(
            home.with_suffix(".log"),
            "flower-supernode",
            "--insecure",
            *options,
            *identity,
            FLWR_HOME=str(home),
        )
    print(run_app(rounds=rounds, devices=devices, cohort=devices, labels=labels, module=module), end="")


def deprecated(rounds: int, devices: int, labels: int) -> None:
    from flwr.common import ndarrays_to_parameters
    from flwr.server import ServerConfig, start_server
    from flwr.server.strategy import FedAvg

    ends: list[tuple[float, float, workload.Head]] = []

    def round_ended(number: int, head: workload.Head, _: object) -> None:
        if number:  # reading every process's CPU time would show in so short a round, so only the ends do
            ends.append((time.time(), everyones_cpu_s() if number in (1, rounds) else 0.0, head))

    strategy = FedAvg(
        fraction_evaluate=0.0,
        min_fit_clients=devices,
        min_available_clients=devices,
        initial_parameters=ndarrays_to_parameters(workload.blank_head(labels)),
        evaluate_fn=round_ended,
    )
    for number in range(devices):
        start(Path.home() / "clients.log", "python", "-m", __spec__.name, "client", number, labels)
    start_server(server_address=_ADDRESS, strategy=strategy, config=ServerConfig(rounds))
    for wall_s, cpu_s, head in ends:
        print(json.dumps(Stamp(wall_s, cpu_s, workload.accuracy(head))))


def client(number: int, labels: int) -> None:
    from flwr.client import NumPyClient, start_client

    class Device(NumPyClient):
        def fit(self, parameters: workload.Head, config: object) -> tuple[workload.Head, int, dict]:
            return workload.train(parameters, *workload.examples_of(number, labels)), workload.EXAMPLES, {}

    await_port()
    start_client(server_address=_ADDRESS, client=Device().to_client(), insecure=True)


def await_port() -> None:
    while True:
        with socket.socket() as probe:
            if not probe.connect_ex((HOST, PORT)):
                return
        time.sleep(0.1)


if __name__ == "__main__":
    require_confinement()
    secure = partial(current, module="flower_secure_app")
    parts = {"current": current, "secure": secure, "deprecated": deprecated, "client": client}
    parts[sys.argv[1]](*map(int, sys.argv[2:]))
