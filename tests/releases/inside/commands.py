"""The commands and their parameters, as click holds them."""

from unittest.mock import patch

import click

from benchmarks.harness.releases import run_command


def describe_commands(paths=None):
    """By path, such as "device add": all that are listed, or those of `paths` that exist, hidden or not."""
    with patch.object(click.Command, "main", autospec=True) as main:
        run_command()
    top = main.call_args.args[0]
    commands = {path: _find(top, path) for path in paths or _listed(top, "")}
    return {path: _describe(command) for path, command in commands.items() if command}


def _listed(command, path):
    yield path
    if isinstance(command, click.Group):
        for name in command.list_commands(click.Context(command)):
            yield from _listed(_find(command, name), f"{path} {name}".strip())


def _find(command, path):
    for name in path.split():
        if not isinstance(command, click.Group):
            return None
        command = command.get_command(click.Context(command), name)
    return command


def _describe(command):
    flags, arguments = {}, []
    for parameter in command.get_params(click.Context(command)):
        described = {
            "required": parameter.required,
            "values": 0 if getattr(parameter, "is_flag", False) else parameter.nargs,
            "repeats": parameter.multiple,
            "choices": [str(choice) for choice in getattr(parameter.type, "choices", ())],
            "variable": parameter.envvar,
        }
        if isinstance(parameter, click.Argument):
            arguments.append(described)
        else:
            names = [*parameter.opts, *parameter.secondary_opts]
            flags |= {name: {**described, "names": names} for name in names}
    return {"flags": flags, "arguments": arguments}


def parse_command(*arguments):
    """Check a command line's names, flags and values, and stop short of carrying it out."""
    with patch.object(click.Command, "invoke", autospec=True) as invoke:
        run_command(*arguments)
    return invoke.call_args.args[0].name
