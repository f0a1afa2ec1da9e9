"""Zip archives, which are measured before they are unpacked."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from ...errors import InputError
from ...text import listed, quoted
from ..decoding import MAX_FILE_BYTES

MAX_MEMBERS = 100_000
WORKBOOK_PARTS = {"xl/workbook.xml", "content.xml"}

_DIRECTORY_ENTRY = b"PK\x01\x02"
_READABLE = (".txt", ".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".mbox", ".eml")
_CHAT_NAMES = ("_chat.txt", "result.json")


@contextmanager
def opened_zip(data: bytes, damaged: str) -> Iterator[zipfile.ZipFile]:
    if data.count(_DIRECTORY_ENTRY) > MAX_MEMBERS:  # listing them alone would take long
        raise InputError(f"It is over the limit of {MAX_MEMBERS:,} files. Unpack the one to read.")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield archive
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError, OverflowError):
        raise InputError(damaged) from None


def unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """No more than the member's stated size, which zipfile can hold only these two methods to."""
    if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("It is a zip archive with a password or a rare compression. Unpack it first.")
    with archive.open(member) as file:
        return file.read(member.file_size)


def only_file(data: bytes, warn: Callable[[str], None]) -> tuple[str, bytes] | None:
    """The name and contents of an archive's chat or single table. A workbook has none."""
    damaged = "It is a damaged zip archive, so not a readable xlsx workbook or chat. Export it again."
    with opened_zip(data, damaged) as archive:
        if not WORKBOOK_PARTS.isdisjoint(archive.namelist()):
            return None
        paths = {
            m: PurePosixPath(m.filename.lower()) for m in archive.infolist() if not m.filename.endswith("/")
        }
        paths = {member: path for member, path in paths.items() if not path.name.startswith(".")}
        found = [member for member, path in paths.items() if path.suffix in _READABLE]
        # Documents that were sent in a chat lie beside it.
        chats = [m for m in found if paths[m].name in _CHAT_NAMES]
        chats = chats or [m for m in found if "whatsapp" in paths[m].name and paths[m].suffix == ".txt"]
        found = chats or found
        if not found:
            raise InputError(
                f"It is a zip archive of {listed([m.filename for m in paths]) or 'no files'}, and not a "
                "readable xlsx workbook. Unpack it and give the file of texts, or save it as xlsx or CSV."
            )
        if len(found) > 1:
            raise InputError(
                f"It is a zip archive of several files: {listed([m.filename for m in found])}. "
                "Unpack it, and give one of them, or the folder that holds a folder for each label."
            )
        if found[0].file_size > MAX_FILE_BYTES:
            raise InputError(f"It unpacks to more than {MAX_FILE_BYTES // 2**20} MiB. Unpack and split it.")
        if not chats and len(paths) > 1:
            warn(f"Of its {len(paths):,} files, only {quoted(found[0].filename)} was read.")
        return found[0].filename, unpacked(archive, found[0])
