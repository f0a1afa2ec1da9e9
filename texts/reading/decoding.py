"""From a path to bytes, and from bytes to characters."""

import codecs
import re
from pathlib import Path

from ..errors import InputError
from ..text import quoted, unix_lines

MAX_FILE_BYTES = 64 * 2**20

_SAMPLE_BYTES = 2**16
_MARKS = (  # UTF-32's little-endian mark starts with UTF-16's, so it goes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF",
    b"{\\rtf": "rich text",
}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
# What Western text read in its own code page hardly holds: a word of accented letters alone,
# an accented capital after a small letter, or a symbol inside a word.
_GARBLED = re.compile(
    r"\b[^\W\x00-\xbf]{2,}\b|[^\W\x00-\x7f]{4}|[a-z][À-ÖØ-ÞŠŽŒŸ]|(?<![A-Za-z])[ÒÓ][A-Z][a-z]"
    r"|[A-Za-z][‚ƒ„†‡ˆ‰‹˜›¡-\xac¯-³¶¸-¿÷√∞≤≥∂∑∏∫≈∆◊˘˙˚˝˛ˇ][A-Za-z]"
)


def read_bytes(path: Path) -> bytes:
    """Read once and without seeking, so that a pipe works too."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"It cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"It is over the limit of {MAX_FILE_BYTES // 2**20} MiB. Split it.")
    return data


def decode(data: bytes, encoding: str | None) -> str:
    """The file's characters, with `\\n` line ends and no byte order marks."""
    for magic, kind in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise InputError(f"It is {kind}. Save its contents as CSV, xlsx or plain text.")
    encoding = encoding or _detect(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = unix_lines(data[: error.start].decode(encoding, "replace")).count("\n") + 1
        raise InputError(
            f"Line {line} is not valid {encoding}. Save the file as UTF-8, or name its --encoding."
        ) from None
    except (LookupError, ValueError):
        raise InputError(f"The encoding {quoted(encoding)} is unknown. Try utf-8 or cp1252.") from None
    text = unix_lines(text).replace("\ufeff", "").rstrip("\x00\x1a")  # DOS ends a file with Ctrl-Z
    sample = text[:_SAMPLE_BYTES]
    if len(_CONTROL.findall(sample)) > 2 + len(sample) // 20:
        raise InputError("It does not hold text. Save it as CSV or xlsx, or name its --encoding.")
    return text


def _detect(data: bytes) -> str:
    marked = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if found := marked or _unmarked_wide(data[:_SAMPLE_BYTES]):
        return found
    # Other encodings form a valid UTF-8 sequence only by chance, so a file rich in them is damaged UTF-8.
    text = data.decode("utf-8", "ignore")
    valid_bytes = len(text.encode())
    if valid_bytes - len(text.encode("ascii", "ignore")) >= len(data) - valid_bytes:
        return "utf-8"
    return _legacy(data)


def _unmarked_wide(sample: bytes) -> str | None:
    """UTF-16 and UTF-32 show in their spaces, line ends and Latin letters, which hold zero bytes."""
    if b"\x00" not in sample:
        return None
    counts = {
        name: len(re.findall(r"[\t\n\r -~]", sample.decode(name, "ignore")))
        for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
    }
    most = max(counts.values())
    if most < max(2, len(sample) // 200):
        return None
    wide = [name for name in ("utf-32-le", "utf-32-be") if counts[name] >= 0.9 * most]
    return max(wide or counts, key=counts.__getitem__)


def _legacy(data: bytes) -> str:
    """Statistical detection is unreliable on a few accents, so the two usual code pages go first."""
    sample = b"\n".join(line for line in data.splitlines() if not line.isascii())[:_SAMPLE_BYTES]
    accents = len(re.findall(rb"[\x80-\xff]", sample))
    for name in ("cp1252", "mac-roman"):
        text = sample.decode(name, "replace")
        if "\ufffd" not in text and len(_GARBLED.findall(text)) <= accents // 100:
            return name

    from charset_normalizer import from_bytes

    guess = from_bytes(sample.rpartition(b"\n")[0] if len(sample) == _SAMPLE_BYTES else sample).best()
    if guess and accents >= max(200, len(sample) // 3) and guess.coherence >= 0.3:
        return guess.encoding
    raise InputError(
        "It is not UTF-8, and its encoding is unclear. Save it as UTF-8, or name the encoding, "
        f"such as --encoding {guess.encoding if guess else 'cp1252'}."
    )
