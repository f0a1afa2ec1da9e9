"""A classifier as one safetensors file. It holds the examples, and names its bundle."""

from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from ..models.head import Head
from ..models.personal.part import Personal
from ..protocol.errors import EdgewitError
from ..protocol.tensors import pack, unpack
from ..storage.folders import replace_file
from .inputs import Form, Label
from .model import Examples, Fitted

FORMAT = 1


class _Version(msgspec.Struct):
    kind: Literal["edgewit classifier"]
    format: int


class About(msgspec.Struct, frozen=True):
    """The estimator's parameters, and its `classes` with the `form` in which it gives them."""

    bundle: str
    labels: list[tuple[Label, str]] | None
    multi_label: bool | None
    looseness: float
    classes: list[Label]
    form: Form


class _Saved(_Version):
    about: About
    texts: list[str]


def save(path: Path, about: About, fitted: Fitted) -> None:
    examples = fitted.examples
    parts = {
        "saved": msgspec.json.encode(_Saved("edgewit classifier", FORMAT, about, examples.texts)),
        "named": fitted.named.data,
        "head": fitted.head.data,
        "personal": fitted.personal.data,
    }
    tensors = {name: np.frombuffer(data, np.uint8) for name, data in parts.items()}
    tensors |= {"features": examples.features, "labels": examples.labels, "given": examples.given}
    replace_file(path, pack(tensors))


def load(path: Path) -> tuple[About, Fitted]:
    data = path.read_bytes()
    try:
        tensors = unpack(data)
        version = msgspec.json.decode(tensors["saved"].tobytes(), type=_Version).format
        if version > FORMAT:
            raise EdgewitError(f"it has format {version}, so upgrade Edgewit")
        saved = msgspec.json.decode(tensors["saved"].tobytes(), type=_Saved)
        examples = Examples(saved.texts, tensors["features"], tensors["labels"], tensors["given"])
        named, head = (Head.parse(tensors[name].tobytes(), is_own=True) for name in ("named", "head"))
        personal = Personal.parse(tensors["personal"].tobytes(), head, examples.source)
    except EdgewitError as error:
        raise EdgewitError(f"{path} cannot be loaded: {error}.") from None
    except (LookupError, ValueError):
        personal = None
    else:
        if personal:
            return saved.about, Fitted(named, examples, head, personal)
    raise EdgewitError(f"{path} is damaged, or is not a file that `Classifier.save` wrote.")
