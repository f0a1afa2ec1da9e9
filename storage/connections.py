"""Opening a SQLite file, also on a disk that is full or read-only."""

import sqlite3
from pathlib import Path

WRITING = "mode=rw"
_SHARED_READING = "mode=ro&readonly_shm=1"
_LONE_READING = "immutable=1"


def connect(path: Path, mode: str, wait_s: float = 30) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{path.resolve().as_uri()}?{mode}",
        uri=True,
        timeout=wait_s,
        isolation_level=None,
        check_same_thread=False,
    )
    connection.row_factory = sqlite3.Row
    return connection


def reading_mode(path: Path) -> str:
    """Even a reader of a WAL database creates files, unless they are there or it passes over the log."""
    return _SHARED_READING if log_bytes(path) else _LONE_READING


def stamps(path: Path) -> object:
    """Something that changes whenever anyone writes. A reader that passes over the log cannot else tell."""
    log = _stamp(_log_of(path))
    return _stamp(path), log[0] and log


def log_bytes(path: Path) -> int:
    return _stamp(_log_of(path))[0]


def _log_of(path: Path) -> Path:
    path = path.resolve() if path.is_symlink() else path
    return path.with_name(f"{path.name}-wal")


def _stamp(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
