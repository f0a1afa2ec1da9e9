"""The `edgewit` command. A command's module is imported only when it is asked for."""

import atexit
import errno
import gc
import sys
from importlib import import_module

import click

from ..protocol.errors import EdgewitError
from ..texts.errors import InputError
from .output import escape_what_cannot_be_printed, say

_COMMANDS = ("demo", "export", "coordinator", "device", "simulate", "sweep", "choose", "data", "corpus")
_OPTIONAL_MODULES = (
    "torch",
    "transformers",
    "optimum",
    "onnx",
    "pooch",
    "rapidfuzz",
    "selectolax",
    "sklearn",
    "cloudpickle",
    "joblib",
    "matplotlib",
    "threadpoolctl",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return getattr(import_module(f".{cmd_name}", __package__), cmd_name)


def _show_version(context: click.Context, _: click.Parameter, is_asked: bool) -> None:
    if is_asked:
        from ..protocol.origin import version

        click.echo(f"edgewit, version {version()}")
        context.exit()


@click.group(cls=_Commands, epilog="Example: edgewit demo")
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version.",
)
def edgewit() -> None:
    """Learn personal text classifiers without the text leaving the device."""


def main() -> None:
    """Run a command, and turn whatever a person can put right into one line."""
    atexit.register(gc.freeze)  # collecting every module on the way out is a tenth of a cold prediction
    escape_what_cannot_be_printed()
    try:
        return edgewit(prog_name="edgewit")
    except (EdgewitError, InputError) as error:
        problem = str(error)
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        if missing not in _OPTIONAL_MODULES:
            raise
        from ..protocol.origin import with_extra

        problem = f"This command needs {missing}. Run: {with_extra('coordinator')}"
    except OSError as error:
        remedy = (
            "Free some space and try again." if error.errno == errno.ENOSPC else "Check it and try again."
        )
        problem = f"{error.filename or 'A file or connection'}: {error.strerror or error}. {remedy}"
    say(f"Error: {problem}")
    sys.exit(1)
