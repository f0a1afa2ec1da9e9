"""What a device says of its hardware. Nothing in it names the machine or its owner."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import psutil

from ..protocol.messages import Hardware, as_line


def describe_hardware() -> Hardware:
    def name(text: str) -> str:
        return as_line(text, 64) or "unknown"

    emulated = os.environ.get("EDGEWIT_EMULATED")
    return Hardware(
        system=name("Android" if "ANDROID_ROOT" in os.environ else platform.system()),
        machine=name(platform.machine()),
        processor=name(_processor()),
        cores=os.cpu_count() or 1,
        memory_mb=psutil.virtual_memory().total // 10**6,
        emulated=name(emulated) if emulated else None,
    )


def _processor() -> str:
    with suppress(OSError):
        info = Path("/proc/cpuinfo").read_text(errors="replace")
        for field in ("Model", "model name", "Hardware"):  # a Raspberry Pi's, x86's and Android's
            if found := re.search(rf"^{field}\s*: (.+)$", info, re.MULTILINE):
                return found[1]
    return platform.processor() or platform.machine()
