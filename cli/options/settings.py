"""The options that give a command its run settings."""

from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ...protocol.settings import Settings


def settings_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--config` and `--set`, which arrive as `config` and `assignments`."""
    command = click.option(
        "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="A run setting. Repeat it for more."
    )(command)
    return click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Start from the settings in another run's config.toml.",
    )(command)


def multi_label_option(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--multi-label`, which arrives among the `assignments`."""

    @wraps(command)
    def with_flag(*, multi_label: bool, assignments: tuple[str, ...], **options: Any) -> Any:
        return command(assignments=assignments + ("multi_label=true",) * multi_label, **options)

    return click.option("--multi-label", is_flag=True, help="A text may have any number of labels.")(
        with_flag
    )


def chosen_values(config: Path | None, assignments: tuple[str, ...]) -> dict[str, object]:
    from ...coordinator.config import inherited_values
    from ...protocol.settings import parse_assignments

    changes = parse_assignments(assignments)
    return inherited_values(config, changes) if config else dict(changes)


def is_multi_label(config: Path | None, assignments: tuple[str, ...]) -> bool:
    from ...protocol.settings import checked_values

    return checked_values(chosen_values(config, assignments)).get("multi_label", False)


def chosen_settings(config: Path | None, assignments: tuple[str, ...]) -> "Settings":
    from ...protocol.settings import make_settings

    return make_settings(chosen_values(config, assignments))


def assignments_of(values: Mapping[str, object]) -> str:
    """Settings as they are typed."""
    return " ".join(f"{name}={str(value).lower()}" for name, value in values.items())
