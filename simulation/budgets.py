"""Simulated devices' accounts of their texts, and their noise, which follows from the seed."""

import msgspec
import numpy as np

from ..models.privacy.budgets import Accounts, Purse
from ..models.privacy.holding import Verdict
from ..models.shard import Shard
from ..protocol.messages import Task
from ..protocol.tensors import Tensors


class SimulatedAccounts:
    """`changed` has those that were charged since it was last cleared, as they are stored."""

    def __init__(self) -> None:
        self.accounts: dict[str, Accounts] = {}
        self.changed: dict[str, Tensors] = {}
        self.verdicts: dict[str, tuple[int, Verdict]] = {}
        """Each device's last check of its labels, and what that found."""
        self._rests = 0

    def restore(self, device: str, stored: Tensors) -> None:
        self.accounts[device] = Accounts(*(stored[name] for name in Accounts._fields))
        self.verdicts[device] = msgspec.json.decode(stored["verdict"].tobytes(), type=tuple[int, Verdict])

    def verdict_of(self, device: str) -> tuple[int, Verdict]:
        return self.verdicts.get(device, (0, Verdict()))

    def of(self, shard: Shard, task: Task) -> Accounts:
        rests = task.allowance.rests if task.allowance else self._rests
        if rests > self._rests:
            self.accounts = {name: each._replace(rested=each.spent) for name, each in self.accounts.items()}
        self._rests = rests
        return self.accounts.get(shard.device) or Accounts.new(np.unique(shard.rows))

    def charge(self, device: str, purse: Purse) -> None:
        self._keep(device, purse.accounts._replace(spent=purse.accounts.spent + purse.costs))

    def mark(self, device: str, column: str, rows: np.ndarray, period: int) -> None:
        """Those texts have been `surveyed`, or `learned`, in that period."""
        accounts = self.accounts[device]
        is_marked, first = np.isin(accounts.rows, rows), getattr(accounts, f"first_{column}")
        marks = {
            column: np.where(is_marked, period, getattr(accounts, column)),
            f"first_{column}": np.where(is_marked & ((first == 0) | (period == 0)), period, first),
        }
        self._keep(device, accounts._replace(**marks))

    def _keep(self, device: str, accounts: Accounts) -> None:
        verdict = np.frombuffer(msgspec.json.encode(self.verdict_of(device)), np.uint8)
        self.accounts[device], self.changed[device] = accounts, accounts._asdict() | {"verdict": verdict}

    def follow(self, before: Shard, shard: Shard) -> None:
        """A text that has gone takes its account with it, and one with another label is new to the run."""
        if self.verdict_of(shard.device)[1].contradicts:
            del self.verdicts[shard.device]
        if known := self.accounts.get(shard.device):
            accounts = self.accounts[shard.device] = Accounts.new(np.unique(shard.rows))
            kept = np.isin(known.rows, accounts.rows)
            for column, values in zip(accounts[1:], known[1:], strict=True):
                column[accounts.places(known.rows[kept])] = values[kept]
            is_new = ~np.isin(_examples_of(shard), _examples_of(before))
            for column in ("surveyed", "learned"):
                self.mark(shard.device, column, shard.rows[is_new], 0)

    def most_spent(self) -> float:
        """As mu, by the text that has spent the most."""
        return max((float(each.spent.max(initial=0)) for each in self.accounts.values()), default=0.0) ** 0.5


def _examples_of(shard: Shard) -> np.ndarray:
    """Each example's row and labels as one value."""
    table = np.column_stack([shard.rows, shard.labels]).astype(np.int64, order="C")
    return table.view(f"V{table.itemsize * table.shape[1]}").ravel()
