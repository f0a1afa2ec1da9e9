"""The commands and the Python that a release's README and docs show, run by today's code."""

import csv
import json
import os
import re
import shutil
import subprocess
import tomllib
import zipfile
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

from benchmarks.harness.releases import Code
from tests.releases.history import latest_only
from tests.releases.inside.programs import run_program
from tests.releases.reader import Reader, blocks, command_lines
from tests.rig import rated

pytestmark = latest_only

WITH_COMMANDS = (
    "README",
    "browser",
    "buffered",
    "bundles",
    "corpus",
    "edge",
    "files",
    "fleet",
    "measuring",
    "owner",
    "performance",
    "postgres",
    "privacy",
    "resting",
    "results",
    "simulation",
    "taste",
)
WITH_PYTHON = ("apps", "bundles", "device", "simulation")

IN_PLACE_OF_DOWNLOADS = {
    '"text-small"': '"my-model"',
    'load_dataset("humicroedit", split': 'from_examples(read_examples("public.csv"), split',
    "load_dataset, sweep": "from_examples, load_dataset, read_examples, sweep",
    "examples=200))": "examples=200), workers=1)",
}


def page_of(release, name):
    return release.source / ("README.md" if name == "README" else f"docs/{name}.md")


def write_table(path, examples, label_column="label"):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", label_column), *examples])


def write_files(folder):
    """The texts that the docs take the reader to have."""
    texts = [text for text, _ in rated(count=90)]
    write_table(folder / "mine.csv", [(t, "urgent" if label == "funny" else "later") for t, label in rated()])
    write_table(folder / "public.csv", rated(count=400))
    write_table(folder / "reviews.csv", rated(start=400, count=60))
    (folder / "banking77").mkdir()
    write_table(folder / "banking77" / "train.csv", rated(count=300), "category")
    for name, lines in (("seeds", 1), ("jokes", 5)):
        (folder / f"{name}.txt").write_text("\n".join(texts[:lines]), encoding="utf-8")
    for name, start in (("news", 30), ("proverbs", 60)):
        (folder / f"{name}.txt").write_text("\n".join(texts[start : start + 30]), encoding="utf-8")
    (folder / "pages").mkdir()
    (folder / "pages" / "jokes.html").write_text("<ul><li>" + "<li>".join(texts[:20]), encoding="utf-8")
    messages = [
        f"3/9/25, 8:01 AM - {('Sam', 'Robin')[place % 2]}: {text} {'😂🍕'[place % 3 % 2]}"
        for place, text in enumerate(texts)
    ]
    with zipfile.ZipFile(folder / "chat.zip", "w") as chat:
        chat.writestr("_chat.txt", "\n".join(messages))


@pytest.fixture
def workspace(release, once, old_bundle, tiny_model, ratings, tmp_path, monkeypatch):
    """Work in a folder with the files that the docs name. The release made its bundles, run and devices."""

    def prepare(folder):
        write_files(folder)
        shutil.copy(ratings, folder)
        shutil.copytree(tiny_model, folder / "my-model")
        for name in ("bundle", "humor", "text", "small", "best"):
            shutil.copytree(old_bundle, folder / name)
        labels = ("--labels", "not_funny,funny,urgent")
        release.init(folder / "fleet", old_bundle, *labels, rounds=1, min_devices=1)
        for name, labels, examples in (("my", "not_funny,funny", rated(count=20)), ("emoji", "emoji", [])):
            home, run = folder / f"{name}-device", release.init(folder / name, old_bundle, "--labels", labels)
            with release.serve(run) as coordinator:
                release.join(home, coordinator.url, run.token, examples)
            release.json("device", "limits", "--no-torch", "--home", home)
        return folder

    folder = shutil.copytree(once("docs", prepare), tmp_path / "workspace")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("EDGEWIT_HOME", str(folder / "my-device"))
    return folder


def test_no_page_with_commands_or_python_is_left_out(release):
    pages = [release.source / "README.md", *(release.source / "docs").glob("*.md")]
    assert {page.stem for page in pages if command_lines(page)} == {*WITH_COMMANDS, "apps", "strategies"}
    assert {page.stem for page in pages if blocks(page, "python")} == {*WITH_PYTHON, "strategies"}


@pytest.mark.parametrize("name", WITH_COMMANDS)
def test_the_commands_of_a_page_succeed(release, today, workspace, name, request):
    with Reader(today, cache(lambda: request.getfixturevalue("empty_database"))) as reader:
        for line in command_lines(page_of(release, name)):
            reader.follow(line)


@pytest.mark.parametrize("name", WITH_PYTHON)
def test_the_python_of_a_page_runs(release, today, workspace, name):
    programs = blocks(page_of(release, name), "python")
    program = "\n".join(["from edgewit.device_app import Device", *programs])
    for shown, local in IN_PLACE_OF_DOWNLOADS.items():
        program = program.replace(shown, local)
    if "export_bundle" in program:
        shutil.rmtree("bundle")
    printed = today.call(run_program, program)
    assert bool(re.search(r"\d\.\d", printed)) == ("print(" in program)


def test_an_app_gets_its_answers(release, today, workspace):
    page = page_of(release, "apps")
    with Reader(today, None) as reader:
        reader.follow(*command_lines(page))
        script = blocks(page, "sh")[1].replace("http://127.0.0.1:8472", json.loads(reader.outputs[0])["url"])
        printed = subprocess.check_output(["sh", "-e", "-c", script], text=True)
    predicted, taught, ranked, added, found, removed = map(json.loads, printed.splitlines())
    assert predicted["scores"].keys() == {"not_funny", "funny"} and taught["label"] == "funny"
    assert ranked[0]["text"] == found["examples"][0]["text"] == taught["text"]
    assert (added["added"], removed["erased"]) == (1, 1)


def test_the_example_strategy_trains(release, workspace, monkeypatch):
    page, site = page_of(release, "strategies"), workspace / "site"
    [(group, points)] = tomllib.loads(*blocks(page, "toml"))["project"]["entry-points"].items()
    (site / "feddyn-1.dist-info").mkdir(parents=True)  # as pip would lay it out
    (site / "feddyn-1.dist-info" / "METADATA").write_text("Name: feddyn\nVersion: 1\n")
    (site / "feddyn-1.dist-info" / "entry_points.txt").write_text(f"[{group}]\nfeddyn = {points['feddyn']}")
    (site / "feddyn.py").write_text(*blocks(page, "python"))
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    with closing(Code()) as today, Reader(today, None) as reader:
        for line in command_lines(page):
            reader.follow(line)
    cells = json.loads(Path("alphas/sweep.json").read_bytes())["cells"]
    assert len({cell["runs"][0]["head_sha256"] for cell in cells}) == 2
