"""The inside of `aggregation.masked`: sums that a small committee of devices opens. See docs/secure.md.

A device's side is `masker.py`, and the coordinator's is `phases.py`. Both build on `seals.py` and `masks.py`.
"""
