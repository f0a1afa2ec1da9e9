"""Encoding and training. As a process, it alone imports torch, and ends when its standard input closes."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from ...federation.privacy import normal
from ...federation.queries.bounded.training import descend
from ...federation.queries.training import Learner, train_locally
from ...federation.strategies import strategy_for
from ...federation.strategies.calls import penalty_of
from ...models.arrays import Array
from ...models.head import Head
from ...models.privacy.bounded import Texts
from ...models.privacy.budgets import Purse
from ...models.privacy.holding import without_unused
from ...models.shard import Shard
from ...models.trainer import choose_beta
from ...protocol.messages import Task
from ...protocol.seeds import stable_hash
from ...protocol.tensors import Tensors, pack, unpack
from ...storage.database import StoreError
from ..label_means import fleet_means
from ..model import Model
from ..store import Store
from ..store.facts import Guard, Holding, Revision, Tuning
from .worker_process import Encode, Job, Trained, peak_rss_mb, read_frame, write_frame


class Worker:
    def __init__(self, store: Store) -> None:
        self._store, self._model = store, Model(store)
        self._loaded: tuple[object, np.ndarray, Shard] | None = None
        self._text_ids = np.zeros(0, np.int64)  # by the table's rows

    def encode(self, job: Encode) -> Trained:
        self._model.threads = job.threads
        if job.trial:
            self._model.encoder(job.trial)
        return Trained(self._model.encode_pending(job.texts), b"")

    def train(self, job: Job) -> Trained:
        task, head = job.task, Head.parse(job.head)
        revision, table, shard = self._examples(head)
        if not len(shard):
            return Trained(0, b"")
        features = _in_torch(table, job.threads) if job.torch else table
        penalty, memory = penalty_of(strategy_for(task.settings)), unpack(job.memory) if job.memory else {}
        if task.allowance and task.settings.text_mu:
            return self._descend(task, head, features, shard, memory)
        tuning, key = (
            self._store.fact(Tuning),
            stable_hash(revision, head.feature_id, len(head.labels), len(shard), task.settings),
        )
        if tuning.key != key or tuning.beta is None:
            tuning = Tuning(key, choose_beta(features, head, shard, task.settings, penalty))
            # Beta can be chosen again, so a full disk is left for the agent to report and wait out.
            with suppress(StoreError), self._store.transaction(durable=False):
                if self._store.fact(Revision) == revision:
                    self._store.save(tuning)
        means = fleet_means(self._store, head)
        learner = Learner(shard, tuning.beta or 0.0, memory, self._store.fact(Guard).secret)
        centre = means.centre if means else None
        [(update, memory)] = train_locally(features, head, [learner], task.settings, task.round, centre)
        return Trained(update.examples, pack(update.delta), memory=pack(memory) if memory else b"")

    def _descend(self, task: Task, head: Head, features: Array, shard: Shard, memory: Tensors) -> Trained:
        assert task.allowance and task.settings.text_mu
        accounts = self._store.accounts.of(self._text_ids)._replace(rows=np.arange(len(self._text_ids)))
        shard = without_unused(shard, head, self._store.fact(Holding).unused)
        texts = Texts(
            shard, features.__getitem__, Purse(accounts, task.settings.text_mu, task.allowance.share), normal
        )
        figures, memory = descend(texts, head, fleet_means(self._store, head), task, memory)
        completed = self._text_ids[texts.completed(task.settings, task.allowance)]
        costs = pack({"texts": self._text_ids, "costs": texts.purse.costs, "completed": completed})
        return Trained(len(shard), pack(figures), memory=pack(memory) if memory else b"", costs=costs)

    def _examples(self, head: Head) -> tuple[Revision, np.ndarray, Shard]:
        """The features as one table, read again only when the examples have changed."""
        store = self._store
        with store.snapshot():
            revision = store.fact(Revision)
            key = (
                revision,
                store.features.count(head.feature_id),
                head.feature_id,
                head.labels,
                head.multi_label,
            )
            if self._loaded is None or self._loaded[0] != key:
                self._loaded = None
                shard = store.shards.whole(head)
                text_ids, rows = np.unique(shard.rows, return_inverse=True)
                table, filled = np.empty((len(text_ids), head.width), np.float32), 0
                for block in store.features.blocks(head.feature_id, text_ids.tolist()):
                    table[filled : filled + len(block)] = block
                    filled += len(block)
                self._text_ids = text_ids
                self._loaded = key, table, Shard(shard.device, rows, shard.labels, shard.validation)
        _, table, shard = self._loaded
        return revision, table, shard


def _in_torch(table: np.ndarray, threads: int) -> Array:
    import torch

    torch.set_num_threads(threads)
    return torch.from_numpy(table)


def main(home: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the agent's to handle
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that a library's stray print cannot garble an answer
    with Store(Path(home)) as store:
        worker, reported_s = Worker(store), 0.0
        while frame := read_frame(sys.stdin.buffer):
            job = msgspec.msgpack.decode(frame, type=Job | Encode)
            trained = worker.train(job) if isinstance(job, Job) else worker.encode(job)
            cpu_s = time.process_time() - reported_s
            reported_s += cpu_s
            write_frame(answers, msgspec.structs.replace(trained, cpu_s=cpu_s, peak_rss_mb=peak_rss_mb()))


if __name__ == "__main__":
    main(sys.argv[1])
