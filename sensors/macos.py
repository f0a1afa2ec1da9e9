"""A Mac: `powermetrics` when run as root, and otherwise its battery. `pmset` tells of throttling."""

import re
from shutil import which

from .sources import Gauge
from .system import run


class Powermetrics(Gauge):
    source, scope = "macos", "CPU"

    def watts(self) -> float | None:
        output = run(["powermetrics", "--samplers", "cpu_power", "-n", "1", "-i", "100"])
        found = re.search(r"^CPU Power: (\d+) mW", output or "", re.MULTILINE)
        return int(found[1]) / 1e3 if found else None


class MacBattery(Gauge):
    source, scope, interval_s, lags = "macos", "whole device", 1.0, True

    def watts(self) -> float | None:
        fields = self._fields()
        current, voltage_mv = fields.get("InstantAmperage", ""), fields.get("Voltage", "")
        if fields.get("ExternalConnected") != "No" or not current or not voltage_mv:
            return None
        current_ma = abs(int(current))
        return min(current_ma, 2**64 - current_ma) * int(voltage_mv) / 1e6  # negatives print as unsigned

    def is_present(self) -> bool:
        return "Voltage" in self._fields()

    def _fields(self) -> dict[str, str]:
        output = run(["ioreg", "-r", "-n", "AppleSmartBattery", "-w", "0"]) or ""
        return dict(re.findall(r'"(\w+)" = (-?\d+|(?<=Connected" = )\w+)$', output, re.MULTILINE))


def find() -> Gauge | None:
    if which("powermetrics") and Powermetrics().watts() is not None:
        return Powermetrics()
    return MacBattery() if which("ioreg") and MacBattery().is_present() else None


def throttled() -> bool | None:
    output = which("pmset") and run(["pmset", "-g", "therm"])
    found = re.search(r"CPU_Speed_Limit\s*=\s*(\d+)", output or "")
    return int(found[1]) < 100 if found else None
