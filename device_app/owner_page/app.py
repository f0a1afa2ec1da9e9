"""The owner's page: rate texts, watch the picks change, and read what has left the device."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from flask import Flask, Response, request, send_file
from werkzeug.exceptions import Forbidden, HTTPException, NotFound, Unauthorized

from ... import web
from ...protocol.addresses import is_loopback
from ...protocol.errors import EdgewitError
from ...protocol.messages import Problem
from ...protocol.tensors import sha256, unpack
from ...web.exchange import answer, answer_http_error, bearer, guard_page, read_message
from ...web.server import listening
from ..device import Device
from ..store import SENT_KEPT, Sent, Store
from .picks import Candidates, Rating

_MAX_RATING_BYTES = 128 * 1024  # the longest text, with every character escaped


class _Question(msgspec.Struct):
    text: str


class _Tensor(msgspec.Struct):
    name: str
    dtype: str
    shape: tuple[int, ...]


class _Request(msgspec.Struct):
    """A recorded request. `sha256` is None once its body is erased, and `json` is None for a binary body."""

    sent_at: float
    request: str
    size: int
    times: int
    sha256: str | None = None
    json: str | None = None
    tensors: list[_Tensor] = []


@contextmanager
def serving_page(
    home: Path, texts: Sequence[str], port: int = 0, progress: Callable[[int, int], None] | None = None
) -> Iterator[str]:
    """Serve on loopback for the length of the block, and yield the address with this launch's key in it."""
    with Store(home) as store:
        device, key = Device(store), secrets.token_urlsafe(24)
        candidates = Candidates(store, device._model, texts)  # a second model would miss this one's writes
        candidates.scores(progress)
        with listening(_create_app(store, device, candidates, key), "127.0.0.1", port, threads=4) as url:
            yield f"{url}/#key={key}"


def _create_app(store: Store, device: Device, candidates: Candidates, key: str) -> Flask:
    app = Flask(__name__)
    app.before_request(lambda: _admit(key))
    app.after_request(guard_page)
    app.register_error_handler(HTTPException, answer_http_error)
    app.register_error_handler(EdgewitError, lambda error: answer(Problem(str(error)), 400))

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/static/base.css")
    def base_style() -> Response:
        return send_file(Path(web.__file__).with_name("static") / "base.css")

    @app.get("/api/state")
    def state() -> Response:
        picks = candidates.picks(request.args.get("label"))
        return answer({"device": device.status(), "labels": device.labels, "picks": picks})

    @app.post("/api/predictions")
    def predict() -> Response:
        return answer(device.predict(read_message(_Question, _MAX_RATING_BYTES).text))

    @app.post("/api/ratings")
    def rate() -> Response:
        rating, before = read_message(Rating, _MAX_RATING_BYTES), candidates.scores()
        device.feedback(rating.text, rating.label)
        return answer(candidates.changes_since(before))

    @app.get("/api/sent")
    def sent() -> Response:
        return answer({"kept": SENT_KEPT, "requests": [_describe(record) for record in store.sent()]})

    @app.get("/api/sent/<digest>")
    def sent_body(digest: str) -> Response:
        for record in store.sent():
            if record.body is not None and sha256(record.body) == digest:
                return Response(record.body, mimetype="application/octet-stream")
        raise NotFound("That request is no longer in the record.")

    return app


def _admit(key: str) -> None:
    """Loopback alone is not private: other sites reach it through the browser, and other users directly."""
    host = ""
    with suppress(ValueError):
        host = urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
    if not is_loopback(host):  # a site can point its own name at 127.0.0.1
        raise Forbidden("This page answers only at the address that `edgewit device ui` printed.")
    own = f"http://{request.host}"
    if request.headers.get("Origin", own) != own or request.headers.get("Sec-Fetch-Site", "none") not in (
        "none",
        "same-origin",
    ):
        raise Forbidden("Other sites may not use this page. Paste its address into the address bar.")
    if request.path.startswith("/api/") and not secrets.compare_digest(bearer().encode(), key.encode()):
        raise Unauthorized(
            "Open the whole address that `edgewit device ui` printed. Its key is new each time."
        )


def _describe(record: Sent) -> _Request:
    described = _Request(record.sent_at, record.request, record.size, record.times)
    if record.body is not None:
        described.sha256 = sha256(record.body)
        try:
            described.json = msgspec.json.format(record.body).decode()
        except (msgspec.DecodeError, UnicodeError):
            with suppress(EdgewitError):  # whatever it is, it can still be downloaded
                tensors = sorted(unpack(record.body).items())
                described.tensors = [_Tensor(name, str(value.dtype), value.shape) for name, value in tensors]
    return described
