"""The token that apps use. It is kept in the home, so that they find it again after a restart."""

import os
import re
import secrets
from pathlib import Path

from ...protocol.errors import EdgewitError
from ...storage.folders import sync

TOKEN_FILE = "api-token"

_TOKEN = re.compile(rb"[\w-]{32,200}")


def kept_token(home: Path) -> str:
    """The home's token, which is made on first use. Only the home's owner can read it."""
    path = home / TOKEN_FILE
    try:
        if not path.exists():
            _write_new(path)
        if os.name != "nt" and path.stat().st_mode & 0o077:  # a copy of a home may have lost the mode
            path.chmod(0o600)
        token = path.read_bytes().strip()
    except OSError as error:
        raise EdgewitError(
            f"Cannot keep the apps' token in {path}: {error.strerror}. Check its disk and its owner."
        ) from None
    if not _TOKEN.fullmatch(token):
        raise EdgewitError(f"{path} does not hold a token. Delete it, and a new one is made.")
    return token.decode()


def _write_new(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:  # another server has just made it
        return
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(secrets.token_hex(24).encode())
        sync(path)
    except BaseException:
        path.unlink()
        raise
