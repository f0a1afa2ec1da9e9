import csv
import json
import os
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

from benchmarks.harness.releases import RELEASES, Code
from tests.releases.history import unpack_or_skip
from tests.releases.inside.models import save_tiny_model
from tests.rig import rated


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """`unpacked(commit)` is that release, which is unpacked once however many workers there are."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    @cache
    def take(commit):
        with FileLock(root / f"release-{commit}.lock"):
            return stack.enter_context(closing(unpack_or_skip(commit, root / f"release-{commit}")))

    with ExitStack() as stack:
        yield take


@pytest.fixture(params=RELEASES)
def release(request, unpacked):
    """Each release in turn."""
    return unpacked(request.param)


@pytest.fixture(scope="session")
def today():
    with closing(Code()) as code:
        yield code


@pytest.fixture
def once(release):
    """`once(name, make)` is what `make(folder)` returned, through JSON, in the first test to ask for it."""

    def shared(name, make):
        folder = release.path / "shared" / name
        record = folder.with_suffix(".json")
        folder.parent.mkdir(exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not record.exists():
                if folder.exists():  # trying again could cost each test a whole timeout
                    pytest.fail(f"An earlier test could not make {name}. See its error.", pytrace=False)
                folder.mkdir()
                record.write_text(json.dumps(make(folder), default=str))
        return json.loads(record.read_text())

    return shared


@pytest.fixture
def tiny_model(release, once):
    return Path(once("model", lambda folder: release.call(save_tiny_model, release.source, folder)))


@pytest.fixture
def old_bundle(release, once, tiny_model):
    """A bundle that the release exported."""

    def export(folder):
        return release.json("export", tiny_model, "--out", folder / "bundle", "--cpu")["path"]

    return Path(once("bundle", export))


@pytest.fixture
def ratings(once):
    """A table of texts, labelled by six people with different tastes."""

    def write(folder):
        with (folder / "ratings.csv").open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file)
            table.writerow(("text", "label", "user"))
            for person, alpha in enumerate((0.3, 0.6, 0.9, 1.2, 1.5, 1.8)):
                examples = rated(alpha, 60 * person, 120 + 20 * person)
                table.writerows((text, label, f"person-{person}") for text, label in examples)
        return folder / "ratings.csv"

    return Path(once("ratings", write))
