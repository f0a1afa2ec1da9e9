"""The papers' baselines. `python -m benchmarks.baselines --help` lists them."""
