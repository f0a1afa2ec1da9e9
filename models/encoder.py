"""The frozen encoder, from text to standardised features. onnxruntime runs any bundle that has layers."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from ..protocol.errors import EdgewitError
from .bundle import GRAPH, SCALING, Bundle
from .layerless.bag import BagReader
from .layerless.table import MeanFeatures, Table
from .tokens import TextReader, Tokens, Window

Features = NDArray[np.float32]

_MOST_WORKERS = 4


class OnnxGraph:
    """An encoder's ONNX graph, which gives pooled features before scaling."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        import onnxruntime  # here, since a bundle with no layers does without its memory

        # Up to 1.29 at least, Windows builds ignore the variable that this package sets.
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for each text length
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]

    def pool(self, tokens: Tokens) -> Features:
        feed = {name: tokens.inputs[name] for name in self._inputs}
        hidden = cast(Features, self._session.run(["last_hidden_state"], feed)[0])  # [1, tokens, hidden]
        return (tokens.weights @ hidden[0]).ravel()


def pool_windows(graph: OnnxGraph | Table, windows: Sequence[Window]) -> Features:
    """A whole text's features before scaling."""
    first, *others = windows
    pooled = graph.pool(first.tokens) * first.share
    for tokens, share in others:
        pooled += graph.pool(tokens) * share
    return pooled


class Encoder:
    """Gives a text's features. Threads may share it.

    Each text runs alone: dynamic int8 picks its ranges from the whole batch, so a batch would make a
    text's features depend on its neighbours.
    """

    def __init__(self, bundle: Bundle, threads: int = 1) -> None:
        manifest = self.manifest = bundle.manifest
        self.width = manifest.width
        try:
            self.reader = TextReader.of(bundle)
            file, layout = bundle.path / GRAPH, bundle.table
            self._graph = Table(file, layout, manifest.precision) if layout else OnnxGraph(file, threads)
            scaling = load_file(bundle.path / SCALING)
            self._mean = scaling["mean"].astype(np.float32)
            self._deviation = scaling["deviation"].astype(np.float32)
            self._check()
            self._bag = None
            if isinstance(self._graph, Table) and manifest.pooling == "mean" and not manifest.prompt:
                self._bag = BagReader.of(self.reader)
                self._means = MeanFeatures(self._graph, self._mean, self._deviation)
        except Exception as error:  # onnxruntime's and tokenizers' errors have no narrower base
            raise EdgewitError(
                f"The bundle in {bundle.path} cannot be run ({error}). Export or download it again."
            ) from error

    def _check(self) -> None:
        if isinstance(self._graph, Table) and len(self._graph.rows) < self.reader.tokenizer.get_vocab_size():
            raise ValueError("its table has fewer rows than its tokenizer has pieces")
        pooled = self._graph.pool(self.reader.read(""))
        if not pooled.shape == self._mean.shape == self._deviation.shape == (self.width,):
            raise ValueError(f"its graph and scaling do not both have {self.width} features")
        if not (np.isfinite([pooled, self._mean, self._deviation]).all() and (self._deviation > 0).all()):
            raise ValueError("its features are not finite")

    def encode_one(self, text: str) -> Features:
        """Return `[width]` features."""
        return self.read(text)[0]

    def read(self, text: str) -> tuple[Features, bool]:
        """Return `[width]` features, and whether the text is legible."""
        if self._bag and (ids := self._bag.read(text)):
            return self._means.of(ids), True
        windows = self.reader.windows(text)
        features = pool_windows(self._graph, windows)
        features -= self._mean
        features /= self._deviation
        return features, sum(share for tokens, share in windows if tokens.is_legible) >= 0.5

    def encode(
        self,
        texts: Sequence[str],
        progress: Callable[[int, int], None] | None = None,
        *,
        side_by_side: bool = False,
    ) -> Features:
        """Return `[texts, width]` features, calling `progress(done, total)` after each text.

        `side_by_side` runs a text on each of several cores, for someone who is waiting.
        """
        features = np.empty((len(texts), self.width), dtype=np.float32)
        workers = max(min(os.cpu_count() or 1, _MOST_WORKERS, len(texts)), 1) if side_by_side else 1
        with ThreadPoolExecutor(workers) as pool:
            # A table's work holds Python's lock throughout, so threads would only slow it.
            each = pool.map if workers > 1 and isinstance(self._graph, OnnxGraph) else map
            for row, found in enumerate(each(self.encode_one, texts)):
                features[row] = found
                if progress:
                    progress(row + 1, len(texts))
        return features
