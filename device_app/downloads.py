"""Fetching heads, labels and bundles by their hashes, and checking them before use."""

import mmap
import shutil
from pathlib import Path

from ..models.bundle import GRAPH, MANIFEST, MAX_MANIFEST_BYTES, Bundle, FileInfo, Manifest, parse_manifest
from ..models.head import Head
from ..models.survey import LabelMeans
from ..protocol.errors import EdgewitError
from ..protocol.labels import LabelList
from ..protocol.messages import MAX_HEAD_BYTES, decode
from ..protocol.tensors import sha256
from ..storage.folders import sync
from .client import Client, Unreachable

_DAMAGED = "A download arrived damaged: it does not match its hash."


def fetch_head(client: Client, digest: str, manifest: Manifest) -> Head:
    head = Head.parse(fetch_blob(client, digest, MAX_HEAD_BYTES))
    if (head.feature_id, head.width) != (manifest.feature_id, manifest.width) or head.sha256 != digest:
        raise EdgewitError("The coordinator's head does not fit its bundle. Tell its operator.")
    return head


def fetch_label_list(client: Client, digest: str, head: Head) -> LabelList:
    labels = decode(fetch_blob(client, digest, MAX_HEAD_BYTES), LabelList)
    if labels.names != head.labels or len({label.id for label in labels.labels}) < len(head.labels):
        raise EdgewitError("The coordinator's list of labels does not fit its head. Tell its operator.")
    return labels


def fetch_label_means(client: Client, digest: str | None, head: Head) -> LabelMeans | None:
    data = digest and fetch_blob(client, digest, MAX_HEAD_BYTES)
    try:
        return LabelMeans.parse(data, head) if data else None
    except EdgewitError as error:
        raise EdgewitError(
            f"The coordinator's label means cannot be used: {error}. Tell its operator."
        ) from None


def fetch_bundle(client: Client, digest: str, folder: Path) -> Manifest:
    """Make `folder` the whole bundle. What an earlier try left there is kept where it is sound."""
    try:
        return Bundle.open(folder).manifest
    except EdgewitError:
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
    data = fetch_blob(client, digest, MAX_MANIFEST_BYTES)
    manifest = parse_manifest(data)
    for name, info in manifest.files.items():
        _fetch_file(client, info, folder / name)
    _refuse_external_data(folder / GRAPH)
    (folder / MANIFEST).write_bytes(data)
    sync(folder / MANIFEST)
    sync(folder)
    return manifest


def drop_other_bundles(kept: Path) -> None:
    for folder in kept.parent.iterdir():
        if folder != kept:
            shutil.rmtree(folder, ignore_errors=True)


def _refuse_external_data(graph: Path) -> None:
    """An ONNX tensor may name a file to read its values from, always under the key `location`."""
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data.find(b"location") >= 0:
            raise EdgewitError(
                "The coordinator's bundle has a graph that reads other files. Tell its operator."
            )


def fetch_blob(client: Client, digest: str, cap: int) -> bytes:
    data = b"".join(client.download(digest, cap))
    if sha256(data) != digest:
        raise Unreachable(_DAMAGED)
    return data


def _fetch_file(client: Client, info: FileInfo, path: Path) -> None:
    have = path.stat().st_size if path.exists() else 0
    if have >= info.bytes:
        if FileInfo.of(path) == info:
            return
        have = 0
    with path.open("ab" if have else "wb") as file:
        for block in client.download(info.sha256, info.bytes, start=have):
            file.write(block)
    sync(path)
    if path.stat().st_size < info.bytes:
        raise Unreachable(f"The download of {path.name} was cut short. The next try goes on from there.")
    if FileInfo.of(path) != info:
        path.unlink()
        raise Unreachable(_DAMAGED)
