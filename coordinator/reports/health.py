"""What is wrong with the coordinator itself, as against its devices."""

import shutil

from ...storage.sql import StoreError
from ..store import Store
from ..store.databases import WRITE_FAILED

_LEAST_ROOM_BYTES = 16 * 2**20
"""With less, the largest upload may not fit in both the log and the file."""


def check_health(writer: Store, reader: Store) -> None:
    """Raise unless this process can read the run and has a connection to write on. It waits for no writer."""
    reader.run()
    if not writer.database.is_connected():
        raise StoreError(f"This process has no connection on which to write to {writer.name}.")


def cautions(store: Store) -> list[str]:
    """What the operator should know before anything that is said of the devices."""
    return [told for told in (_disk_trouble(store), restore_notice(store)) if told]


def _disk_trouble(store: Store) -> str:
    if (store.folder / WRITE_FAILED).exists():
        return (
            f"The disk that holds {store.name} was full or failing at the last write. Until that is mended, "
            "nothing that devices send is recorded, and they may seem away or late. Free some space."
        )
    if not store.shared and (free := shutil.disk_usage(store.folder).free) < _LEAST_ROOM_BYTES:
        return (
            f"The disk that holds {store.name} is full, or nearly: {free / 1e6:.0f} MB are free. "
            "Devices whose messages it cannot record seem away or late. Free some space."
        )
    return ""


def restore_notice(store: Store) -> str:
    """What a run that is a backup must say, until it has closed a round of its own."""
    backups = store.events.latest(1, ("backup",))
    return backups[0].text if backups and backups[0].round == store.run().round else ""
