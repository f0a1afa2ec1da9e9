import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import time
from contextlib import ExitStack

import pytest
from filelock import FileLock
from hypothesis import settings

from benchmarks.harness import proxy
from benchmarks.harness.postgres_server import PostgresServer, pgbouncer, programs
from edgewit.demo.processes import Processes
from edgewit.models.bundle import Bundle
from tests.plugins import forget_plugins, write_plugins
from tests.rig import Rig
from tests.warm_workers import SUBPROCESS

NO_POSTGRES = "PostgreSQL's server programs are not installed (on Debian: apt install postgresql)."
NO_POOLER = "PgBouncer is not installed (on Debian: apt install pgbouncer)."

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def exported(tmp_path_factory, name, **options):
    """A tiny real bundle, exported once however many workers there are."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    with FileLock(root / "bundle.lock"):
        if not (root / name).exists():
            from edgewit.export import export_bundle
            from tests.tiny_model import save_tiny_model

            export_bundle(str(save_tiny_model(root / "tiny-model")), root / name, cuda=False, **options)
    return Bundle.open(root / name)


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return exported(tmp_path_factory, "tiny-bundle")


@pytest.fixture(scope="session")
def one_block(tmp_path_factory):
    """For made-up features, which are as wide as the tiny model."""
    return exported(tmp_path_factory, "one-block", pooled_layers=[2])


@pytest.fixture(autouse=True)
def private_folders(tmp_path_factory, monkeypatch):
    """No test sees the developer's own device, data, cache or battery."""
    root = tmp_path_factory.mktemp("user")
    for name in ("HOME", "DATA", "CACHE", "SYS"):
        monkeypatch.setenv(f"EDGEWIT_{name}", str(root / name.lower()))


@pytest.fixture(autouse=True)
def warm_workers(monkeypatch):
    monkeypatch.setattr("edgewit.device_app.agent.worker_process.subprocess", SUBPROCESS)


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def set_clock(monkeypatch):
    """Puts the time of day so many days ahead, for this process and so for the rig's coordinator."""
    true_time = time.time
    return lambda days: monkeypatch.setattr(time, "time", lambda: true_time() + days * 86_400)


def pytest_configure(config):
    config.addinivalue_line("markers", "both_databases: run on SQLite, and again on PostgreSQL")
    config.addinivalue_line(
        "markers", "by_hand: its rig has text_privacy=off, so that answers can be made up or read"
    )


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_databases") and "database" in metafunc.fixturenames:
        metafunc.parametrize("database", ["sqlite", "postgres"], indirect=True)


def pytest_terminal_summary(terminalreporter):
    for found, missing in ((programs(), NO_POSTGRES), (pgbouncer(), NO_POOLER)):
        if found is None:
            terminalreporter.write_line(f"{missing} Its tests were skipped.", yellow=True)


def do_without(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def nginx():
    if proxy.program() is None:
        do_without("nginx is not installed.")


@pytest.fixture(scope="session")
def postgres():
    if programs() is None:
        do_without(NO_POSTGRES)
    with PostgresServer(fsync=False) as server:
        yield server


@pytest.fixture
def empty_database(postgres):
    url = postgres.new_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture
def pooled(postgres, empty_database):
    """Starts PgBouncer with the settings that it is given, and returns the empty database's URL there."""
    if pgbouncer() is None:
        do_without(NO_POOLER)
    with ExitStack() as running:

        def start(**settings):
            port = running.enter_context(postgres.pooler(**settings))
            return empty_database.replace(f":{postgres.port}/", f":{port}/")

        yield start


@pytest.fixture
def database(request):
    """PostgreSQL's URL, or None for SQLite. A test that is marked `both_databases` gets each."""
    return request.getfixturevalue("empty_database") if getattr(request, "param", "") == "postgres" else None


@pytest.fixture
def rig(tmp_path, bundle, database, request):
    with Rig(tmp_path, bundle, database, bool(request.node.get_closest_marker("by_hand"))) as made:
        yield made


@pytest.fixture
def plugins(tmp_path_factory, monkeypatch):
    """A folder of strategies, which this process has installed and its children have not."""
    folder = write_plugins(tmp_path_factory.mktemp("plugins"))
    monkeypatch.syspath_prepend(folder)
    forget_plugins()
    yield folder
    forget_plugins()
