"""Measuring a device's latency, memory and energy."""
