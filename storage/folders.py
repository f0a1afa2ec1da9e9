"""Private folders, files that appear whole or not at all, and one process to a folder."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from ..protocol.errors import EdgewitError


def cache_folder() -> Path:
    return Path(os.environ.get("EDGEWIT_CACHE") or platformdirs.user_cache_path("edgewit")).expanduser()


def sync(path: Path) -> None:
    """Put a file, or a folder's list of names, on the disk."""
    if os.name == "nt":  # Windows cannot open a folder, nor flush a file that is open for reading
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # where fsync leaves data in the drive's own cache
            import fcntl

            with suppress(OSError):  # some file systems, such as network ones, cannot
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def replace_file(path: Path, data: bytes) -> None:
    """Give a file new contents, whole or not at all. It keeps its mode, and a link to it stays one.

    One that was not there is readable by its owner alone.
    """
    path = path.resolve()
    descriptor, name = tempfile.mkstemp(prefix=f".{path.name}-", dir=path.parent)
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        if path.exists():
            shutil.copymode(path, draft)
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a private draft folder, which becomes `path` only if the block succeeds."""
    path = path.resolve()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise EdgewitError(f"{path} already exists and is not an empty folder. Choose another.")
    path.parent.mkdir(parents=True, exist_ok=True)
    # A folder that exists may be a mount point or someone's working folder, so it is filled, not replaced.
    fill = path.exists()
    draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=path if fill else path.parent))
    try:
        yield draft
        for made in draft.rglob("*"):
            sync(made)
        if fill:
            path.chmod(0o700)
            for made in sorted(draft.iterdir()):
                made.rename(path / made.name)
        else:
            draft.rename(path)
        sync(path)
        sync(path.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def sole_use(folder: Path, role: str) -> Iterator[None]:
    """Be the folder's only `role`. The system lets go when the process ends, however it ends."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / f"{role}.lock", mode=0o600)
    try:
        lock.acquire(timeout=0.5)
    except Timeout:
        raise EdgewitError(f"Another {role} is already running on {folder}. Stop it first.") from None
    try:
        yield
    finally:
        lock.release()


def is_in_use(folder: Path, role: str) -> bool:
    """Whether some process has `sole_use` of the folder."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(folder / f"{role}.lock", mode=0o600, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # where the lock cannot be made, no one can have made it
        return False
