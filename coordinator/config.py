"""The operator's config file: every run setting, with its help as a comment."""

import json
import textwrap
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from ..protocol.defaults import Defaults
from ..protocol.errors import EdgewitError
from ..protocol.settings import (
    Settings,
    beyond_defaults,
    checked_values,
    declared,
    make_settings,
    new_run_defaults,
    starting_values,
)
from ..storage.database import StoreError
from ..storage.folders import replace_file
from ..texts.reading.decoding import encoding_of
from .store import Store
from .store.databases import has_run

CONFIG = "config.toml"
_LAST_SHARED = "config.shared"
"""The values that the database had when this folder's config last agreed with it."""


def write_config(folder: Path, settings: Settings) -> None:
    chosen = beyond_defaults(settings)
    lines = [
        "# Run settings. `edgewit coordinator set` changes them here, and from the next round.",
        "# An edit of your own counts from the first round after the next `set` or `serve`.",
        "# Defaults are commented out, and the run keeps these in later releases.",
        "# To change one, take away its # sign.",
    ]
    for setting in declared():
        comment = f"{setting.help} ({setting.allowed})"
        lines += ["", *textwrap.wrap(comment, 100, initial_indent="# ", subsequent_indent="# ")]
        if setting.name in settings.automatic.split():
            lines.append("# The run chooses this for itself, unless you set it.")
        assignment = (
            f"{setting.name} = {json.dumps(chosen.get(setting.name, getattr(settings, setting.name)))}"
        )
        lines.append(assignment if setting.name in chosen else f"# {assignment}")
    (folder / CONFIG).write_text("\n".join(lines) + "\n", encoding="utf-8")


def read_values(path: Path) -> dict[str, object]:
    """The values that a config file sets, not yet checked."""
    data = path.read_bytes()
    try:
        text = data.decode(encoding_of(data), errors="replace")
        return tomllib.loads("\n".join(text.splitlines()))
    except tomllib.TOMLDecodeError as error:
        raise EdgewitError(f"{path} is not valid TOML: {error}. Correct that line.") from None


def with_values(data: bytes, values: Mapping[str, object], without: Collection[str] = ()) -> bytes:
    """A valid config file with these values. Its comments, other lines and encoding stay as they are."""
    import tomlkit

    encoding = encoding_of(data)
    text = data.decode(encoding, errors="replace")
    lines = text.splitlines()
    for name in values.keys() - tomllib.loads("\n".join(lines)).keys():
        place = next((place for place, line in enumerate(lines) if _is_default_of(name, line)), None)
        if place is not None:
            lines[place] = lines[place].lstrip("# \t")
    document = tomlkit.parse("".join(f"{line}\n" for line in lines))
    document.update(values)
    for name in without:
        document.remove(name)
    ending = "\r\n" if "\r\n" in text else "\n"
    return tomlkit.dumps(document).replace("\n", ending).encode(encoding, errors="backslashreplace")


def _is_default_of(name: str, line: str) -> bool:
    """Whether a line is that setting, commented out."""
    try:
        return list(tomllib.loads(line.lstrip("# \t"))) == [name]
    except tomllib.TOMLDecodeError:
        return False


def read_config(folder: Path, defaults: Defaults) -> Settings:
    values = read_values(folder / CONFIG)
    try:
        return make_settings(values, defaults)
    except EdgewitError as error:
        raise EdgewitError(f"{folder / CONFIG}: {error}") from None


def catch_up(store: Store) -> None:
    """Bring what other hosts have set into this folder's config. Edits that wait there stay, and so win."""
    if store.shared:
        path, shared = store.folder / CONFIG, store.shared.config()
        _rewrite(path, _with_edits(shared, store.folder))
        note_shared(store.folder, shared)


def note_shared(folder: Path, values: Mapping[str, object]) -> None:
    """Call it only once the database has committed them."""
    replace_file(folder / _LAST_SHARED, msgspec.msgpack.encode(values))


def write_shared_config(store: Store, folder: Path) -> None:
    """A new config file, with the values that a store in PostgreSQL has."""
    assert store.shared
    values = store.shared.config()
    write_config(folder, make_settings(values, store.defaults()))
    _rewrite(folder / CONFIG, values)


def _with_edits(shared: Mapping[str, object], folder: Path) -> dict[str, object]:
    own, path = read_values(folder / CONFIG), folder / _LAST_SHARED
    before = msgspec.msgpack.decode(path.read_bytes()) if path.exists() else own
    kept = {name: value for name, value in shared.items() if name in own or name not in before}
    return kept | {name: value for name, value in own.items() if value != before.get(name)}


def _rewrite(path: Path, values: Mapping[str, object]) -> None:
    present = read_values(path)
    if present != values:
        changes = {name: value for name, value in values.items() if value != present.get(name)}
        replace_file(path, with_values(path.read_bytes(), changes, present.keys() - values.keys()))


def inherited_values(path: Path, changes: Mapping[str, object]) -> dict[str, object]:
    """A config file's values with some changes, and those of its run's defaults that a new run lacks."""
    values = read_values(path) | dict(changes)
    if has_run(path.parent):
        with (
            suppress(StoreError),
            Store(path.parent, migrate=False) as store,
        ):  # the file is of use without its run
            given = checked_values(values)
            theirs, ours = store.defaults().beside(given), new_run_defaults().beside(given)
            kept = {
                name: value for name, value in (starting_values() | theirs).items() if value != ours[name]
            }
            kept.pop("text_privacy", None)  # a run is without it only if someone has asked for that
            return kept | values
    return values
