"""A run whose URL names a primary server and its standby, and a leader that cannot write."""

from contextlib import suppress
from functools import partial

import pytest
import urllib3

from benchmarks.harness.postgres_server import PostgresServer
from edgewit.coordinator.store import Store
from edgewit.coordinator.store.databases import open_postgres
from edgewit.protocol.errors import EdgewitError
from tests.rig import Rig, until


@pytest.fixture
def servers(postgres):  # which skips the test where there is no PostgreSQL
    """A primary of the test's own, which it may stop for good, and its standby."""
    with PostgresServer(fsync=False) as primary, PostgresServer(fsync=False, standby_of=primary) as standby:
        yield primary, standby


@pytest.fixture
def database(empty_database):
    return empty_database


def retried(action):
    def attempt():
        with suppress(EdgewitError):
            return action()

    return until(attempt)


def train(puppets):
    """All keep checking in, as agents do, since an outage may outlast the time that they count as there."""

    def tasks():
        found = [puppet.check_in().task for puppet in puppets]
        return all(found) and found

    for puppet, task in zip(puppets, retried(tasks), strict=True):
        retried(partial(puppet.train, task=task))


def health(rig):
    return urllib3.request("GET", f"{rig.url}/healthz", retries=False).status


@pytest.mark.by_hand
def test_a_run_waits_out_a_restart_of_the_primary_and_follows_a_promotion(tmp_path, bundle, servers):
    primary, standby = servers
    url = primary.url("postgres").replace(f":{primary.port}/", f":{primary.port},127.0.0.1:{standby.port}/")
    with Rig(tmp_path, bundle, url, by_hand=True) as rig:
        puppets = rig.start(rounds=2, evaluate_every=0).puppets("a", "b")
        replica = rig.enter_context(
            retried(lambda: open_postgres(f"{standby.url('postgres')}?target_session_attrs=any"))
        )
        primary.kill()
        assert [health(rig) for _ in range(3)] == [503] * 3
        with pytest.raises(EdgewitError, match="primary"):
            Store(rig.folder)
        with pytest.raises(EdgewitError, match="primary"), replica.transaction():
            pass

        primary.start()
        until(lambda: health(rig) == 200)
        train(puppets)
        until(lambda: replica.value("SELECT count(*) FROM rounds") == 1)

        primary.kill()
        standby.administer("SELECT pg_promote()")
        train(puppets)
        retried(lambda: rig.run().done)
        assert [each.accepted for each in rig.store.rounds()] == [2, 2] and health(rig) == 200


def test_a_process_that_has_lost_its_writing_connection_hands_the_lead_to_one_that_has_not(rig, postgres):
    store = rig.create().store
    with (
        Store(rig.folder) as other,
        store.serving(lambda: None) as first,
        other.serving(lambda: None) as second,
    ):
        assert first.leads()
        postgres.administer(f"SELECT pg_terminate_backend({store.value('SELECT pg_backend_pid()')}, 5000)")
        with pytest.raises(EdgewitError):
            store.run()
        until(second.leads)
        assert not first.leads()


def test_a_process_that_can_read_but_cannot_connect_to_write_is_not_healthy(rig, postgres, database):
    rig.start()
    name = database.rpartition("/")[2]
    postgres.administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    with rig.store.transaction():  # the server's writer is the one that comes to wait for this
        waiting = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        postgres.administer(f"SELECT pg_terminate_backend({until(lambda: rig.store.value(waiting))}, 5000)")
    until(lambda: health(rig) == 503)
    postgres.administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    until(lambda: health(rig) == 200)
