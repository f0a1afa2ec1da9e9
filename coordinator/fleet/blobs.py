"""What devices download: heads, the label list, the label means, a sum's list and the bundle's files."""

from functools import lru_cache
from pathlib import Path

from ...federation.secure.phases import listed_in
from ...models.bundle import MANIFEST, Bundle
from ...protocol.messages import KnownText
from ...protocol.tensors import sha256
from ..errors import NotFound
from ..store import Store

_REMEMBERED = 6
_TEXT = "The parcel came a day late, but the invoice was right."


class Blobs:
    """A whole cohort asks for the same few, which never change, so those are read once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.find = lru_cache(_REMEMBERED)(self._find)
        self.known_text = lru_cache(1)(_known_text)

    def served_bundle(self) -> Path:
        return self._store.bundle_path(self._store.run().bundle)

    def _find(self, digest: str) -> bytes | Path:
        store = self._store
        if stored := store.head_data(digest) or store.label_means_data(digest):
            return stored
        run = store.run()
        if digest == run.label_list.sha256:
            return run.label_list.data
        if run.phase and run.phase.kind in run.phase.aggregation.stages:
            transcript = store.sums.transcript()  # the sum may have closed since the run was read
            if transcript and sha256(listed_in(transcript)) == digest:
                return listed_in(transcript)
        folder = store.bundle_path(run.bundle)
        names = {info.sha256: name for name, info in Bundle.open(folder, verify=False).manifest.files.items()}
        if name := MANIFEST if digest == run.bundle else names.get(digest):
            return folder / name
        raise NotFound("No head or bundle file has that hash. Check in for the current ones.")


def _known_text(bundle: Path) -> KnownText:
    from ...models.encoder import Encoder

    features = Encoder(Bundle.open(bundle)).encode_one(_TEXT)
    return KnownText(bundle.name, _TEXT, features.astype(float).round(3).tolist())
