"""The release that these tests run is really the release, and they never pass for want of it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.harness.releases import ROOT
from tests.releases.history import unpack_or_skip
from tests.releases.inside.names import loaded_files
from tests.releases.puppets import Puppet, play
from tests.rig import rated

NOTE_EACH_FILE_THAT_RUNS = """
import os, sys

notes = open(os.path.join(os.path.dirname(__file__), f"{os.getpid()}.ran"), "w", buffering=1)
sys.addaudithook(lambda event, about: event == "exec" and print(about[0].co_filename, file=notes))
"""


def test_a_release_and_its_training_worker_load_its_files_and_none_of_the_checkout(
    release, old_bundle, tmp_path, monkeypatch
):
    run = release.init(tmp_path / "run", old_bundle, rounds=1, min_devices=3)
    on_path = tmp_path / "on-path"
    on_path.mkdir()
    (on_path / "sitecustomize.py").write_text(NOTE_EACH_FILE_THAT_RUNS)
    (on_path / "edgewit").symlink_to(ROOT)
    monkeypatch.setenv("PYTHONPATH", str(on_path), prepend=os.pathsep)
    with release.serve(run) as coordinator:
        home = release.join(tmp_path / "device", coordinator.url, run.token, rated())
        with release.agent(home) as agent:
            play(coordinator, [Puppet(coordinator, "ann"), Puppet(coordinator, "bo")], agent)

    ran = {
        int(notes.stem): [Path(line).resolve() for line in notes.read_text().splitlines() if line[:1] == "/"]
        for notes in on_path.glob("*.ran")
    }
    [worker] = [pid for pid, files in ran.items() if any(file.match("torch/__init__.py") for file in files)]
    assert worker not in (agent.pid, coordinator.process.pid)
    libraries, source = Path(sys.prefix).resolve(), release.source.resolve()
    for pid in (coordinator.process.pid, agent.pid, worker):
        files = [file for file in ran[pid] if not file.is_relative_to(libraries)]
        assert [file for file in files if file.is_relative_to(source)]
        assert not [file for file in files if file.is_relative_to(ROOT) and not file.is_relative_to(source)]


@pytest.mark.parametrize("side", ["release", "today"])
def test_the_short_commands_of_a_side_load_only_its_own_files(release, today, side):
    code = release if side == "release" else today
    code.edgewit("--help")
    files = list(map(Path, code.call(loaded_files)))
    assert files
    assert not [file for file in files if not file.is_relative_to(code.source.resolve())]


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    done = subprocess.run(["git", "-C", folder, *identity, *arguments], capture_output=True, check=True)
    return done.stdout.decode().strip()


@pytest.mark.parametrize(
    ("ci", "outcome"), [(False, pytest.skip.Exception), (True, pytest.fail.Exception)], ids=["skip", "ci"]
)
@pytest.mark.parametrize(
    ("lack", "reason"),
    [("git", "git is not installed"), ("depth", "git fetch --unshallow"), ("clone", "is not a git clone")],
    ids=["no-git", "shallow-clone", "sdist"],
)
def test_without_history_the_tests_skip_and_say_why_but_fail_in_ci(
    release, tmp_path, monkeypatch, lack, reason, ci, outcome
):
    for name in [name for name in os.environ if name.startswith("GIT_") or name == "CI"]:
        monkeypatch.delenv(name)  # in a git hook, GIT_DIR would lead these commits to the real repository
    if ci:
        monkeypatch.setenv("CI", "true")
    whole = tmp_path / "whole"
    git(tmp_path, "init", "whole")
    for version in ("old", "new"):
        (whole / "README.md").write_text(version)
        git(whole, "add", "README.md")
        git(whole, "commit", "-m", version)
    old = git(whole, "rev-parse", "HEAD~")
    git(tmp_path, "clone", "--depth", "1", whole.as_uri(), "shallow")
    (whole / "sdist").mkdir()
    assert (unpack_or_skip(old, tmp_path / "found", whole).source / "README.md").read_text() == "old"

    if lack == "git":
        monkeypatch.setenv("PATH", str(tmp_path))
    repository = {"git": whole, "depth": tmp_path / "shallow", "clone": whole / "sdist"}[lack]
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match=reason) as raised:
        unpack_or_skip(old, tmp_path / "missing", repository)
    assert raised.type is outcome
