"""Loading the PyTorch model and its tokenizer from the hub or a folder, with no pickle or remote code."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModel, PreTrainedModel

from ...models.tokens import Tokens
from ...protocol.errors import EdgewitError
from .hub import fetch_file
from .tokenizing import load_tokenizer

FAMILIES = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta")

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"


@dataclass(frozen=True)
class Source:
    model: PreTrainedModel  # already cut to its first layers
    tokenizer: Tokenizer

    @property
    def max_length(self) -> int:
        config = self.model.config
        # The other families number their positions from just after the padding id.
        reserved = 0 if config.model_type in ("bert", "distilbert") else (config.pad_token_id or 0) + 1
        return config.max_position_embeddings - reserved


def pool_batch(model: Any, batch: Sequence[Tokens], layers: Sequence[int] = (-1,)) -> torch.Tensor:
    """[texts, width] features before scaling, as a bundle of this model would give for each text alone."""
    longest = max(tokens.weights.shape[1] for tokens in batch)

    def padded(arrays: Sequence[np.ndarray]) -> torch.Tensor:
        rows = [np.pad(array, ((0, 0), (0, longest - array.shape[1]))) for array in arrays]
        return torch.from_numpy(np.stack(rows)).to(model.device)

    inputs = {name: padded([tokens.inputs[name] for tokens in batch])[:, 0] for name in batch[0].inputs}
    if model.config.model_type != "bert":  # the other families were not trained with segments
        del inputs["token_type_ids"]
    if model.config.num_hidden_layers:
        states = model(**inputs, output_hidden_states=True).hidden_states
        hidden = torch.cat([states[layer] for layer in layers], dim=2)
    else:
        hidden = model.get_input_embeddings()(inputs["input_ids"])
    return (padded([tokens.weights for tokens in batch]) @ hidden).flatten(1)


def load_source(model: str, layers: int | None) -> Source:
    """Load the first `layers` layers. A wrong family or depth is refused before the weights download."""
    with _loading(model) as file:
        config = _read_config(model, file, layers)
        _fetch_weights(model)
        return Source(_load_model(model, file.parent, config), _fitting_tokenizer(model, file.parent, config))


def depth_of(model: str) -> int:
    """How many layers a model has, without its weights."""
    with _loading(model) as file:
        return _read_config(model, file, None).num_hidden_layers


@contextmanager
def _loading(model: str) -> Iterator[Path]:
    """Yield the model's config.json, and explain whatever goes wrong in reading the model."""
    config_file = fetch_file(model, "config.json")
    if config_file is None:
        raise EdgewitError(f"{model} has no config.json. Give a model that `save_pretrained` wrote.")
    try:
        yield config_file
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise EdgewitError(f"{model} cannot be loaded ({cause}). Save or download it again.") from error


def _read_config(model: str, file: Path, layers: int | None) -> Any:
    settings = json.loads(file.read_bytes())
    family = settings.get("model_type") if isinstance(settings, dict) else None
    if family not in FAMILIES:
        raise EdgewitError(f"{model} is of type {family}. Choose a model of type {', '.join(FAMILIES)}.")
    config = AutoConfig.from_pretrained(file.parent, trust_remote_code=False)
    if layers is not None:
        depth = config.num_hidden_layers
        if not 0 <= layers <= depth:
            raise EdgewitError(f"{model} has {depth} layers. Keep from 0 to {depth}, not {layers}.")
        config.num_hidden_layers = layers
    return config


def _fetch_weights(model: str) -> None:
    if fetch_file(model, _WEIGHTS):
        return
    index = fetch_file(model, _INDEX)
    if index is None:
        raise EdgewitError(
            f"{model} has no {_WEIGHTS}, and pickled weights are never loaded. "
            "Save it with `save_pretrained`."
        )
    for shard in sorted(set(json.loads(index.read_bytes())["weight_map"].values())):
        fetch_file(model, shard)


def _load_model(model: str, folder: Path, config: Any) -> PreTrainedModel:
    pooler = {} if config.model_type == "distilbert" else {"add_pooling_layer": False}
    loaded, report = AutoModel.from_pretrained(
        folder,
        config=config,
        dtype=torch.float32,
        attn_implementation="eager",  # the form that onnxruntime's fusion recognises
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
        **pooler,
    )
    if missing := report["missing_keys"]:  # transformers would fill these in at random
        raise EdgewitError(f"{model} lacks weights, such as {min(missing)}. Save or download it again.")
    return loaded.eval()


def _fitting_tokenizer(model: str, folder: Path, config: Any) -> Tokenizer:
    tokenizer = load_tokenizer(model, folder)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    # A token past the embedding table would otherwise fail on a device, on the first text that has it.
    if max(tokenizer.get_vocab().values()) >= config.vocab_size or not tokenizer.encode("").ids:
        raise EdgewitError(f"{model}'s tokenizer does not fit its weights. Save the two together.")
    return tokenizer
