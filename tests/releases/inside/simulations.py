"""Simulations and sweeps of a table, through the exported names."""

from contextlib import suppress

import msgspec


class Interruption(Exception):
    pass


def simulate_table(table, bundle, settings, out):
    from edgewit.simulation import from_examples, read_examples, simulate

    data = from_examples(read_examples(table))
    return msgspec.to_builtins(simulate(data, bundle, settings, out=out, cuda=False))


def interrupt_simulation(table, bundle, settings, out, rounds):
    """Leave `out` as `edgewit simulate` does when it is interrupted after so many rounds."""
    from edgewit.simulation import from_examples, read_examples, simulate

    steps = []

    def on_round(step):
        steps.append(step)
        if len(steps) == rounds:
            raise Interruption

    with suppress(Interruption):
        data = from_examples(read_examples(table))
        simulate(data, bundle, settings, out=out, cuda=False, on_round=on_round)


def interrupt_sweep(table, bundle, vary, settings, out, runs):
    """Leave `out` as `edgewit sweep --seeds 1` does when it is interrupted after so many runs."""
    from edgewit.simulation import from_examples, read_examples, sweep

    def progress(stage, done, total):
        if (stage, done) == ("Runs", runs):
            raise Interruption

    with suppress(Interruption):
        data = from_examples(read_examples(table), name="ratings.csv", split="validation")
        sweep(data, bundle, vary, settings, seeds=1, out=out, workers=1, progress=progress)
