"""A model's files, from a folder or from the Hugging Face hub."""

from pathlib import Path
from typing import TypeVar

import msgspec
from huggingface_hub import errors as hub_errors
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from ...protocol.errors import EdgewitError
from ..recipes import RECIPES

_Settings = TypeVar("_Settings")


def fetch_file(model: str, name: str) -> Path | None:
    """Return one of the model's files, downloaded if need be, or None when it has no such file."""
    if Path(model).is_dir():
        return Path(model, name) if Path(model, name).is_file() else None
    try:
        return Path(hf_hub_download(model, name))
    except hub_errors.LocalEntryNotFoundError as error:
        # A mirror may answer with a plain 404. Offline, the cache knows what the hub has said was absent.
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if name != "config.json" and (status == 404 or try_to_load_from_cache(model, name) is not None):
            return None
        if name != "config.json":
            raise EdgewitError(
                f"The hub did not supply {model}'s {name}, nor say that there is none. "
                "Check the connection and try again, or give a folder that holds the model."
            ) from error
        raise EdgewitError(
            f"{model} is not a recipe ({', '.join(RECIPES)}) or a folder, and the hub did not supply it. "
            "Check the name and the connection, or give a folder that holds the model."
        ) from error
    except hub_errors.EntryNotFoundError:
        return None
    except (hub_errors.HFValidationError, hub_errors.HfHubHTTPError) as error:
        raise EdgewitError(
            f"{model} is not a recipe ({', '.join(RECIPES)}), a folder, or a model that the hub will "
            "supply. Check the name; a private model needs `hf auth login`."
        ) from error


def read_settings(model: str, name: str, kind: type[_Settings]) -> _Settings | None:
    file = fetch_file(model, name)
    try:
        return None if file is None else msgspec.json.decode(file.read_bytes(), type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise EdgewitError(f"{model}'s {name} cannot be read ({error}). Save or download it again.") from None
