"""Live runs get `text_privacy` as a default, which takes effect when they next read their config."""

from typing import Any

import msgspec

from ....protocol.defaults import first_defaults
from ....storage.sql import Sql


def migrate(database: Sql) -> None:
    record = database.value("SELECT record FROM run")
    if record is None or database.decoded(record, dict[str, Any]).get("simulated"):
        return
    stored = database.value("SELECT record FROM defaults") or msgspec.json.encode(first_defaults())
    defaults = database.decoded(stored, dict[str, Any])
    defaults["plain"]["text_privacy"] = 6.0
    database.execute("DELETE FROM defaults")
    database.execute("INSERT INTO defaults VALUES (?)", msgspec.json.encode(defaults))
