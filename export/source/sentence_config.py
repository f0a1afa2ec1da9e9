"""The pooling and the prompt that a model's sentence-transformers files ask for."""

from pathlib import PurePosixPath
from typing import Any, NamedTuple

import msgspec

from ...models.bundle import Pooling
from ...protocol.errors import EdgewitError
from .hub import read_settings

_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


class SentenceConfig(NamedTuple):
    """The defaults are for a model that has no such files."""

    modes: tuple[str, ...] = ("mean",)
    prompt: str = ""
    pools_prompt: bool = True

    @property
    def pooling(self) -> Pooling | None:
        """None if a bundle cannot pool as the model asks."""
        match self.modes:
            case ("mean",):
                return "mean"
            case ("cls",):
                return "cls"
        return None


class _Module(msgspec.Struct):
    path: str
    type: str


class _Prompts(msgspec.Struct):
    prompts: dict[str, str | None] | None = None
    default_prompt_name: str | None = None


def read_sentence_config(model: str) -> SentenceConfig:
    """Only the default prompt applies to every text. The others, such as a query's, are for other tasks."""
    modules = read_settings(model, "modules.json", list[_Module]) or []
    folder = next((module.path for module in modules if module.type.endswith(".Pooling")), "1_Pooling")
    if PurePosixPath(folder).is_absolute() or ".." in folder:
        raise EdgewitError(f"{model}'s modules.json names {folder}, which is outside the model.")
    pooling = read_settings(model, str(PurePosixPath(folder, "config.json")), dict[str, Any]) or {}
    named = read_settings(model, "config_sentence_transformers.json", _Prompts) or _Prompts()
    prompt = (named.prompts or {}).get(named.default_prompt_name or "")
    return SentenceConfig(_modes(pooling), prompt or "", pooling.get("include_prompt") is not False)


def _modes(settings: dict[str, Any]) -> tuple[str, ...]:
    """Newer files name the modes, and older ones have a flag for each."""
    if named := settings.get("pooling_mode"):
        return tuple(map(str, named)) if isinstance(named, list) else (str(named),)
    return tuple(mode for flag, mode in _FLAGS.items() if settings.get(flag)) or ("mean",)
