"""Whether an install resolves from wheels alone, on each platform. Nothing is installed.

    python -m benchmarks.device.wheels [--extra device] [--python 3.13]

pip reads environment markers as the host's, whatever `--platform` says. So pip only picks each wheel, and its
requirements are followed here, by the target's markers. There is no backtracking.
"""

import json
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = Path(__file__).resolve().parents[2] / "pyproject.toml"
MOST_PASSES = 20
SHOWN = ("onnxruntime", "torch")


class Platform(NamedTuple):
    name: str
    sys_platform: str
    system: str
    machine: str
    tags: tuple[str, ...]

    def markers(self, python: str) -> dict[str, str]:
        return {
            "sys_platform": self.sys_platform,
            "platform_system": self.system,
            "platform_machine": self.machine,
            "os_name": "nt" if self.sys_platform == "win32" else "posix",
            "python_version": python,
            "python_full_version": f"{python}.0",
        }


def linux(machine: str) -> Platform:
    """With glibc 2.28. pip does not take older manylinux tags for granted, as it does macOS's."""
    tags = (*(f"manylinux_2_{minor}_{machine}" for minor in range(28, 16, -1)), f"manylinux2014_{machine}")
    return Platform(f"Linux, {machine}", "linux", "Linux", machine, tags)


def mac(version: int, machine: str) -> Platform:
    return Platform(
        f"macOS {version}, {machine}", "darwin", "Darwin", machine, (f"macosx_{version}_0_{machine}",)
    )


PLATFORMS = (
    linux("x86_64"),
    linux("aarch64"),
    Platform("Windows, x86_64", "win32", "Windows", "AMD64", ("win_amd64",)),
    mac(14, "arm64"),
    mac(13, "arm64"),
    mac(13, "x86_64"),
)


class Unresolved(Exception):
    pass


def applying(lines: Iterable[str], markers: dict[str, str], extras: Iterable[str] = ()) -> set[str]:
    """The requirements that apply to the target, without their markers."""
    kept = set()
    for requirement in map(Requirement, lines):
        marker, requirement.marker = requirement.marker, None
        if marker is None or any(marker.evaluate(markers | {"extra": extra}) for extra in ("", *extras)):
            kept.add(str(requirement))
    return kept


def wheels_for(wanted: set[str], platform: Platform, python: str) -> list[dict[str, Any]]:
    """The metadata of the wheels that pip picks."""
    with TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        command = [sys.executable, "-m", "pip", "install", "--dry-run", "--quiet", "--ignore-installed"]
        command += ["--no-deps", "--only-binary", ":all:", "--python-version", python, "--target", scratch]
        command += ["--report", str(report), *(f"--platform={tag}" for tag in platform.tags)]
        done = subprocess.run([*command, *sorted(wanted)], capture_output=True, text=True)
        if done.returncode:
            errors = [line for line in done.stderr.splitlines() if line.startswith("ERROR")]
            raise Unresolved(errors[0] if errors else done.stderr.strip())
        return [item["metadata"] for item in json.loads(report.read_bytes())["install"]]


def resolve(lines: list[str], platform: Platform, python: str) -> dict[str, str]:
    """Each package's version."""
    markers = platform.markers(python)
    wheels: dict[str, dict[str, Any]] = {}
    for _ in range(MOST_PASSES):
        needed, pending = set(), list(applying(lines, markers))
        while pending:
            line = pending.pop()
            if line not in needed:
                needed.add(line)
                more = wheels.get(_name(line), {}).get("requires_dist", ())
                pending += applying(more, markers, Requirement(line).extras)
        unmet = {_name(line) for line in needed if not _is_met(line, wheels)}
        if not unmet:
            return {name: wheels[name]["version"] for name in map(_name, needed)}
        picked = wheels_for({line for line in needed if _name(line) in unmet}, platform, python)
        wheels |= {_name(wheel["name"]): wheel for wheel in picked}
    raise Unresolved(f"The requirements did not settle in {MOST_PASSES} passes.")


def _name(line: str) -> str:
    return canonicalize_name(Requirement(line).name)


def _is_met(line: str, wheels: dict[str, dict[str, Any]]) -> bool:
    wheel = wheels.get(_name(line))
    return wheel is not None and Requirement(line).specifier.contains(wheel["version"], prereleases=True)


@click.command()
@click.option("--extra", type=click.Choice(["device"]), help="Also resolve this extra. Its wheels are large.")
@click.option("--python", default="3.11", show_default=True)
@click.option("--only", default="", help="Only the platforms whose names hold this.")
def main(extra: str | None, python: str, only: str) -> None:
    project = tomllib.loads(PROJECT.read_text(encoding="utf-8"))["project"]
    lines = project["dependencies"] + (project["optional-dependencies"][extra] if extra else [])
    failed = False
    for platform in (platform for platform in PLATFORMS if only in platform.name):
        try:
            versions = resolve(lines, platform, python)
        except Unresolved as error:
            failed = True
            click.echo(f"{platform.name}: does not resolve. {error}")
            continue
        shown = ", ".join(f"{name} {versions[name]}" for name in SHOWN if name in versions)
        click.echo(f"{platform.name}: {len(versions)} wheels, with {shown}")
    sys.exit(failed)


if __name__ == "__main__":
    main()
