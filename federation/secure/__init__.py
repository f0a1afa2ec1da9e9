"""Secure aggregation: Bonawitz et al. 2017, on the sparse graph of Bell et al. 2020. See docs/privacy.md.

A device's side of one sum is `participant.py`, and the coordinator's is `transcript.py`. `phases.py` makes
those the phases of a round.
"""
