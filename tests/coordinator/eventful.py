"""A round in which everything that an operator should see happens."""

import time

from edgewit.coordinator.runner import Runner
from edgewit.protocol.messages import Bench, Cost, Energy, Hardware, Receipt, Report
from tests.rig import metrics

SCRIPT = "<script>alert(1)</script>"


def report_cost(puppet, task, energy=None, emulated=None):
    hardware = Hardware("Linux", "x86_64", "<b>Chip</b>", 4, 8000, emulated)
    cost = Cost(0.2, 1.5, 0.1, 1.6, 6400, 12_800, 300.0, energy)
    puppet.check_in(report=Report(task.id, cost), hardware=hardware)


def eventful(rig, **settings):
    """Two updates are accepted and one is refused. One device sits out, and one misses the deadline."""
    rig.start(**{"rounds": 1, "min_devices": 5, "min_updates": 2, "quorum": 0.4, **settings})
    steady, formula, script, resting, _ = rig.puppets("steady", "=1+1", SCRIPT, "Émile", "sleepy")
    bench = Bench("tiny", 1, 0.4, 3.25, 5, 8, 300, None, 20, 250, Energy(0.012, "rapl", "package"), None)
    steady.client.post("bench", bench, Receipt)
    estimate = Energy(2.5, "stated watts", "device", estimated=True)
    for puppet, energy, emulated in ((steady, None, None), (formula, estimate, "pi")):
        task = puppet.task()
        puppet.train(task=task)
        report_cost(puppet, task, energy, emulated)
    script.train(examples=0)
    resting.check_in("sitting_out", reason="The battery is at 12%.")
    with rig.store.transaction():
        rig.store.execute(
            "UPDATE devices SET gone_at = gone_at + 600"
        )  # so that a slow test sees the same states
        Runner(rig.store).advance(time.time() + rig.run().settings.deadline_s)
    steady.evaluate(metrics())
    formula.evaluate(metrics())
