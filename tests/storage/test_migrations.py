"""Migrations that are Python functions, in both databases."""

from functools import partial

import pytest

from edgewit.storage.database import Database
from edgewit.storage.postgres.database import Postgres

pytestmark = pytest.mark.both_databases

FIRST = ["CREATE TABLE notes (text TEXT);\nINSERT INTO notes VALUES ('kept')"]


@pytest.fixture
def opened(database, tmp_path):
    """Opens a store of the first version, with the migrations that it is given."""
    if database is None:
        Database(tmp_path / "notes", FIRST, create=True).close()
        return partial(Database, tmp_path / "notes")
    with Postgres(database, FIRST, create=True) as new, new.creating():
        return partial(Postgres, database)


def double(database):
    database.execute("UPDATE notes SET doubled = ?", 2 * database.value("SELECT text FROM notes"))
    database.execute("UPDATE notes SET text = doubled")


STEPS = [*FIRST, "ALTER TABLE notes ADD COLUMN doubled TEXT", double, "ALTER TABLE notes DROP COLUMN doubled"]


def test_a_function_runs_once_and_in_its_place_among_the_scripts(opened):
    for _ in range(2):
        with opened(STEPS) as database:
            assert database.version() == 4 and tuple(database.row("SELECT * FROM notes")) == ("keptkept",)


def test_a_function_that_fails_undoes_every_step_before_it(opened):
    with pytest.raises(ZeroDivisionError):
        opened([*STEPS[:3], lambda _: 1 / 0])
    with opened(FIRST) as database:
        assert database.version() == 1 and tuple(database.row("SELECT * FROM notes")) == ("kept",)
