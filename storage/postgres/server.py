"""Reaching a PostgreSQL database by its URL, and saying what went wrong without the password."""

import re
import secrets

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ...protocol.errors import EdgewitError
from ..sql import StoreError

SCHEMA = "edgewit"

SILENCE_S = 5
"""The database ends the session of a process that holds a lock and says nothing for this long."""

LOCKS = int.from_bytes(b"Edge")
"""The first key of every advisory lock. The second is one of those below."""
WRITING, LEADING, SERVING = 1, 2, 3

_OLDEST = 14  # it brought idle_session_timeout
_POOLER_TRIALS = 4
_PROCESS = f"edgewit {secrets.token_hex(6)}"
_UNLESS_GIVEN = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
    "tcp_user_timeout": 10_000,
    "target_session_attrs": "read-write",  # of several hosts, this finds the primary
}
_SESSION = (
    f"SET search_path = {SCHEMA}; SET lock_timeout = '30s'; SET jit = off; "
    f"SET idle_in_transaction_session_timeout = '{SILENCE_S}s'; SET idle_session_timeout = 0; "
    "SET default_transaction_isolation = 'read committed'; "
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)
_NOT_A_URL = (
    "That is not a database's URL. Give one such as postgresql://edgewit@db.local/fleet. "
    "Put a password in PGPASSWORD or ~/.pgpass, or percent-encode it."
)


class Server:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.ProgrammingError:  # its message quotes the URL
            raise EdgewitError(_NOT_A_URL) from None
        host, port, database = (str(given.get(part, "")) for part in ("host", "port", "dbname"))
        # A password with a bare @ or / in it spills into these parts, which messages show.
        if not re.match("postgres(ql)?://", url) or "@" in host + database or re.search(r"[^\d,]", port):
            raise EdgewitError(_NOT_A_URL)
        user = f"{given['user']}@" if "user" in given else ""
        self.name = f"postgresql://{user}{host}{port and ':'}{port}/{database}"
        ours = {"application_name": _PROCESS, "client_encoding": "UTF8"}
        self._parameters = make_conninfo("", **{**_UNLESS_GIVEN, **given, **ours})

    def connect(self) -> psycopg.Connection:
        """Open a connection that has a session of its own, with the settings that the stores rely on."""
        connection = self._dial()
        try:
            if connection.info.server_version < _OLDEST * 10_000:
                raise StoreError(f"{self.name} is too old. Use PostgreSQL {_OLDEST} or later.")
            if connection.info.parameter_status("server_encoding") != "UTF8":
                raise StoreError(f"{self.name} cannot hold every text. Create it with the encoding UTF8.")
            if session_id(connection) != connection.info.backend_pid:  # a pooler makes up the latter
                self._refuse_shared_sessions(connection)
            connection.execute(_SESSION.encode())
        except BaseException as error:
            connection.close()
            raise (self.explained(error) if isinstance(error, psycopg.Error) else error) from None
        return connection

    def _dial(self) -> psycopg.Connection:
        try:
            return psycopg.connect(self._parameters, autocommit=True, cursor_factory=psycopg.RawCursor)
        except psycopg.Error as error:
            raise StoreError(
                f"Cannot connect to {self.name}: {_cause(error)}. Check that the primary server is running, "
                "and the URL and the password."
            ) from None

    def _refuse_shared_sessions(self, connection: psycopg.Connection) -> None:
        """Raise unless the pooler gives each client one session, which no other client gets.

        A pooler that lends out the session last used gives two clients the same one. A pooler that lends out
        its sessions in turn gives one client several. This only reads, so it leaves nothing in any of them.
        """
        # If the pooler's mode is changed later, a prepared statement's name could stand for another client's.
        connection.prepare_threshold = None
        own, others = set[int](), set[int]()
        with self._dial() as other:
            for _ in range(_POOLER_TRIALS):
                own |= {session_id(connection), session_id(connection)}
                others |= {session_id(other), session_id(other)}
        if len(own) > 1 or len(others) > 1 or own == others:
            raise StoreError(
                f"{self.name} is behind a pooler in transaction mode, such as PgBouncer, which shares "
                "sessions among its clients and so would damage a run. Nothing was written. Connect to the "
                "server directly, or through a pool in session mode."
            )

    def explained(self, error: psycopg.Error) -> Exception:
        """A StoreError for whatever is not a fault in the SQL."""
        match error:
            case errors.LockNotAvailable():
                advice = "Another process is holding it. Try again."
            case errors.DiskFull() | errors.IoError():
                advice = "Its disk is full or failing. Nothing stored is lost. Free some space."
            case errors.InsufficientPrivilege():
                advice = "Connect as the database's owner."
            case errors.ReadOnlySqlTransaction():
                advice = "Connect to the primary server."
            case errors.UndefinedTable():
                advice = "Its run may have been moved out of it."
            case errors.DataCorrupted() | errors.IndexCorrupted():
                advice = "It is damaged. Restore a backup of it."
            case psycopg.OperationalError() | errors.IdleInTransactionSessionTimeout():
                advice = "Try again."
            case _:
                return error
        unwritable = isinstance(error, errors.DiskFull | errors.IoError)
        return StoreError(f"Cannot use {self.name}: {_cause(error)}. {advice}", unwritable=unwritable)


def session_id(connection: psycopg.Connection) -> int:
    """The id of the server's process that answers this connection just now."""
    [(process,)] = connection.execute("SELECT pg_backend_pid()", prepare=False).fetchall()
    return process


def is_read_only(connection: psycopg.Connection) -> bool:
    """Whether the server has said that it is a standby, or that it takes no writes."""
    return "on" in map(connection.info.parameter_status, ("in_hot_standby", "default_transaction_read_only"))


def _cause(error: psycopg.Error) -> str:
    return " ".join((error.diag.message_primary or str(error)).partition("\n")[0].split()).rstrip(".")
