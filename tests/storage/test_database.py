"""Migrations, and files that are not what they should be."""

import pytest

from edgewit.storage.database import Database, StoreError

FIRST = "CREATE TABLE notes (text TEXT NOT NULL)"
SECOND = "ALTER TABLE notes ADD COLUMN size INTEGER;\nUPDATE notes SET size = length(text)"
THIRD = "CREATE INDEX notes_by_size ON notes (size)"


@pytest.fixture
def path(tmp_path):
    with Database(tmp_path / "a store #1?.sqlite3", [FIRST], create=True) as database:
        database.execute_many("INSERT INTO notes VALUES (?)", [("x" * size,) for size in range(300)])
    return database.path


def test_an_old_store_is_migrated_once_with_its_rows_and_then_refused_by_the_old_release(path):
    for _ in range(2):
        with Database(path, [FIRST, SECOND, THIRD]) as database:
            assert database.value("SELECT sum(size) FROM notes INDEXED BY notes_by_size") == sum(range(300))
    before = path.read_bytes()
    with pytest.raises(StoreError, match=r"newer Edgewit \(store version 3; this one reads up to 1\)"):
        Database(path, [FIRST], create=True)
    assert path.read_bytes() == before


def test_a_migration_that_runs_out_of_room_leaves_the_old_version_whole(path):
    too_large = "PRAGMA max_page_count=40;\nINSERT INTO notes (text) VALUES (zeroblob(1000000))"
    with pytest.raises(StoreError, match="Free some space"):
        Database(path, [FIRST, SECOND, too_large])
    with Database(path, [FIRST]) as database:
        assert [tuple(row) for row in database.rows("SELECT * FROM notes")] == [
            ("x" * n,) for n in range(300)
        ]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: b"not a database" * 100,
        lambda data: data[:8192] + bytes(4096) + data[12288:],
        lambda data: data.replace(b"CREATE TABLE", b"CREATE \xff\xfeBLE"),
    ],
    ids=["emptied", "truncated", "another-file", "zeroed-page", "garbled-schema"],
)
def test_a_damaged_store_is_refused_and_left_as_it_is(path, spoil):
    path.write_bytes(damaged := spoil(path.read_bytes()))
    with (
        pytest.raises(StoreError, match=r"is damaged.*Restore a backup"),
        Database(path, [FIRST]) as database,
    ):
        database.check()
    assert path.read_bytes() == damaged


def test_a_copy_holds_what_is_committed_and_nothing_that_is_under_way(path, tmp_path):
    with Database(path, [FIRST]) as writer, Database(path, [FIRST]) as reader:
        writer.execute("INSERT INTO notes VALUES ('only in the log so far')")
        with writer.transaction():
            writer.execute("DELETE FROM notes")
            reader.copy_to(tmp_path / "copy")
    with Database(tmp_path / "copy", [FIRST]) as copy:
        assert copy.value("SELECT count(*) FROM notes") == 301


def test_a_process_that_has_the_store_open_writes_no_more_once_a_newer_release_has_migrated_it(path):
    with Database(path, [FIRST]) as older, Database(path, [FIRST, SECOND]) as newer:
        with pytest.raises(StoreError, match="newer Edgewit"):
            older.execute("INSERT INTO notes (text) VALUES ('with no size')")
        assert newer.value("SELECT count(*) FROM notes") == 300
