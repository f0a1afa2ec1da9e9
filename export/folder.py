"""Putting a finished bundle in place, without ever harming anything else."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from ..models.bundle import MANIFEST, MAX_FILE_BYTES, parse_manifest
from ..protocol.errors import EdgewitError


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `out` if the block succeeds."""
    out = out.resolve()
    _check_replaceable(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(mkdtemp(prefix=f".{out.name}-", dir=out.parent))
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        yield new
        _check_replaceable(out)
        if out.exists():
            out.rename(old)
        new.rename(out)
    finally:
        if old.exists() and not out.exists():
            old.rename(out)
        shutil.rmtree(scratch, ignore_errors=True)


def checkpoints_of(out: Path) -> Path:
    """Where a warm start keeps its checkpoints until the bundle is in place."""
    out = out.resolve()
    return out.parent / f".{out.name}.checkpoints"


def _check_replaceable(out: Path) -> None:
    if out == Path.cwd():
        raise EdgewitError("A bundle cannot replace the current folder. Give --out a new folder.")
    if out.exists() and not (out.is_dir() and _is_empty_or_bundle(out)):
        raise EdgewitError(f"{out} holds something other than a bundle. Give --out a new or empty folder.")


def _is_empty_or_bundle(folder: Path) -> bool:
    names = {entry.name for entry in folder.iterdir()} - {".DS_Store"}
    if not names:
        return True
    if MANIFEST not in names or not names <= {MANIFEST, *MAX_FILE_BYTES}:
        return False
    try:
        parse_manifest((folder / MANIFEST).read_bytes())
    except EdgewitError:
        return False
    return True
