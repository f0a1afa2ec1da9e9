"""Simulations and sweeps of a table, through the exported names."""

from contextlib import suppress

import msgspec


class Interruption(Exception):
    pass


def simulate_table(table, bundle, settings, out, online=None, on_round=None):
    """With `online`, the run is on a simulated clock, and each device is there for that share of the time."""
    from edgewit import simulation

    data = simulation.from_examples(simulation.read_examples(table))
    timed = {"timetable": simulation.Timetable(online=online)} if online else {}
    result = simulation.simulate(data, bundle, settings, out=out, cuda=False, on_round=on_round, **timed)
    return msgspec.to_builtins(result)


def interrupt_simulation(table, bundle, settings, out, rounds, online=None):
    """Leave `out` as `edgewit simulate` does when it is interrupted after so many rounds."""
    steps = []

    def on_round(step):
        steps.append(step)
        if len(steps) == rounds:
            raise Interruption

    with suppress(Interruption):
        simulate_table(table, bundle, settings, out, online, on_round)


def interrupt_sweep(table, bundle, vary, settings, out, runs):
    """Leave `out` as `edgewit sweep --seeds 1` does when it is interrupted after so many runs."""
    from edgewit.simulation import from_examples, read_examples, sweep

    def progress(stage, done, total):
        if (stage, done) == ("Runs", runs):
            raise Interruption

    with suppress(Interruption):
        data = from_examples(read_examples(table), name="ratings.csv", split="validation")
        sweep(data, bundle, vary, settings, seeds=1, out=out, workers=1, progress=progress)
