"""The inside of `aggregation.masked`: Bonawitz et al. 2017, on the sparse graph of Bell et al. 2020.

A device's side of one sum is `participant.py`, which `masker.py` takes through its tasks. The coordinator's
is `transcript.py`, which `phases.py` takes through a round's phases. See docs/privacy.md.
"""
