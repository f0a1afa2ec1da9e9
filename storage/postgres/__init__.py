"""A store in PostgreSQL, which several processes can serve. Importing it needs the `postgres` extra."""

from importlib.util import find_spec

from ...protocol.errors import EdgewitError
from ...protocol.origin import with_extra

if find_spec("psycopg") is None:
    raise EdgewitError(f"PostgreSQL needs psycopg. Run: {with_extra('postgres')}")
