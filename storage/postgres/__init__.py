"""A store in PostgreSQL, which several processes can serve. Importing it needs the `postgres` extra."""

from importlib.util import find_spec

from ...protocol.errors import EdgewitError

if find_spec("psycopg") is None:
    raise EdgewitError("PostgreSQL needs psycopg. In Edgewit's folder, run: pip install '.[postgres]'")
