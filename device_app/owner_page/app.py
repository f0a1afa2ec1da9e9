"""The owner's page: rate texts, watch the picks change, manage the examples, and read what has left."""

import secrets
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
from flask import Flask, Response, request, send_file
from werkzeug.exceptions import NotFound

from ... import web
from ...protocol.messages import Problem
from ...protocol.tensors import sha256
from ...texts.errors import InputError, InputWarning
from ...texts.text import MAX_TEXT_CHARS, match_label, tidy_text
from ...web.exchange import answer, read_message, read_query
from ...web.loopback import HOST, loopback_app, require_token
from ...web.server import listening
from ..api.messages import ExampleQuery, Text
from ..api.routes import add_routes
from ..device import Device
from ..examples.exporting import as_file, exported
from ..store import Store
from ..store.facts import Revision, UntoldDeparture
from ..store.sent import SENT_KEPT
from .candidates import Candidates, GivenTexts, OwnTexts
from .picks import default_label, rank_candidates
from .ratings import Rating, Ratings
from .sent import describe

_MAX_RATING_BYTES = 12 * MAX_TEXT_CHARS + 1024  # the longest text, with every character escaped


class PicksQuery(msgspec.Struct, frozen=True):
    label: str = ""
    listed: Annotated[int, msgspec.Meta(ge=1)] = 10


class LabelAnswer(msgspec.Struct, frozen=True):
    label: str
    share: bool


@contextmanager
def serving_page(
    home: Path, texts: Sequence[str] | None, port: int = 0, progress: Callable[[int, int], None] | None = None
) -> Iterator[str]:
    """Serve on loopback for the length of the block, and yield the address with this launch's key in it.

    The page ranks `texts`, or with None the owner's own.
    """
    with Store(home) as store:
        device, key = Device(store), secrets.token_urlsafe(24)
        model = device._model  # a second model would miss this one's writes
        if texts is None:
            candidates = OwnTexts(store, model)
            candidates.unrated()
        else:
            candidates = GivenTexts(store, model, texts)
            candidates.unrated(progress)
            for each in candidates.warnings:
                warnings.warn(each, InputWarning, stacklevel=3)
        with listening(_create_app(store, device, candidates, key), HOST, port, threads=4) as url:
            yield f"{url}/#key={key}"


def _create_app(store: Store, device: Device, candidates: Candidates, key: str) -> Flask:
    app = loopback_app(__name__, "edgewit device ui", static_folder="static")
    app.register_error_handler(InputError, lambda error: answer(Problem(str(error)), 400))

    @app.before_request
    def admit() -> None:
        if request.path.startswith("/api/"):
            require_token(
                key, "Open the whole address that `edgewit device ui` printed. Its key is new each time."
            )

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/static/<any('base.css', 'tags.js', 'trust.js'):name>")
    def shared_file(name: str) -> Response:
        return send_file(Path(web.__file__).with_name("static") / name)

    add_routes(app, device, prefix="/api")
    _add_rating_routes(app, store, device, candidates)
    _add_data_routes(app, store, device)
    return app


def _add_rating_routes(app: Flask, store: Store, device: Device, candidates: Candidates) -> None:
    ratings = Ratings(store, device, candidates)

    @app.get("/api/state")
    def state() -> Response:
        revision, status, unrated = store.fact(Revision), device.status(), candidates.unrated()
        labels, asked = unrated.current.labels, read_query(PicksQuery)
        ranked_by = asked.label if asked.label in labels else default_label(labels, status.examples_by_label)
        picks = msgspec.structs.asdict(
            rank_candidates(store, device._model, unrated, ranked_by, asked.listed)
        )
        return answer(
            {
                "device": status,
                "labels": labels,
                "picks": picks | {"latest": ratings.latest(), "own": isinstance(candidates, OwnTexts)},
                "needs": list(device.needs()),
                "warnings": candidates.warnings,
                "has_settled": ratings.has_settled(),
                "undoable": ratings.undoable(),
                "untold": store.fact(UntoldDeparture).link is not None,
                "revision": revision,
            }
        )

    @app.get("/api/picks.csv")
    def export_picks() -> Response:
        unrated, label = candidates.unrated(), read_query(PicksQuery).label
        ranked_by = match_label(label, unrated.current.labels)
        best = rank_candidates(store, device._model, unrated, ranked_by, len(unrated.texts)).best
        rows = [
            {
                "text": each.text,
                "predicted": each.labels if device.multi_label else each.label,
                f"score for {ranked_by}": f"{each.score:.4f}",
                "unsure": str(each.unsure).lower(),
            }
            for each in best
        ]
        return Response(as_file(rows), mimetype="text/csv")

    @app.post("/api/predictions")
    def predict() -> Response:
        text = read_message(Text, _MAX_RATING_BYTES).text
        return answer(
            msgspec.structs.asdict(device.predict(text)) | {"own": store.examples.labels_of(tidy_text(text))}
        )

    @app.post("/api/ratings")
    def rate() -> Response:
        return answer(ratings.save(read_message(Rating, _MAX_RATING_BYTES)))

    @app.post("/api/undo")
    def undo() -> Response:
        ratings.undo(read_message(Rating, _MAX_RATING_BYTES))
        return answer({})


def _add_data_routes(app: Flask, store: Store, device: Device) -> None:
    @app.get("/api/examples.csv")
    def export() -> Response:
        query = read_query(ExampleQuery)
        chosen = device.examples(query.search, query.label) if query.search or query.label else None
        return Response(as_file(exported(store, device._model, chosen)), mimetype="text/csv")

    @app.post("/api/forget")
    def forget() -> Response:
        return answer({"erased": device.forget()})

    @app.post("/api/share")
    def share() -> Response:
        device.share()
        return answer({})

    @app.post("/api/share-label")
    def share_label() -> Response:
        asked = read_message(LabelAnswer, _MAX_RATING_BYTES)
        device.share_label(asked.label, asked.share)
        return answer({})

    @app.post("/api/leave")
    def leave() -> Response:
        return answer(device.leave())

    @app.get("/api/sent")
    def sent() -> Response:
        return answer({"kept": SENT_KEPT, "requests": [describe(record) for record in store.sent.latest()]})

    @app.get("/api/sent/<digest>")
    def sent_body(digest: str) -> Response:
        for record in store.sent.latest():
            if record.body is not None and sha256(record.body) == digest:
                return Response(record.body, mimetype="application/octet-stream")
        raise NotFound("That request is no longer in the record.")
