"""Records from JSON and JSON Lines."""

import json
from typing import Any

from ..errors import InputError
from ..text import name_key
from .chats.telegram import telegram_messages
from .json_values import Object, elements, fields, json_values
from .label_studio import is_task, read_tasks
from .tables import MAX_ROWS, Record, Row, Wanted, cell_text, filled, pick, record, too_many_rows


def read_json(text: str, wanted: Wanted) -> list[Record]:
    """Read objects, one a line or in an array. Where no label is wanted, bare strings will do."""
    items = list(json_values(text))
    if len(items) == 1 and not is_task(items[0][1]):
        if (messages := telegram_messages(items[0][1], wanted)) is not None:
            return messages
        if (inner := _unwrap(items[0][1], wanted)) is not None:
            if len(inner) > MAX_ROWS:
                raise too_many_rows()
            items = [(f"Item {number}", value) for number, value in enumerate(inner, 1)]
    if items and is_task(items[0][1]):
        return read_tasks(items, wanted)
    if items and all(isinstance(value, list) for _, value in items):
        return _read_rows(items, wanted)
    if wanted.labelled and any(_is_annotated(value, wanted) for _, value in items):
        wanted.saw_label = wanted.keeps_unlabelled = True
    records = []
    layouts: dict[tuple[str, ...], dict[str, int]] = {}
    for place, value in items:
        if isinstance(value, str) and not wanted.labelled:
            records.append(Record(place, value))
        elif not isinstance(value, Object):
            raise InputError(f'{place}: It is not an object. Write it as {{"text": "…", "label": "…"}}.')
        elif any(cell not in (None, "") for _, cell in value):
            keys = tuple(key for key, _ in value)
            if keys not in layouts:
                if _was_passed_over(value, wanted):
                    records.append(Record(place, "", "[]"))
                    continue
                layouts[keys] = wanted.locate(Row(place, keys))
            values = [_chosen(value, cell, wanted) if key == "accept" else cell for key, cell in value]
            cells = _cells(place, values, layouts[keys])
            records.append(record(Row(place, cells), layouts[keys]))
    return records


def _is_annotated(item: Any, wanted: Wanted) -> bool:
    """As in Label Studio's JSON-MIN."""
    members = fields(item)
    return "annotation_id" in members and not wanted.missing(list(members))


def _chosen(item: Object, accepted: Any, wanted: Wanted) -> Any:
    """Prodigy saves a choice's id. Where that is no label of the run, the option's text stands for it."""
    if not isinstance(accepted, list) or wanted.labels is None:
        return accepted
    known = set(map(name_key, wanted.labels))
    texts = {
        cell_text(option.get("id")): option["text"]
        for option in map(fields, elements(fields(item).get("options")))
        if "text" in option and name_key(cell_text(option.get("id"))) not in known
    }
    return [texts.get(cell_text(choice), choice) for choice in accepted]


def _was_passed_over(item: Object, wanted: Wanted) -> bool:
    """Prodigy and Label Studio's JSON-MIN write no label key for a text that nobody labelled."""
    members = fields(item)
    unlabelled = members.get("answer") in ("reject", "ignore") and "_task_hash" in members
    unlabelled |= wanted.keeps_unlabelled
    return unlabelled and wanted.missing(list(members)) == ["label"]


def _read_rows(items: list[tuple[str, Any]], wanted: Wanted) -> list[Record]:
    """Arrays under a header. Only the label's place may hold a list."""
    place, first = items[0]
    header = Row(place, [_scalar(place, cell) for cell in first] if wanted.header else [])
    label = wanted.position_of("label", header.cells) if wanted.header else wanted.numbered("label")
    rows = (
        Row(place, [(_labels if at == label else _scalar)(place, cell) for at, cell in enumerate(cells)])
        for place, cells in items
    )
    body = list(filled(rows))
    if not body:
        return []
    return pick(body[0], body[1:], wanted) if wanted.header else pick(wanted.numbers(body), body, wanted)


def _cells(place: str, values: list[Any], positions: dict[str, int]) -> list[str]:
    cells = [""] * len(values)
    for role, at in positions.items():
        if role == "answer":
            cells[at] = cell_text(values[at])
        else:
            cells[at] = _labels(place, values[at]) if role == "label" else _scalar(place, values[at])
    return cells


def _labels(place: str, value: Any) -> str:
    """A list of labels stays JSON, as it is in a CSV file's cell."""
    value = fields(value).get("choices", value)
    if not isinstance(value, list | Object):
        return cell_text(value)
    if isinstance(value, list):
        value = [fields(item).get("rating", item) for item in value]  # Label Studio's JSON-MIN
    if isinstance(value, Object) or any(isinstance(item, list | Object) for item in value):
        raise InputError(
            f"{place}: Its label holds spans or scores, as doccano, Prodigy and spaCy save for other tasks. "
            "Give each whole text a label, or a list of labels."
        )
    return json.dumps([cell_text(item) for item in value])


def _unwrap(value: Any, wanted: Wanted) -> list[Any] | None:
    """The items of a whole document: an array, an object of columns, or an object around one array."""
    if not isinstance(value, Object):
        return value if isinstance(value, list) else None
    keys = [key for key, _ in value]
    if not wanted.missing(keys):
        columns = [value[at] for at in wanted.locate(Row("Line 1", keys)).values()]
        return _transpose(columns) if all(isinstance(c, list | Object) for _, c in columns) else None
    parts = dict(value)
    if isinstance(parts.get("columns"), list) and isinstance(parts.get("data"), list):
        return [parts["columns"], *parts["data"]]  # pandas' "split" layout
    arrays = [inner for _, inner in value if isinstance(inner, list) and inner]
    tables = [array for array in arrays if isinstance(array[0], Object)] or arrays
    has_a_column = not set(wanted.keys.values()).isdisjoint(map(name_key, keys))
    holds_texts = any(wanted.keys["text"] in map(name_key, _keys(table[0])) for table in tables)
    if has_a_column and wanted.labelled and not holds_texts:
        return None  # it is the only row, and its arrays are cells
    if len(tables) > 1:
        raise InputError("It holds several arrays. Save the one to read in a file of its own.")
    if not tables and all(isinstance(inner, Object) for _, inner in value):
        return list(parts.values())
    return tables[0] if tables else None


def _keys(first: Any) -> list[str]:
    return list(fields(first) or map(cell_text, elements(first)))


def _transpose(columns: list[tuple[str, Any]]) -> list[Any]:
    cells = {key: dict(c if isinstance(c, Object) else enumerate(c)) for key, c in columns}
    rows = dict.fromkeys(row for column in cells.values() for row in column)
    return [Object((key, column.get(row)) for key, column in cells.items()) for row in rows]


def _scalar(place: str, value: Any) -> str:
    if isinstance(value, list | Object):
        raise InputError(f"{place}: It has an array or object where one value belongs. Use a string.")
    return cell_text(value)
