"""Any encoder of the hub, reading and pooling a text as a bundle does.

`edgewit export` takes only the families that it can fuse, which leaves out the papers' ALBERT and Electra.
"""

import inspect
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

from edgewit.export.recipes import Recipe
from edgewit.models.bundle import SPANS
from edgewit.models.tokens import TextReader

from .data import edited
from .training import Network


class HubEncoder(Network):
    """From rows of `texts` to `[rows, width]` features."""

    def __init__(self, recipe: Recipe, texts: Sequence[str]) -> None:
        super().__init__()
        config = AutoConfig.from_pretrained(recipe.model, trust_remote_code=False)
        if recipe.layers:
            if recipe.layers > config.num_hidden_layers:
                raise ValueError(f"{recipe.model} has only {config.num_hidden_layers} layers.")
            config.num_hidden_layers = recipe.layers
        self.model = AutoModel.from_pretrained(recipe.model, config=config, trust_remote_code=False)
        self.model.pooler = None  # unused, so it must not count as uploaded
        self.width = config.hidden_size * SPANS[recipe.pooling]
        with TemporaryDirectory() as scratch:
            file = Path(scratch, "tokenizer.json")
            tokenizer = AutoTokenizer.from_pretrained(recipe.model, trust_remote_code=False)
            tokenizer.backend_tokenizer.save(str(file))
            reader = TextReader(file, recipe.pooling, recipe.max_length)
        self._tokens = [reader.read(text if recipe.pooling == "edit" else edited(text)) for text in texts]
        self._inputs = self._tokens[0].inputs.keys() & inspect.signature(self.model.forward).parameters.keys()
        self.lengths = np.array([tokens.weights.shape[1] for tokens in self._tokens])

    def forward(self, rows: np.ndarray) -> torch.Tensor:
        longest, batch = self.lengths[rows].max(), [self._tokens[row] for row in rows]

        def padded(arrays: list[np.ndarray]) -> torch.Tensor:
            stack = np.zeros((len(arrays), len(arrays[0]), longest), arrays[0].dtype)
            for place, array in zip(stack, arrays, strict=True):
                place[:, : array.shape[1]] = array
            return torch.from_numpy(stack).to(self.model.device)

        inputs = {name: padded([tokens.inputs[name] for tokens in batch])[:, 0] for name in self._inputs}
        hidden = self.model(**inputs).last_hidden_state  # [rows, tokens, hidden]
        return (padded([tokens.weights for tokens in batch]) @ hidden).flatten(1)
