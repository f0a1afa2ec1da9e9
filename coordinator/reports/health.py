"""What is wrong with the coordinator itself, as against its devices."""

from ...storage.sql import StoreError
from ..store import Store


def check_health(writer: Store, reader: Store) -> None:
    """Raise unless this process can read the run and has a connection to write on. It waits for no writer."""
    reader.run()
    if not writer.database.is_connected():
        raise StoreError(f"This process has no connection on which to write to {writer.name}.")
