import json
import subprocess
from importlib.metadata import PathDistribution

import pytest

from edgewit.protocol import origin

WHEEL = "./edgewit-0.2.7+gabc1234-py3-none-any.whl"


@pytest.fixture
def installed_from(tmp_path, monkeypatch):
    def install(record):
        (tmp_path / "METADATA").write_text("Name: edgewit\nVersion: 0.2.7+gabc1234\n")
        (tmp_path / "direct_url.json").write_text(json.dumps(record))
        monkeypatch.setattr(origin, "distribution", lambda _: PathDistribution(tmp_path))
        monkeypatch.setattr(origin, "_ROOT", tmp_path)

    return install


@pytest.mark.parametrize(
    ("record", "source"),
    [
        ({"url": "https://a.example/e", "vcs_info": {"commit_id": "abc"}}, '"git+https://a.example/e@abc"'),
        (
            {"url": "ssh://git@a.example/e", "vcs_info": {"commit_id": "abc"}},
            '"git+ssh://git@a.example/e@abc"',
        ),
        ({"url": "https://secret@a.example/e.whl?key=secret"}, '"https://a.example/e.whl"'),
        ({"url": "file:///private/e", "vcs_info": {"commit_id": "abc"}}, WHEEL),
        ({"url": "file:///private/e.whl"}, WHEEL),
        ({"url": "file:///private/gone"}, WHEEL),
    ],
)
def test_devices_install_what_the_coordinator_has_and_see_no_secret_or_local_path(
    installed_from, record, source
):
    installed_from(record)
    assert origin.device_install() == f"pipx install {source}"
    assert origin.version() == "0.2.7+gabc1234"


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@a.example:team/e.git", "ssh://git@a.example/team/e.git"),
        ("https://ann:secret@a.example/e", "https://a.example/e"),
        ("/srv/e", None),
    ],
)
def test_a_clone_names_its_remote_and_its_commit(installed_from, tmp_path, remote, address):
    installed_from({"url": tmp_path.as_uri()})
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (
        ["init"],
        ["remote", "add", "origin", remote],
        ["commit", "--allow-empty", "--no-gpg-sign", "-m", "One"],
    ):
        subprocess.run([*git, *step], check=True, capture_output=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert origin.device_install() == "pipx install " + (f'"git+{address}@{commit}"' if address else WHEEL)
    assert origin.version().endswith(f"from a clone at {commit[:7]}")
    assert origin.with_extra("ray").endswith(f' "edgewit[ray] @ {tmp_path.as_uri()}"')


@pytest.mark.parametrize(
    ("installer", "python", "command"),
    [
        ("pip\n", "/tools/bin/python", "/tools/bin/python -m pip install"),
        ("uv", "/my tools/bin/python", 'uv pip install --python "/my tools/bin/python"'),
    ],
)
def test_an_extra_goes_into_the_environment_that_runs_edgewit(
    installed_from, tmp_path, monkeypatch, installer, python, command
):
    installed_from({"url": "https://a.example/e.whl"})
    (tmp_path / "INSTALLER").write_text(installer)
    monkeypatch.setattr("sys.executable", python)
    assert origin.with_extra("ray") == f'{command} "edgewit[ray] @ https://a.example/e.whl"'
