"""Label Studio's JSON export: tasks, each with its `data` and the `annotations` that people made."""

import json
from typing import Any

from ..errors import InputError
from ..text import listed, name_key
from .json_values import Object, elements, fields
from .tables import Record, Row, Wanted, cell_text


def is_task(value: Any) -> bool:
    task = fields(value)
    return isinstance(task.get("data"), Object) and isinstance(task.get("annotations"), list)


def read_tasks(items: list[tuple[str, Any]], wanted: Wanted) -> list[Record]:
    """A model's predictions and cancelled annotations are not labels."""
    wanted.saw_label = wanted.keeps_unlabelled = True
    choices = [_choices(task) for _, task in items]
    question = _question({name for made in choices for name in made}, wanted) if wanted.labelled else ""
    records = []
    for (place, task), made in zip(items, choices, strict=True):
        data = fields(fields(task).get("data"))
        # The labelling interface names the field, so a task's only string is its text.
        strings = [name for name, value in data.items() if isinstance(value, str)]
        if len(strings) == 1 and wanted.keys["text"] == "text":
            data["text"] = data.pop(strings[0])
        if wanted.labelled:
            data = {name: value for name, value in data.items() if name_key(name) != wanted.keys["label"]}
            chosen = json.dumps(list(dict.fromkeys(made.get(question, []))))
            data[wanted.keys["label"]] = chosen if _annotations(task) else ""
        values = list(data.values())
        cells = {role: values[at] for role, at in wanted.locate(Row(place, list(data))).items()}
        if isinstance(cells["text"], list | Object):
            raise InputError(f"{place}: This Label Studio task's text is not a string. Use --text-column.")
        user = cell_text(cells.get("user"))
        records.append(Record(place, cell_text(cells["text"]), cells.get("label", ""), user))
    return records


def _annotations(task: Any) -> list[dict[str, Any]]:
    made = map(fields, elements(fields(task).get("annotations")))
    return [annotation for annotation in made if not annotation.get("was_cancelled")]


def _choices(task: Any) -> dict[str, list[str]]:
    """What was chosen, by the name of the question."""
    made: dict[str, list[str]] = {}
    for annotation in _annotations(task):
        for result in map(fields, elements(annotation.get("result"))):
            value = fields(result.get("value"))
            if "start" not in value:  # which would make it a choice about a part of the text
                chosen = [value["rating"]] if "rating" in value else elements(value.get("choices"))
                for choice in chosen:
                    made.setdefault(name_key(cell_text(result.get("from_name"))), []).append(
                        cell_text(choice)
                    )
    return made


def _question(names: set[str], wanted: Wanted) -> str:
    key = wanted.keys["label"]
    if key in names:
        return key
    if not names:
        raise InputError(
            "It is a Label Studio export in which no whole text has a label. "
            "Label the texts with a Choices or Rating tag, and export them as JSON."
        )
    if len(names) > 1 or key != "label":
        raise InputError(
            f"It is a Label Studio export with answers to {listed(sorted(names))}. "
            "Choose one with --label-column."
        )
    return min(names)
