"""The bundle: a folder that holds a frozen encoder, and the manifest that vouches for it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
from msgspec import UNSET, Meta, UnsetType
from safetensors import SafetensorError, safe_open

from ..protocol.errors import EdgewitError

FORMAT = 3
"""Formats 1 and 2 pool only the last layer, and read only the start of a long text."""

MANIFEST = "manifest.json"
GRAPH = "encoder.onnx"
TOKENIZER = "tokenizer.json"
SCALING = "scaling.safetensors"
TABLE = "table"
"""The key of a `TableLayout` in the scaling file's metadata."""

MIN_LENGTH, MAX_LENGTH = 8, 8192
MAX_PROMPT_CHARS = 1000
MAX_POOLED_LAYERS = 8
MAX_MANIFEST_BYTES = 64 * 1024
# Devices take manifests from a coordinator, so a manifest chooses neither file names nor unbounded sizes.
MAX_FILE_BYTES = {GRAPH: 2**31 - 1, TOKENIZER: 2**27, SCALING: 2**20}

Pooling = Literal["mean", "cls", "edit"]
Precision = Literal["int8", "fp32"]
Cleaning = Literal["none", "tweet"]

SPANS: dict[Pooling, int] = {"mean": 1, "cls": 1, "edit": 3}
"""How many means each kind of pooling takes of a text's tokens."""

_REMEDY = "Export or download the bundle again."


class FileInfo(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    bytes: Annotated[int, Meta(ge=1)]

    @classmethod
    def of(cls, path: Path) -> Self:
        with path.open("rb") as file:
            return cls(hashlib.file_digest(file, "sha256").hexdigest(), path.stat().st_size)


class Prompt(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Words that are put before every text. Unless it is `pooled`, its tokens are left out of the mean."""

    text: Annotated[str, Meta(min_length=1, max_length=MAX_PROMPT_CHARS)]
    pooled: bool = True


class TableLayout(msgspec.Struct, frozen=True):
    """For a bundle with no layers: its table's shape, and the bytes of the graph at which its parts start."""

    pieces: Annotated[int, Meta(ge=1)]
    columns: Annotated[int, Meta(ge=1)]
    rows_at: Annotated[int, Meta(ge=0)]
    scales_at: Annotated[int, Meta(ge=0)]


class Manifest(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: Literal[1, 2, 3] = 1
    name: Annotated[str, Meta(pattern=r"\A[\w.-]+(/[\w.-]+)?\Z", max_length=200)]
    layers: Annotated[int, Meta(ge=0, le=128)]  # stored bundles may say 1 for none, so read `Bundle.depth`
    pooling: Pooling
    precision: Precision
    cleaning: Cleaning = "none"
    max_length: Annotated[int, Meta(ge=MIN_LENGTH, le=MAX_LENGTH)]
    width: Annotated[int, Meta(ge=1, le=32768)]
    files: dict[str, FileInfo]
    prompt: Prompt | UnsetType = UNSET
    pooled_layers: (
        Annotated[tuple[int, ...], Meta(min_length=1, max_length=MAX_POOLED_LAYERS)] | UnsetType
    ) = UNSET

    def __post_init__(self) -> None:
        if self.format < 3 and (self.format == 1) != (self.prompt is UNSET):
            raise ValueError("format 2 must have a prompt, and format 1 none")
        if (self.format < 3) != (self.pooled_layers is UNSET):
            raise ValueError("format 3 must have pooled_layers, and no earlier one may")
        if self.width % self.blocks:
            raise ValueError(f"{self.width} features do not make {self.blocks} equal blocks")
        if self.files.keys() != MAX_FILE_BYTES.keys():
            raise ValueError(f"the files must be exactly {', '.join(MAX_FILE_BYTES)}")
        for name, limit in MAX_FILE_BYTES.items():
            if self.files[name].bytes > limit:
                raise ValueError(f"{name} is over its limit of {limit:,} bytes")

    @property
    def blocks(self) -> int:
        """Into how many equal parts the features fall, each of which a run may weigh as a whole."""
        return len(self.pooled_layers) * SPANS[self.pooling] if self.pooled_layers else 1

    @property
    def reads_whole_texts(self) -> bool:
        return self.format >= 3

    @property
    def feature_id(self) -> str:
        """A hash of everything that decides a text's features, and so the key of every feature cache."""
        hashes = [self.files[name].sha256 for name in (GRAPH, TOKENIZER, SCALING)]
        parts = [self.format, *hashes, self.cleaning, self.pooling, self.max_length]
        if self.prompt:
            parts += [self.prompt.text, self.prompt.pooled]
        return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


class _Version(msgspec.Struct):
    format: int


def parse_manifest(data: bytes) -> Manifest:
    """Read a manifest that may have come from anywhere."""
    if len(data) > MAX_MANIFEST_BYTES:
        raise EdgewitError(f"The bundle's manifest is over {MAX_MANIFEST_BYTES:,} bytes. {_REMEDY}")
    try:
        # The version comes first, because a newer format may have changed any other field.
        version = msgspec.json.decode(data, type=_Version).format
        if version > FORMAT:
            raise EdgewitError(
                f"The bundle has format {version}, and this Edgewit reads up to {FORMAT}. Upgrade Edgewit."
            )
        return msgspec.json.decode(data, type=Manifest)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise EdgewitError(f"The bundle's manifest is not valid ({error}). {_REMEDY}") from error


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path | str, verify: bool = True) -> Self:
        """Open a bundle, checking its files' sizes and, with `verify`, their hashes."""
        path = Path(path)
        if not (path / MANIFEST).is_file():
            raise EdgewitError(
                f"{path} is not a bundle: it has no {MANIFEST}. Make one with `edgewit export`."
            )
        with (path / MANIFEST).open("rb") as file:
            manifest = parse_manifest(file.read(MAX_MANIFEST_BYTES + 1))
        for name, expected in manifest.files.items():
            part = path / name
            if not part.is_file():
                raise EdgewitError(f"{part} is missing. {_REMEDY}")
            if part.stat().st_size != expected.bytes or (verify and FileInfo.of(part) != expected):
                raise EdgewitError(f"{part} is damaged: it does not match the manifest. {_REMEDY}")
        return cls(path, manifest)

    @property
    def id(self) -> str:
        """The hash of its manifest, by which a run and its devices name it."""
        return FileInfo.of(self.path / MANIFEST).sha256

    @property
    def table(self) -> TableLayout | None:
        """None unless the bundle has no layers."""
        try:
            with safe_open(self.path / SCALING, "numpy") as file:
                layout = (file.metadata() or {}).get(TABLE)
            return None if layout is None else msgspec.json.decode(layout, type=TableLayout)
        except (SafetensorError, msgspec.DecodeError) as error:
            raise EdgewitError(f"{self.path / SCALING} is not valid ({error}). {_REMEDY}") from error

    @property
    def depth(self) -> int:
        """How many transformer layers it has. Earlier releases wrote `layers: 1` for a bundle with none."""
        return 0 if self.table else self.manifest.layers

    @property
    def bytes(self) -> int:
        """The size of the files that the manifest lists."""
        return sum(info.bytes for info in self.manifest.files.values())
