"""Simulation on a simulated clock, with devices that come, go and take their time."""
