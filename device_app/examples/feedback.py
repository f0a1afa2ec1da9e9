"""The owner's word on one text."""

from ...texts.errors import InputError
from ...texts.text import NO_TAGS, tidy_text
from ..model import Model
from ..own_labels import kept_apart, make_labels, unknown_labels
from ..store import Store
from .adding import LISTS, checked_labels, has_fleet, known_label


def give_feedback(store: Store, model: Model, text: str, label: object, *, applies: bool) -> None:
    current, is_list = model.current(), isinstance(label, LISTS)
    multi_label = current.head.multi_label
    text, given = tidy_text(text), checked_labels(label, current.labels, multi_label=multi_label)
    if not applies and not multi_label:
        raise InputError("A text gets one label here, so none can be rejected. Give the right one instead.")
    if not applies and is_list:
        raise InputError("Tags are rejected one at a time. A list says which tags a text has.")
    if applies and not has_fleet(store) and (new := unknown_labels(given, current.labels)):
        make_labels(store, model, new)
    labels = model.labels()
    examples = kept_apart(store, [(text, known_label(each, labels.names)) for each in given])
    names = [NO_TAGS] * is_list + [name for _, name in examples]
    model.learn(text, dict.fromkeys(names, applies), labels, keeps_others=multi_label and not is_list)
