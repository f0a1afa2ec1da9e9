import subprocess
import sys

import click
import pytest

from edgewit.cli.main import edgewit as root
from tests.rig import edgewit, edgewit_json, rated


def commands(group=root, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield (*path, name), command
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))


def test_every_command_has_help_with_an_example():
    for path, command in commands():
        text = " ".join(command.get_help(click.Context(command)).split())
        assert command.help and f"edgewit {' '.join(path)}" in text, path


def test_help_predict_and_feedback_load_neither_torch_nor_flask(rig):
    rig.start().device(examples=rated(count=5))
    home = ["--home", str(rig.root / "device")]
    for arguments in (
        ["--help"],
        ["device", "predict", "Hi", *home],
        ["device", "feedback", "Hi", "funny", *home],
    ):
        command = [sys.executable, "-P", "-X", "importtime", "-m", "edgewit.cli", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "click" in loaded and not loaded & {"torch", "flask", "transformers", "urllib3"}


def test_a_device_from_the_command_line(rig, tmp_path):
    rig.start()
    home = ("--home", tmp_path / "home")
    (tmp_path / "mine.csv").write_text("Joke;Verdict\nNA;Funny\nnull; not_funny\n", encoding="utf-8-sig")
    (tmp_path / "lines.txt").write_text("Second, with a comma\n\x1b[31mThird\n")
    assert (
        edgewit_json("device", "join", rig.url, "--token", rig.keys.token, "--name", "=1+1", *home)["name"]
        == "=1+1"
    )
    add = (
        "device",
        "add",
        tmp_path / "mine.csv",
        "--text-column",
        "joke",
        "--label-column",
        "verdict",
        *home,
    )
    assert [edgewit_json(*add), edgewit_json(*add)] == [
        {"added": 2, "skipped": 0, "changed": 0, "to_rate": 0, "new_labels": [], "warnings": []},
        {"added": 0, "skipped": 2, "changed": 0, "to_rate": 0, "new_labels": [], "warnings": []},
    ]
    predict = ("device", "predict", "First", "--file", tmp_path / "lines.txt", *home)
    assert [row["text"] for row in edgewit_json(*predict)][:2] == ["First", "Second, with a comma"]
    assert "\x1b" not in edgewit(*predict).stdout
    refused = edgewit("device", "forget", *home, input="y\n")
    assert refused.returncode == 1 and "--yes" in refused.stderr
    erased = edgewit("device", "forget", "--yes", *home).stdout
    assert "Erased 2 examples" in erased and "remain in the shared head" in erased
    assert edgewit_json("device", "status", *home)["examples"] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("device predict Hi --home {tmp}/none", "has not joined"),
        ("device join ftp://127.0.0.1 --token ew_1 --home {tmp}/h", "not a coordinator's address"),
        ("coordinator status {tmp}", "not a coordinator's folder"),
        ("coordinator init {tmp}/r --bundle {tmp} --labels a,b", "not a bundle"),
        ("coordinator init {tmp}/r --bundle {bundle} --labels a,A", "Name each label once"),
        ("coordinator init {tmp}/r --bundle {bundle} --labels a,b --set sede=1", "Did you mean seed"),
        ("coordinator init {bundle} --bundle {bundle} --labels a,b", "already exists"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(arguments, cause, tmp_path, bundle):
    done = edgewit(*(word.format(tmp=tmp_path, bundle=bundle.path) for word in arguments.split()))
    assert done.returncode == 1 and cause in done.stderr and len(done.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())
