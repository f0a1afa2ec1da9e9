"""A run whose database is behind PgBouncer."""

import threading
from contextlib import ExitStack

import psycopg
import pytest

from edgewit.coordinator.moving import attach, move_to_postgres
from edgewit.coordinator.store import STORE, Store
from edgewit.coordinator.store.databases import open_postgres, url_of
from edgewit.protocol.errors import EdgewitError
from tests.rig import Rig, until

CAUSE = "pooler in transaction mode"


def open_server_connections(url, count):
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(psycopg.connect(url)).execute("SELECT")


@pytest.mark.parametrize(
    ("settings", "servers"),
    [
        ({"pool_mode": "transaction"}, 0),
        ({"pool_mode": "transaction"}, 4),
        ({"pool_mode": "transaction", "default_pool_size": 1}, 1),
        ({"pool_mode": "transaction", "server_round_robin": 1}, 2),
        ({"pool_mode": "transaction", "server_round_robin": 1}, 3),
        ({"pool_mode": "statement"}, 0),
    ],
)
def test_a_pooler_that_shares_sessions_is_refused_and_they_are_left_as_they_were(pooled, settings, servers):
    url = pooled(**settings)
    open_server_connections(url, servers)
    with pytest.raises(EdgewitError, match=CAUSE):
        open_postgres(url, create=True)
    with psycopg.connect(url, autocommit=True) as another_program:
        for _ in range(4):
            assert "edgewit" not in another_program.execute("SHOW search_path").fetchone()[0]


def test_no_run_is_made_moved_or_served_through_such_a_pooler(rig, bundle, pooled, empty_database, tmp_path):
    url = pooled(pool_mode="transaction")
    with Rig(tmp_path / "new", bundle, url, by_hand=True) as new, pytest.raises(EdgewitError, match=CAUSE):
        new.create()
    rig.create().store.close()
    with pytest.raises(EdgewitError, match=CAUSE):
        move_to_postgres(rig.folder, url)
    assert not new.folder.exists() and (rig.folder / STORE).exists()
    move_to_postgres(rig.folder, empty_database)
    for folder in (rig.folder, tmp_path / "second"):
        with pytest.raises(EdgewitError, match=CAUSE):
            attach(folder, url)
    assert url_of(rig.folder) == empty_database and not (tmp_path / "second").exists()


@pytest.mark.by_hand
def test_a_run_is_served_through_a_pooler_in_session_mode(tmp_path, bundle, pooled):
    with Rig(tmp_path, bundle, pooled(pool_mode="session"), by_hand=True) as rig:
        for puppet in rig.start(rounds=1, evaluate_every=0).puppets("a", "b"):
            puppet.train()
        until(lambda: rig.run().done)
        rig.halt()
        heard = threading.Event(), threading.Event()
        with Store(rig.folder) as other, rig.store.serving(heard[0].set) as own, other.serving(heard[1].set):
            own.ring()
            assert heard[1].wait(30) and not heard[0].is_set()
        # A pooler that is switched to transaction mode would run one client's statement for another.
        assert rig.store.value("SELECT count(*) FROM pg_prepared_statements") == 0
