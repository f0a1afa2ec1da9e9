"""A throw-away PostgreSQL server on loopback, with a standby or a pooler, for tests and benchmarks."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil
import psycopg

_START_S = 60


def programs() -> Path | None:
    """The folder of the server's programs. Debian keeps them off the path."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


def pgbouncer() -> str | None:
    """PgBouncer's program. Debian keeps it off an ordinary user's path."""
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class PostgresServer:
    """Without `fsync` it is quicker, and still loses nothing to a kill. It may be another's standby."""

    def __init__(self, *, fsync: bool = True, standby_of: "PostgresServer | None" = None) -> None:
        found = programs()
        if found is None:
            raise SystemExit("This needs PostgreSQL's server programs. On Debian: apt install postgresql")
        self._programs, self._fsync = found, fsync
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._primary, self.port = standby_of, free_port()
        self.password = standby_of.password if standby_of else secrets.token_hex(12)

    def __enter__(self) -> Self:
        self._root = Path(tempfile.mkdtemp(prefix="edgewit-postgres-"))
        (self._root / "password").write_text(self.password)
        if self._user:
            for path in (self._root, self._root / "password"):
                shutil.chown(path, self._user)
        if self._primary:
            command = f"pg_basebackup -d {self._primary.url('postgres')} --write-recovery-conf -c fast"
        else:
            command = "initdb -U edgewit --pwfile password -A scram-sha-256 -E UTF8 --no-locale"
        if self._run(*command.split(), "-D", "data", "--no-sync").wait():
            raise RuntimeError((self._root / "log").read_text())
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self._root)

    def start(self) -> None:
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        settings["fsync"] = "on" if self._fsync else "off"
        self._process = self._run("postgres", "-D", "data", *(f"--{k}={v}" for k, v in settings.items()))
        self._wait_for(self._process, self.port)

    @contextmanager
    def pooler(self, **settings: object) -> Iterator[int]:
        """Run PgBouncer in front of the server, with these of its settings, and yield its port."""
        port = free_port()
        settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
        settings |= {"auth_type": "scram-sha-256", "auth_file": "users"}
        lines = ["[databases]", f"* = host=127.0.0.1 port={self.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (self._root / "pooler.ini").write_text("\n".join(lines))
        (self._root / "users").write_text(f'"edgewit" "{self.password}"\n')
        with self._run(pgbouncer() or "pgbouncer", "pooler.ini") as process:
            try:
                self._wait_for(process, port)
                yield port
            finally:
                process.kill()

    def _wait_for(self, process: subprocess.Popen, port: int) -> None:
        give_up_at = time.monotonic() + _START_S
        while process.poll() is None and time.monotonic() < give_up_at:
            with suppress(psycopg.OperationalError):
                return psycopg.connect(self.url("postgres"), port=port).close()
            time.sleep(0.05)
        raise RuntimeError((self._root / "log").read_text())

    def kill(self) -> None:
        """End all its processes at once, with no chance to write."""
        server = psutil.Process(self._process.pid)
        server.suspend()  # so that it starts no more
        children = server.children()
        for process in (*children, server):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        while any(map(_is_running, children)):
            time.sleep(0.01)

    def url(self, database: str) -> str:
        return f"postgresql://edgewit:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        """Returns its URL."""
        name = f"run_{secrets.token_hex(6)}"
        self.administer(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url: str) -> None:
        self.administer(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def administer(self, statement: str) -> None:
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program: str, *arguments: str) -> subprocess.Popen:
        with (self._root / "log").open("ab") as log:
            return subprocess.Popen(
                [self._programs / program, *arguments],
                cwd=self._root,
                user=self._user,
                stdout=log,
                stderr=log,
            )


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
