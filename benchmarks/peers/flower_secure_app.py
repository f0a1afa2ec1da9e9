"""The workload under Flower's SecAgg+, with the shares and threshold that Edgewit gives a small cohort."""

import time
from pathlib import Path

from flwr.app import Context
from flwr.client import Client, NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.serverapp import Grid, ServerApp

from . import workload
from .stamps import everyones_cpu_s, stamp


def client_for(context: Context) -> Client:
    number, labels = int(context.node_config["partition-id"]), int(context.run_config["labels"])

    class Device(NumPyClient):
        def fit(self, parameters: workload.Head, config: object) -> tuple[workload.Head, int, dict]:
            return workload.train(parameters, *workload.examples_of(number, labels)), workload.EXAMPLES, {}

    return Device().to_client()


device = ClientApp(client_fn=client_for, mods=[secaggplus_mod])
coordinator = ServerApp()


@coordinator.main()
def federate(grid: Grid, context: Context) -> None:
    devices, labels, rounds = (int(context.run_config[name]) for name in ("devices", "labels", "rounds"))
    while len(list(grid.get_node_ids())) < devices:
        time.sleep(0.1)

    def round_ended(number: int, head: workload.Head, _: object) -> None:
        if number:
            stamp(Path(str(context.run_config["stamps"])), head, everyones_cpu_s())

    strategy = FedAvg(
        fraction_evaluate=0.0,
        min_fit_clients=devices,
        initial_parameters=ndarrays_to_parameters(workload.blank_head(labels)),
        evaluate_fn=round_ended,
    )
    secure = SecAggPlusWorkflow(num_shares=1.0, reconstruction_threshold=devices // 2 + 1)
    DefaultWorkflow(fit_workflow=secure)(grid, LegacyContext(context, ServerConfig(rounds), strategy))
