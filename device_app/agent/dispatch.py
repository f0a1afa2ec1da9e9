"""Where a job is done: in a worker process or, if it is light and needs no torch, in the agent's own.

A second interpreter takes more memory than such a job does. But only a process can be ended, and only it
gives back all that it took, so whatever may hang, crash or grow stays in one.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from ...federation.strategies import BUILT_IN
from ...models.bundle import Bundle
from ...protocol.errors import EdgewitError
from ...protocol.settings import Settings
from ...storage.database import StoreError
from ..store import Store
from .library import TorchFault, library_of
from .waiting import Waiter
from .worker import Worker
from .worker_process import IDLE_S, CannotTrain, Encode, Job, Trained, WorkerProcess

log = logging.getLogger(__name__)

LIGHT_BUNDLE_BYTES = 10_000_000
LIGHT_STEPS, LIGHT_EXAMPLES = 10_000, 500_000
"""In all of a round's epochs."""


class JobRunner:
    """Only with `whole_process` is any job done here, since an app's process is not the agent's to fill.

    `poll` is called while a worker process is busy, and raises to stop waiting for it.
    """

    def __init__(self, store: Store, whole_process: bool, poll: Callable[[], None] = lambda: None) -> None:
        self._store, self._whole_process, self._poll = store, whole_process, poll
        self._process, self._waiter = WorkerProcess(store.home), Waiter()
        self._encoding_here: Worker | None = None
        self._kind, self._used_at, self._unreported_cpu_s = "", 0.0, 0.0
        if store.fact(TorchFault).cause:  # the owner may have mended it
            with suppress(StoreError):  # a full disk is for the agent to report and wait out
                store.save(TorchFault())

    def close(self) -> None:
        self._process.close()
        self._waiter.close()
        self.drop_encoder()

    def close_if_idle(self) -> None:
        if time.monotonic() > self._used_at + IDLE_S:
            self._process.close()

    def drop_encoder(self) -> None:
        """Let go of an encoder in this process, so that fitting the personal part can use its memory."""
        self._encoding_here = None

    def end_encoding(self) -> None:
        if self._kind == "encoding":
            self._switch_to("")

    def take_unreported_cpu_s(self) -> float:
        """What worker processes have used, since the last call, on jobs that they never answered."""
        cpu_s, self._unreported_cpu_s = self._unreported_cpu_s, 0.0
        return cpu_s

    def encode(self, job: Encode) -> Trained:
        self._switch_to("encoding")
        if self._whole_process and self._is_light_to_encode(job.trial or self._store.bundle() or ""):
            with self._here("encoding"):
                self._encoding_here = self._encoding_here or Worker(self._store)
                return self._encoding_here.encode(job)
        return self._there(lambda: self._process.encode(job))

    def train(self, job: Job) -> Trained:
        if library_of(self._store).name == "numpy":
            return self._train_on_numpy(job)
        self._switch_to("torch")
        try:
            return self._there(lambda: self._process.train(replace(job, torch=True)))
        except CannotTrain as error:
            cause = error.cause
        trained = self._train_on_numpy(job)  # if this fails too, torch was not to blame
        log.warning("The device trains on NumPy until the agent restarts. With torch, %s", cause)
        self._store.save(TorchFault(cause))
        return trained

    def _train_on_numpy(self, job: Job) -> Trained:
        self._switch_to("numpy")
        if self._whole_process and self._is_light_to_train(job.task.settings):
            with self._here("training"):
                return Worker(self._store).train(job)  # a new one, so that the features are not kept
        return self._there(lambda: self._process.train(job))

    def _is_light_to_encode(self, digest: str) -> bool:
        """A bundle with no layers is. It needs no onnxruntime, which can crash and cannot be unloaded."""
        if library_of(self._store).name == "torch":  # its peak is far higher, so this would save nothing
            return False
        try:
            bundle = Bundle.open(self._store.bundle_path(digest), verify=False)
            return bundle.table is not None and bundle.bytes <= LIGHT_BUNDLE_BYTES
        except EdgewitError:  # a worker meets it too, and says so
            return False

    def _is_light_to_train(self, settings: Settings) -> bool:
        examples = sum(self._store.examples.label_counts().values()) * settings.local_epochs
        most = min(LIGHT_EXAMPLES, LIGHT_STEPS * settings.batch_size)
        return settings.strategy in BUILT_IN and examples <= most

    def _switch_to(self, kind: str) -> None:
        """A worker does one kind of work, so that torch and the encoder are never in memory together."""
        if kind != self._kind:
            self.close()
            self._kind = kind

    @contextmanager
    def _here(self, work: str) -> Iterator[None]:
        self._process.close()
        try:
            yield
        except StoreError:
            raise
        except Exception as error:  # as in a worker process, the device sits out and goes on predicting
            raise CannotTrain(f"the {work} process failed: {type(error).__name__}: {error}") from error

    def _there(self, ask: Callable[[], Trained]) -> Trained:
        try:
            return self._waiter.wait_for(ask, self._watch)
        except Exception:
            self._unreported_cpu_s += max(0.0, self._process.unreported_cpu_s)
            raise
        finally:
            self._used_at = time.monotonic()

    def _watch(self) -> None:
        self._poll()
        self._process.kill_if_hung()
