"""Writing a simulation as a coordinator's folder, which the dashboard opens and the simulator resumes."""

import time
from collections import Counter
from pathlib import Path

from ..coordinator import tokens
from ..coordinator.folder import create_run
from ..coordinator.rounds import RunState
from ..coordinator.stages import apply_settings
from ..coordinator.store import STORE, Store, as_json
from ..models.bundle import Bundle
from ..models.head import Head
from ..protocol.errors import EdgewitError
from ..protocol.settings import Settings
from .fleet import Federation, Step

_SAVE_EVERY_S = 1.0


class Journal:
    """`identity` is a hash of all that decides the run, so that a folder is never resumed as another's."""

    def __init__(
        self,
        folder: Path,
        identity: str,
        bundle: Bundle,
        head: Head,
        settings: Settings,
        fleet: Federation,
    ) -> None:
        if not (folder / STORE).exists():
            create_run(folder, bundle, head, settings, simulation=identity)
        self.store = Store(folder)
        if self.store.run().id != identity:
            self.store.close()
            raise EdgewitError(
                f"{folder} holds a different run. Choose another --out, or delete that folder."
            )
        self._unsaved: list[Step] = []
        self._saved_at = time.monotonic()
        with self.store.transaction():
            apply_settings(self.store, self.store.run(), fleet.settings)
            self.store.execute_many(
                "INSERT OR IGNORE INTO devices (name, nonce_hash, enrolled_at, state, examples) "
                "VALUES (?, '', ?, 'simulated', ?)",
                [(device.device, time.time(), len(device.trained_on(settings))) for device in fleet.devices],
            )

    def reached(self) -> tuple[RunState, Head | None]:
        """The state to go on from, and the best head so far."""
        run = self.store.run()
        return self.store.state(run), self.store.head(run.best) if run.best else None

    def record(self, step: Step) -> None:
        self._unsaved.append(step)
        if time.monotonic() > self._saved_at + _SAVE_EVERY_S:
            self._save()

    def operator_token(self) -> str:
        return tokens.issue(self.store, "operator")

    def close(self) -> None:
        with self.store:
            self._save()

    def _save(self) -> None:
        steps, self._unsaved, store = self._unsaved, [], self.store
        if not steps:
            return
        state, best = steps[-1].state, steps[-1].best
        with store.transaction(durable=False):
            run = store.save_run(
                store.run(), round=state.round, head=state.head.sha256, best=best and best.sha256
            )
            for step in steps:
                store.add_head(step.state.head, run.bundle)
                store.save_round(step.record)
            store.save_momentum(state.momentum)
            turns = Counter(name for step in steps for name in step.cohort)
            latest = {name: metrics for step in steps for name, metrics in step.results.items()}
            store.execute_many(
                "UPDATE devices SET accepted = accepted + ?, metrics = coalesce(?, metrics) WHERE name = ?",
                [(count, as_json(latest.get(name)), name) for name, count in turns.items()],
            )
            store.prune(run)
        self._saved_at = time.monotonic()
