"""From a path to bytes, and from bytes to characters."""

import re
from collections.abc import Callable
from pathlib import Path

from ..errors import InputError
from ..text import quoted, unix_lines

MAX_FILE_BYTES = 64 * 2**20

_SAMPLE_CHARS = 2**16
_SAVE_AS = "Save its contents as CSV, xlsx or plain text."
_FROM_ARROW = "an Arrow file. Save the data set with to_parquet() or to_json()."
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": f"an old or password-protected Office file. {_SAVE_AS}",
    b"\x1f\x8b": "a gzip archive. Unpack it first.",
    b"BZh91AY&SY": "a bzip2 archive. Unpack it first.",
    b"\xfd7zXZ\x00": "an xz archive. Unpack it first.",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive. Unpack it first.",
    b"PK\x05\x06": "an empty zip archive. Export it again.",
    b"version https://git-lfs.": "a Git LFS pointer, not the data. Run `git lfs pull`, or download the file.",
    b"%PDF-": f"a PDF. {_SAVE_AS}",
    b"{\\rtf": f"rich text. {_SAVE_AS}",
    b"ARROW1\x00\x00": _FROM_ARROW,
    b"\xff\xff\xff\xff": _FROM_ARROW,
}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")


def read_bytes(path: Path) -> bytes:
    """Read once and without seeking, so that a pipe works too."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"It cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(
            f"It is over the limit of {MAX_FILE_BYTES // 2**20} MiB. "
            "Split it, or if it is a chat, export it without media."
        )
    return data


def encoding_of(data: bytes) -> str:
    """The name of a Python codec, which also reads and writes any byte order mark."""
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    guesses = chardet.detect_all(data, True, max_bytes=MAX_FILE_BYTES, encoding_era=era, compat_names=False)
    # A few Western accents fit several code pages about equally, and Windows-1252 is by far the commonest.
    found = max(guesses, key=lambda each: each["confidence"] + 0.01 * (each["encoding"] == "cp1252"))[
        "encoding"
    ]
    return found if found and found not in ("ascii", "utf-7", "hz") else "utf-8"


def decode(data: bytes, encoding: str | None, warn: Callable[[str], None], legacy: str | None = None) -> str:
    """The file's characters, with `\\n` line ends and no byte order marks. `legacy` replaces a guess."""
    for magic, problem in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise InputError(f"It is {problem}")
    used = encoding or encoding_of(data)
    if legacy and not any(name.lower().startswith("utf") for name in (used, legacy)):
        used = encoding = legacy
    try:
        text = data.decode(used)
    except UnicodeDecodeError as error:
        line = unix_lines(data[: error.start].decode(used, "replace")).count("\n") + 1
        raise InputError(
            f"Line {line} is not valid {used}. Save the file as UTF-8, or name its --encoding."
        ) from None
    except (LookupError, ValueError):
        raise InputError(f"The encoding {quoted(used)} is unknown. Try utf-8 or cp1252.") from None
    text = unix_lines(text).replace("\ufeff", "").rstrip("\x00\x1a")  # DOS ends a file with Ctrl-Z
    sample = text[:_SAMPLE_CHARS]
    if len(_CONTROL.findall(sample)) > 2 + len(sample) // 20:
        raise InputError("It does not hold text. Save it as CSV or xlsx, or name its --encoding.")
    if not encoding and not used.startswith("utf") and (first := _BEYOND_ASCII.search(text)):
        start = max(text.rfind("\n", 0, first.start()) + 1, first.start() - 15)
        shown = quoted(text[start : start + 50].partition("\n")[0])
        warn(
            f"It is not UTF-8, so its encoding was guessed as {used}, which gives {shown}. "
            "If that is wrong, save it as UTF-8, or name its --encoding, such as cp1250 or mac-roman."
        )
    return text
