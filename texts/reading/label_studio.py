"""Label Studio's JSON export: tasks, each with its `data` and the `annotations` that people made."""

from typing import Any

from ..errors import InputError
from ..text import listed, name_key
from .json_values import elements, fields
from .tables import Wanted, cell_text


def is_task(value: Any) -> bool:
    task = fields(value)
    return isinstance(task.get("data"), dict) and isinstance(task.get("annotations"), list)


def tasks_as_rows(items: list[tuple[str, Any]], wanted: Wanted) -> list[tuple[str, Any]]:
    """A model's predictions and cancelled annotations are not labels."""
    wanted.saw_label = True
    choices, rows = [_choices(task) for _, task in items], []
    question = _question({name for made in choices for name in made}, wanted) if wanted.labelled else ""
    for (place, task), made in zip(items, choices, strict=True):
        data, label = fields(fields(task).get("data")), wanted.keys.get("label", "label")
        # The labelling interface names the field, so a task's only string is its text.
        strings = [name for name, value in data.items() if isinstance(value, str)]
        if len(strings) == 1 and wanted.keys["text"] == "text":
            data["text"] = data.pop(strings[0])
        data = {name: value for name, value in data.items() if name_key(name) != label}
        rows.append(
            (place, data | {label: [*dict.fromkeys(made.get(question, []))] if _annotations(task) else ""})
        )
    return rows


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
                made.setdefault(name_key(cell_text(result.get("from_name"))), []).extend(
                    map(cell_text, chosen)
                )
    return {name: chosen for name, chosen in made.items() if chosen}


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
