"""NVIDIA GPUs, through NVML. Without the `nvidia-ml-py` package or a driver, there are none."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from .sources import Gauge


class Gpu(NamedTuple):
    """One whole card, whoever is using it. `energy_j` counts from when its driver was loaded."""

    number: int
    name: str
    watts: float | None
    energy_j: float | None
    temperature_c: float | None
    memory_used_mb: float | None


class Nvml(Gauge):
    """Power rather than the energy counter, which moves only every 20-100 ms and needs Volta or newer."""

    source, scope = "nvml", "GPU"

    def watts(self) -> float | None:
        readings = [gpu.watts for gpu in read_gpus() if gpu.watts is not None]
        return sum(readings) if readings else None


def find() -> Nvml | None:
    return None if Nvml().watts() is None else Nvml()


def read_gpus() -> list[Gpu]:
    """Each GPU as it is now. What a card does not report is None."""
    nvml = _library()
    if nvml is None:
        return []

    def gpu(number: int) -> Gpu:
        card = nvml.nvmlDeviceGetHandleByIndex(number)
        return Gpu(
            number,
            nvml.nvmlDeviceGetName(card),
            ask(lambda: nvml.nvmlDeviceGetPowerUsage(card) / 1e3),
            ask(lambda: nvml.nvmlDeviceGetTotalEnergyConsumption(card) / 1e3),
            ask(lambda: nvml.nvmlDeviceGetTemperature(card, nvml.NVML_TEMPERATURE_GPU)),
            ask(lambda: nvml.nvmlDeviceGetMemoryInfo(card).used / 1e6),
        )

    def ask(question: Callable[[], Any]) -> Any:
        try:
            return question()
        except nvml.NVMLError:
            return None

    return [found for n in range(ask(nvml.nvmlDeviceGetCount) or 0) if (found := ask(lambda n=n: gpu(n)))]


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
