"""Records from JSON and JSON Lines. A dotted name, such as `fields.text`, reaches into objects and lists."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from ..errors import InputError
from ..text import name_key
from .chats.telegram import telegram_messages
from .json_values import elements, fields, json_values
from .label_studio import is_task, tasks_as_rows
from .tables import Record, Row, Wanted, cell_text, filled, limited, pick, record

_DEEPEST = 8

_key = lru_cache(4096)(name_key)


def read_json(text: str, wanted: Wanted) -> list[Record]:
    """Read objects, one a line or in an array. Where no label is wanted, bare strings will do."""
    items = list(json_values(text))
    if len(items) == 1 and not is_task(items[0][1]):
        if (messages := telegram_messages(items[0][1], wanted)) is not None:
            return messages
        if (inner := _unwrap(items[0][1], wanted)) is not None:
            items = [(f"Item {number}", value) for number, value in enumerate(limited(inner), 1)]
    if items and all(isinstance(value, list) for _, value in items):
        if all(isinstance(each, dict) for _, page in items for each in page):  # pages of a web API's answer
            return read_objects(
                list(limited((place, each) for place, page in items for each in page)), wanted
            )
        return _read_rows(items, wanted)
    return read_objects(tasks_as_rows(items, wanted) if items and is_task(items[0][1]) else items, wanted)


def read_objects(items: list[tuple[str, Any]], wanted: Wanted) -> list[Record]:
    """An object that lacks a field has an empty cell there."""
    objects = [(place, value) for place, value in items if isinstance(value, dict)]
    names = list(dict.fromkeys(name for _, value in objects for name in _names(value)))
    positions = (
        wanted.locate(Row(objects[0][0], list({_key(name): name for name in names}.values())))
        if names
        else {}
    )
    keys, records = list(dict.fromkeys(map(_key, names))), []
    for place, value in items:
        if isinstance(value, str) and not wanted.labelled:
            records.append(Record(place, value))
        elif not isinstance(value, dict):
            raise InputError(f'{place}: It is not an object. Write it as {{"text": "…", "label": "…"}}.')
        elif any(cell not in (None, "") for cell in value.values()):
            value = value | {"accept": _chosen(value, wanted)} if "accept" in value else value
            cells = [_cell(place, role, _reached(place, value, keys[at])) for role, at in positions.items()]
            records.append(record(Row(place, cells), {role: at for at, role in enumerate(positions)}))
    return records


def _names(value: Any, depth: int = _DEEPEST) -> Iterator[str]:
    """The dotted name of each field."""
    for item in value[:20] if isinstance(value, list) else [value]:
        for key, inner in fields(item).items():
            yield key
            if depth and isinstance(inner, dict | list):
                yield from (f"{key}.{name}" for name in _names(inner, depth - 1))


def _reached(place: str, value: Any, key: str) -> Any:
    """Through a list, a name reaches a value in each of its objects."""
    if isinstance(value, list):
        return [_reached(place, item, key) for item in value if isinstance(item, dict)]
    found = [inner for name, inner in fields(value).items() if _key(name) == key] or [
        _reached(place, inner, key[len(_key(name)) + 1 :])
        for name, inner in fields(value).items()
        if key.startswith(f"{_key(name)}.")
    ]
    if len(found := [each for each in found if each is not None]) > 1:
        raise InputError(f"{place}: Several columns are named {key!r}. Rename one.")
    return found[0] if found else None


def _cell(place: str, role: str, value: Any) -> str:
    """Labels stay JSON, as they are in a CSV file's cell. A list of texts is joined."""
    if role == "user" and isinstance(value, dict):
        value = value.get("login") or value.get("name") or value.get("id")
    if isinstance(value, list | dict) and not role.startswith(("text", "user")):
        return json.dumps(value, default=str)
    values = value if isinstance(value, list) and role != "user" else [value]
    if any(isinstance(each, list | dict | bytes) for each in values):
        inner = next(_names(value), None)
        remedy = f"Add a field to the column's name, such as .{inner}." if inner else "Use a string."
        raise InputError(f"{place}: It has an array, an object or bytes where one value belongs. {remedy}")
    return "\n".join(filter(None, map(cell_text, values)))


def _chosen(item: dict[str, Any], wanted: Wanted) -> Any:
    """Prodigy saves a choice's id. Where that is no label of the run, the option's text stands for it."""
    if not isinstance(item["accept"], list) or wanted.labels is None:
        return item["accept"]
    known = set(map(_key, wanted.labels))
    texts = {
        cell_text(option.get("id")): option["text"]
        for option in map(fields, elements(item.get("options")))
        if "text" in option and _key(cell_text(option.get("id"))) not in known
    }
    return [texts.get(cell_text(choice), choice) for choice in item["accept"]]


def _read_rows(items: list[tuple[str, Any]], wanted: Wanted) -> list[Record]:
    """Arrays under a header."""
    first = list(map(cell_text, items[0][1]))
    label = wanted.position_of("label", first if wanted.header else [str(at + 1) for at in range(len(first))])
    rows = (
        Row(place, [_cell(place, "label" if at == label else "user", cell) for at, cell in enumerate(cells)])
        for place, cells in items
    )
    if not (body := list(filled(rows))):
        return []
    return pick(body[0], body[1:], wanted) if wanted.header else pick(wanted.numbers(body), body, wanted)


def _unwrap(value: Any, wanted: Wanted) -> Iterable[Any] | None:
    """The items of a whole document: an array, an object of columns, or an object around one array."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    # A table of rows may lie at any depth. The columns' names may start from it, or from the top.
    tables = [
        rows
        for path, inner in _arrays(value)
        for rows in (inner, [{path: each} for each in inner])
        if isinstance(inner[0], dict) and not wanted.missing(list(_names(rows)))
    ]
    if len(tables) > 1:
        raise InputError("It holds several arrays. Name one in the columns, as in --text-column cards.name.")
    if tables:
        return tables[0]
    if not wanted.missing(list(value)):
        columns = {
            list(value)[at]: list(value.values())[at]
            for at in wanted.locate(Row("Line 1", list(value))).values()
        }
        if not all(isinstance(each, list | dict) for each in columns.values()):
            return None
        cells = {
            key: each if isinstance(each, dict) else dict(enumerate(each)) for key, each in columns.items()
        }
        rows = dict.fromkeys(row for column in cells.values() for row in column)
        return ({key: column.get(row) for key, column in cells.items()} for row in rows)
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [value["columns"], *value["data"]]  # pandas' "split" layout
    arrays = [inner for _, inner in _arrays(value)]
    has_a_column = not set(wanted.keys.values()).isdisjoint(map(_key, _names(value)))
    has_texts = any(
        wanted.keys["text"] in map(_key, [*_names(each), *map(cell_text, elements(each[0]))])
        for each in arrays
    )
    if has_a_column and not has_texts and (wanted.labelled or not arrays):
        return None  # it is the only row, and its arrays are cells
    if not arrays and all(isinstance(inner, dict) for inner in value.values()):
        return value.values()
    if len(arrays := [each for each in arrays if isinstance(each[0], dict)] or arrays) > 1:
        raise InputError(
            "It holds several arrays, and none has the columns. Name them, as in --text-column cards.name."
        )
    return arrays[0] if arrays else None


def _arrays(value: dict[str, Any], depth: int = _DEEPEST) -> Iterator[tuple[str, list[Any]]]:
    """Those that are not empty and lie in no other, with their dotted names."""
    for key, inner in value.items():
        if isinstance(inner, list) and inner:
            yield key, inner
        elif depth and isinstance(inner, dict):
            yield from ((f"{key}.{path}", each) for path, each in _arrays(inner, depth - 1))
