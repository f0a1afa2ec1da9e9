"""NVIDIA GPUs, through NVML. Without the `nvidia-ml-py` package or a driver, there are none."""

from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from .sources import Gauge


class Nvml(Gauge):
    """Power rather than the energy counter, which moves only every 20-100 ms and needs Volta or newer."""

    source, scope = "nvml", "GPU"

    def watts(self) -> float | None:
        readings = watts_by_card()
        return sum(readings.values()) if readings else None


def find() -> Nvml | None:
    return None if Nvml().watts() is None else Nvml()


def watts_by_card() -> dict[int, float]:
    """The power of each whole card, whoever is using it, by its number. One that reports none is left out."""
    readings: dict[int, float] = {}
    if nvml := _library():
        with suppress(nvml.NVMLError):
            for number in range(nvml.nvmlDeviceGetCount()):
                with suppress(nvml.NVMLError):
                    card = nvml.nvmlDeviceGetHandleByIndex(number)
                    readings[number] = nvml.nvmlDeviceGetPowerUsage(card) / 1e3
    return readings


@cache
def _library() -> Any:
    try:
        nvml = import_module("pynvml")
    except ImportError:
        return None
    try:
        nvml.nvmlInit()
    except nvml.NVMLError:
        return None
    return nvml
