"""Making a coordinator's folder: its config, its store and its copy of the bundle."""

import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..models.bundle import MANIFEST, Bundle
from ..models.head import Head
from ..protocol.settings import Settings
from ..protocol.tensors import sha256
from ..storage.folders import new_folder
from . import tokens
from .config import write_config
from .store import Run, Store


class Keys(NamedTuple):
    """A new run's first tokens. They are shown once, since the store keeps only their hashes."""

    token: str
    operator_token: str


def first_head(bundle: Bundle, labels: Sequence[str]) -> Head:
    return Head.blank(labels, bundle.manifest.feature_id, bundle.manifest.width)


def create_run(
    folder: Path, bundle: Bundle, head: Head, settings: Settings, simulation: str | None = None
) -> Keys:
    """Make the folder whole, or not at all. A simulation gives its own id."""
    with new_folder(folder) as draft, Store(draft, create=True) as store, store.transaction():
        write_config(draft, settings)
        bundle_id = copy_bundle(store, bundle)
        store.add_head(head, bundle_id)
        run = Run(
            id=simulation or secrets.token_hex(16),
            settings=settings,
            labels=head.labels,
            bundle=bundle_id,
            head=head.sha256,
            simulated=simulation is not None,
        )
        store.save_run(run)
        return Keys(tokens.issue(store, "enrol"), tokens.issue(store, "operator"))


def copy_bundle(store: Store, bundle: Bundle) -> str:
    """Keep a copy, so that the run outlives the original. Returns its id, the hash of its manifest."""
    bundle_id = sha256((bundle.path / MANIFEST).read_bytes())
    if not store.bundle_path(bundle_id).exists():
        with new_folder(store.bundle_path(bundle_id)) as draft:
            for name in (MANIFEST, *bundle.manifest.files):
                shutil.copyfile(bundle.path / name, draft / name)
    return bundle_id
