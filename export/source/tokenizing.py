"""A model's tokenizer as one file, which splits texts as transformers and sentence-transformers do."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, normalizers
from transformers import AutoTokenizer

from ...protocol.errors import EdgewitError
from ..recipes import RECIPES
from .hub import fetch_file, read_settings

_SETTINGS = "tokenizer_config.json"
_VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt", "sentencepiece.bpe.model")
_PROBES = ("Hello Café", "It's 5 O'CLOCK, naïve Zoë!", "Привет, 世界 नमस्ते")


def load_tokenizer(model: str, folder: Path) -> Tokenizer:
    """From the `folder` that the model's files come to. Settings beside a tokenizer.json overrule it."""
    file = fetch_file(model, "tokenizer.json")
    if file is None:
        if not [name for name in _VOCABULARIES if fetch_file(model, name)]:
            raise EdgewitError(f"{model} has no tokenizer. Save its tokenizer.json beside the weights.")
        for name in (_SETTINGS, "special_tokens_map.json", "added_tokens.json"):
            fetch_file(model, name)
        return _as_transformers(model, folder)
    try:
        tokenizer = Tokenizer.from_file(str(file))
    except Exception as error:  # tokenizers raises nothing narrower
        raise ValueError(f"tokenizer.json: {error}") from error
    if any(model == recipe.model for recipe in RECIPES.values()):  # their settings change nothing
        return tokenizer
    if fetch_file(model, _SETTINGS):
        return _as_transformers(model, folder)
    return _lowering(tokenizer) if _is_lowered(model) else tokenizer


def _as_transformers(model: str, folder: Path) -> Tokenizer:
    try:
        reference = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except ImportError:  # only tokenizers that are written in Python need other packages
        reference = None
    if reference is None or not reference.is_fast:
        named = (read_settings(model, _SETTINGS, dict[str, Any]) or {}).get("tokenizer_class", "tokenizer")
        raise EdgewitError(
            f"{model}'s {named} has no fast form, and devices run only those. Choose another model."
        )
    is_lowered = _is_lowered(model)
    expected = [reference(text.lower() if is_lowered else text).input_ids for text in _PROBES]
    tokenizer = Tokenizer.from_str(reference.backend_tokenizer.to_str())
    tokenizer = _lowering(tokenizer) if is_lowered else tokenizer
    if [tokenizer.encode(text).ids for text in _PROBES] != expected:
        raise EdgewitError(f"A bundle would not split texts as {model} does. Choose another model.")
    return tokenizer


def _is_lowered(model: str) -> bool:
    return bool(
        (read_settings(model, "sentence_bert_config.json", dict[str, Any]) or {}).get("do_lower_case")
    )


def _lowering(tokenizer: Tokenizer) -> Tokenizer:
    own = [tokenizer.normalizer] if tokenizer.normalizer else []
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own])  # pyright: ignore
    return tokenizer
