"""The operator's config file: every run setting, with its help as a comment."""

import json
import textwrap
import tomllib
from pathlib import Path

from ..protocol.errors import EdgewitError
from ..protocol.settings import Settings, beyond_defaults, declared, make_settings

CONFIG = "config.toml"


def write_config(folder: Path, settings: Settings) -> None:
    chosen = beyond_defaults(settings)
    lines = [
        "# Run settings. A change counts from the first round after `serve` is started again.",
        "# Defaults are commented out. To change one, take away its # sign.",
    ]
    for setting in declared():
        comment = f"{setting.help} ({setting.allowed})"
        lines += ["", *textwrap.wrap(comment, 100, initial_indent="# ", subsequent_indent="# ")]
        assignment = f"{setting.name} = {json.dumps(getattr(settings, setting.name))}"
        lines.append(assignment if setting.name in chosen else f"# {assignment}")
    (folder / CONFIG).write_text("\n".join(lines) + "\n", encoding="utf-8")


def read_values(path: Path) -> dict[str, object]:
    """The values that a config file sets, not yet checked."""
    data = path.read_bytes()
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"  # as Notepad saves
    try:
        text = data.decode(encoding, errors="replace")  # only comments can hold anything but ASCII
        return tomllib.loads("\n".join(text.splitlines()))
    except tomllib.TOMLDecodeError as error:
        raise EdgewitError(f"{path} is not valid TOML: {error}. Correct that line.") from None


def read_config(folder: Path) -> Settings:
    values = read_values(folder / CONFIG)
    try:
        return make_settings(values)
    except EdgewitError as error:
        raise EdgewitError(f"{folder / CONFIG}: {error}") from None
