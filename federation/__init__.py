"""Rounds as pure steps, which the live coordinator and the simulator both drive. Start at `rounds.py`.

Nothing here knows of SQL, HTTP, a clock or torch.
"""

from .strategies.interface import Strategy, Total

__all__ = ["Strategy", "Total"]
