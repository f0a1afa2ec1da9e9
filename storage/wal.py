"""Keeping SQLite's write-ahead log safe: checkpoints that no write overlaps, on a disk of this machine.

Before version 3.51.3, a commit that restarts the log just as another connection begins a checkpoint can
lose data (https://sqlite.org/wal.html#the_wal_reset_bug). SQLite's automatic checkpoints shut no writer out,
and its other kinds go ahead without the writer's lock if they cannot get it. So `checkpoint` replaces them.
"""

import logging
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from .connections import WRITING, connect

log = logging.getLogger(__name__)

LOG_BYTES = 4 * 2**20
"""A longer log is due for a checkpoint. SQLite cuts the file back to this size when the log restarts."""

_NETWORK_FILE_SYSTEMS = {
    "9p", "afpfs", "afs", "beegfs", "ceph", "cifs", "davfs", "gcsfuse", "glusterfs", "lustre",
    "nfs", "nfs4", "rclone", "s3fs", "smb3", "smbfs", "sshfs", "vboxsf", "vmhgfs-fuse", "webdav",
}  # fmt: skip


def checkpoint(connection: sqlite3.Connection, path: Path) -> None:
    """Copy the log into the file, while a second connection holds the writer's lock and writes nothing.

    If another writer has the lock, or the disk is full, the log stays whole and a later commit tries again.
    """
    with suppress(sqlite3.OperationalError), closing(connect(path, WRITING, wait_s=0)) as guard:
        guard.execute("BEGIN IMMEDIATE")
        connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def warn_of_network_folder(path: Path) -> None:
    """The log needs shared memory and locks, which a file system that machines share may only pretend to."""
    import psutil

    path = path.resolve()
    try:
        mounts = [each for each in psutil.disk_partitions(all=True) if path.is_relative_to(each.mountpoint)]
    except OSError:  # a sandbox may hide the list
        return
    for mount in sorted(mounts, key=lambda each: len(each.mountpoint))[-1:]:
        if mount.fstype.removeprefix("fuse.") in _NETWORK_FILE_SYSTEMS or "remote" in mount.opts.split(","):
            log.warning(
                "%s is on a network file system (%s), where SQLite can lose writes or damage it. "
                "Stop, and move its folder to a disk of this machine.",
                path,
                mount.fstype,
            )
