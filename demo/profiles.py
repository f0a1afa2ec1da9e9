"""What the demo's devices imitate. The figures are illustrations, not measurements of any hardware."""

import math
from typing import NamedTuple

from .links import LinkQuality

_MBIT = 125_000  # in bytes


class Profile(NamedTuple):
    """Only the threads and the link are imitated. The processor stays this machine's."""

    name: str
    threads: int
    link: LinkQuality

    @property
    def environment(self) -> dict[str, str]:
        """For the agent, which then marks all that it reports as emulated."""
        return {"EDGEWIT_EMULATED": self.name}

    def describe(self) -> str:
        link = self.link
        drops = ", and drop-outs" if math.isfinite(link.mean_bytes_between_cuts) else ""
        return (
            f"an emulated {self.name}: {self.threads} thread{'s' * (self.threads > 1)}, "
            f"{link.up_bytes_per_s / _MBIT:g} Mbit/s up, {link.down_bytes_per_s / _MBIT:g} down, "
            f"a {2000 * link.delay_s:g} ms round trip{drops}"
        )


PROFILES = (
    Profile("laptop", 4, LinkQuality(0.005, 20 * _MBIT, 100 * _MBIT)),
    Profile("Raspberry Pi", 2, LinkQuality(0.02, 5 * _MBIT, 20 * _MBIT)),
    Profile("phone", 1, LinkQuality(0.06, _MBIT, 4 * _MBIT, mean_bytes_between_cuts=80_000, outage_s=1.0)),
)
