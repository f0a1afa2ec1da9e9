"""The workload as a Flower app, which runs unchanged in Flower's simulator and on SuperNodes."""

import time
from pathlib import Path

from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from . import workload
from .stamps import everyones_cpu_s, stamp

device = ClientApp()
coordinator = ServerApp()


@device.train()
def train(message: Message, context: Context) -> Message:
    number, labels = int(context.node_config["partition-id"]), int(context.run_config["labels"])
    head = message.content.array_records["arrays"].to_numpy_ndarrays()
    trained = ArrayRecord(workload.train(head, *workload.examples_of(number, labels)))
    counts = MetricRecord({"num-examples": workload.EXAMPLES})
    return Message(RecordDict({"arrays": trained, "metrics": counts}), reply_to=message)


@coordinator.main()
def federate(grid: Grid, context: Context) -> None:
    devices, cohort, labels, rounds = (
        int(context.run_config[name]) for name in ("devices", "cohort", "labels", "rounds")
    )
    while len(list(grid.get_node_ids())) < devices:  # or the first cohort would be short
        time.sleep(0.1)

    def round_ended(number: int, head: ArrayRecord) -> None:
        if number:
            stamp(Path(str(context.run_config["stamps"])), head.to_numpy_ndarrays(), everyones_cpu_s())

    FedAvg(fraction_train=cohort / devices, fraction_evaluate=0.0).start(
        grid, ArrayRecord(workload.blank_head(labels)), rounds, evaluate_fn=round_ended
    )
