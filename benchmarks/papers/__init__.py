"""Reproductions of the papers. The methods that they compare against are in `benchmarks.baselines`."""
