"""The API's routes, as one table that both the server and the OpenAPI description are made from."""

from collections.abc import Callable, Sized
from functools import partial
from typing import Any, NamedTuple

from flask import Flask, Response, request
from werkzeug.exceptions import RequestEntityTooLarge, UnsupportedMediaType

from ...protocol.errors import EdgewitError
from ...protocol.messages import Problem
from ...storage.database import StoreError
from ...texts.errors import InputError
from ...texts.text import tidy_text
from ...web.exchange import answer, read_message, read_query
from ..device import Device, DeviceStatus
from ..model import Prediction
from ..trust.evaluating import Evaluation
from . import messages
from .messages import MAX_BODY_BYTES, MAX_TEXTS


class AppRoute(NamedTuple):
    """`asked` is the type of a GET's query or a POST's body. `handle` takes the device, and that if any."""

    method: str
    path: str
    handle: Callable[..., object]
    summary: str
    asked: Any
    answer: Any


def status(device: Device) -> DeviceStatus:
    return device.status()


def labels(device: Device) -> messages.Labels:
    return messages.Labels(device.labels, device.multi_label)


def add_label(device: Device, asked: messages.NewLabel) -> messages.Labels:
    device.add_labels([asked.label])
    return labels(device)


def predict(device: Device, asked: messages.Question) -> Prediction:
    return device.predict(asked.text, asked.precision)


def evaluate(device: Device, asked: messages.EvaluationQuery) -> Evaluation:
    return device.evaluate(precision=asked.precision or None)


def rank(device: Device, asked: messages.Ranking) -> list[Prediction]:
    _refuse_too_many(asked.texts, "texts")
    for number, text in enumerate(asked.texts, 1):
        try:
            tidy_text(text)
        except InputError as error:
            raise EdgewitError(f"Text {number}: {error}") from None
    return device.rank(asked.texts, asked.label)


def feedback(device: Device, asked: messages.Feedback) -> Prediction:
    device.feedback(asked.text, asked.label, applies=asked.applies)
    return device.predict(asked.text)


def list_examples(device: Device, asked: messages.ExampleQuery) -> messages.ExamplePage:
    found = device.examples(asked.search, asked.label, asked.limit, asked.offset)
    return messages.ExamplePage(found, device.count_examples(asked.search, asked.label))


def add_examples(device: Device, asked: messages.NewExamples) -> messages.AddedExamples:
    _refuse_too_many(asked.examples, "examples")
    result = device.add([(example.text, example.label) for example in asked.examples], merge=asked.merge)
    return messages.AddedExamples(result.added, result.skipped, result.changed, list(result.warnings))


def remove_text(device: Device, asked: messages.Text) -> messages.Erased:
    return messages.Erased(device.remove(asked.text))


# fmt: off
ROUTES = (
    AppRoute("GET", "/v1/status", status, "What the device stores and has sent", None, DeviceStatus),
    AppRoute("GET", "/v1/labels", labels, "The labels, which may change", None, messages.Labels),
    AppRoute("POST", "/v1/labels", add_label, "Make a label of the owner's own",
          messages.NewLabel, messages.Labels),
    AppRoute("POST", "/v1/predict", predict, "This person's label for a text", messages.Question, Prediction),
    AppRoute("GET", "/v1/evaluation", evaluate, "Scores on the owner's examples, by leaving out",
          messages.EvaluationQuery, Evaluation),
    AppRoute("POST", "/v1/rank", rank, "Texts in this person's order, likeliest first",
          messages.Ranking, list[Prediction]),
    AppRoute("POST", "/v1/feedback", feedback, "Give a text its label, or add or reject a tag",
          messages.Feedback, Prediction),
    AppRoute("GET", "/v1/examples", list_examples, "List or search the examples, from the newest",
          messages.ExampleQuery, messages.ExamplePage),
    AppRoute("POST", "/v1/examples", add_examples, "Store examples, all or none",
          messages.NewExamples, messages.AddedExamples),
    AppRoute("POST", "/v1/examples/remove", remove_text, "Erase one text from the disk",
          messages.Text, messages.Erased),
)
# fmt: on


def add_routes(app: Flask, device: Device, prefix: str = "") -> None:
    app.register_error_handler(StoreError, lambda error: answer(Problem(str(error)), 503))
    for route in ROUTES:
        view = partial(_respond, device, route)
        app.add_url_rule(prefix + route.path, f"api.{route.handle.__name__}", view, methods=[route.method])


def _respond(device: Device, route: AppRoute) -> Response:
    if route.asked is None:
        return answer(route.handle(device))
    if route.method == "GET":
        return answer(route.handle(device, read_query(route.asked)))
    if request.mimetype != "application/json":  # a web page can send other types without asking first
        raise UnsupportedMediaType("Send the body as JSON, with the header `Content-Type: application/json`.")
    return answer(route.handle(device, read_message(route.asked, MAX_BODY_BYTES)))


def _refuse_too_many(items: Sized, name: str) -> None:
    if len(items) > MAX_TEXTS:
        raise RequestEntityTooLarge(
            f"There are {len(items):,} {name}, and a request takes up to {MAX_TEXTS:,}. Send them in parts."
        )
