"""Checkpoints of SQLite's log, and folders that are unfit for it."""

import sqlite3
from contextlib import closing

import psutil
import pytest

from edgewit.storage.connections import log_bytes
from edgewit.storage.database import Database
from edgewit.storage.wal import LOG_BYTES

SCHEMA = ["CREATE TABLE blobs (data BLOB)"]


@pytest.fixture
def blobs(tmp_path):
    with Database(tmp_path / "blobs", SCHEMA, create=True) as database:
        yield database


def add_mebibyte(database):
    database.execute("INSERT INTO blobs VALUES (zeroblob(?))", 2**20)


def can_write(path):
    with closing(sqlite3.connect(path, timeout=0)) as other:
        try:
            return bool(other.execute("BEGIN IMMEDIATE"))
        except sqlite3.OperationalError:
            return False


def test_the_log_reaches_the_file_only_while_every_writer_is_shut_out_and_it_stays_short(blobs):
    statements = []
    blobs._connection.set_trace_callback(lambda sql: statements.append((sql, can_write(blobs.path))))
    checkpoints = 0
    for _ in range(20):
        before = blobs.path.stat().st_size
        statements.clear()
        add_mebibyte(blobs)
        guarded = [not is_open for sql, is_open in statements if "wal_checkpoint" in sql]
        assert guarded == ([True] if blobs.path.stat().st_size > before else [])
        assert log_bytes(blobs.path) < LOG_BYTES + 2**21
        checkpoints += len(guarded)
    assert checkpoints == 5


def test_a_long_read_holds_up_no_write_and_the_log_is_cut_back_after_it(blobs):
    with Database(blobs.path, SCHEMA) as reader, reader.snapshot():
        reader.value("SELECT count(*) FROM blobs")
        for _ in range(8):
            add_mebibyte(blobs)
        assert log_bytes(blobs.path) > 2 * LOG_BYTES
    for _ in range(2):
        add_mebibyte(blobs)
    assert log_bytes(blobs.path) == LOG_BYTES and blobs.value("SELECT count(*) FROM blobs") == 10


@pytest.mark.skipif(not psutil.LINUX, reason="it writes a table of mounts as Linux has it")
@pytest.mark.parametrize(
    ("outer", "inner", "named"),
    [("ext4", "nfs4", "nfs4"), ("ext4", "fuse.sshfs", "fuse.sshfs"), ("nfs4", "ext4", None)],
)
def test_a_network_folder_is_named(blobs, tmp_path, monkeypatch, caplog, outer, inner, named):
    (tmp_path / "self").mkdir()
    mounts = {tmp_path: inner, "/": outer, f"{tmp_path}/blo": "cifs"}
    (tmp_path / "self" / "mounts").write_text(
        "".join(f"a {at} {kind} rw 0 0\n" for at, kind in mounts.items())
    )
    monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path))
    blobs.check()
    assert f"network file system ({named})" in caplog.text if named else not caplog.text
