"""The browser device's page and code. They hold nothing of the run, so anyone may fetch them.

All code is served under a hash of the whole of it. So a browser keeps it for good, and never mixes releases.
"""

import gzip
import hashlib
from functools import cache
from pathlib import Path

from flask import Blueprint, Response, render_template_string, request
from werkzeug.exceptions import NotFound

from ...browser import runtime as browser_runtime
from ...web.exchange import answer

join_page = Blueprint("join", __name__, url_prefix="/join")

_ROOT = Path(__file__).parents[2]
_OWN = _ROOT / "browser/static"
_RUNTIME = "runtime/"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; worker-src 'self'; "
    "connect-src 'self'; style-src 'self'; img-src 'self'; manifest-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_TYPES = {
    ".css": "text/css",
    ".csv": "text/csv",
    ".js": "text/javascript",
    ".json": "application/json",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
    ".wasm": "application/wasm",
}


@join_page.after_request
def _guard(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-cache")
    return response


@join_page.get("/")
def page() -> str:
    name = "index.html" if _has_runtime() else "no-runtime.html"
    return render_template_string((_OWN / name).read_text(encoding="utf-8"), code=_version())


@join_page.get("")
def without_slash() -> Response:
    """Flask's own redirect would drop a proxy's path prefix."""
    return Response(status=308, headers={"Location": "join/"})


@join_page.get("/service-worker.js")
def service_worker() -> Response:
    """It must lie beside the page, to be allowed to serve it."""
    return Response(_own_files()["service-worker.js"].read_bytes(), mimetype=_TYPES[".js"])


@join_page.get("/<version>/<path:name>")
def code(version: str, name: str) -> Response:
    names = [*_own_files(), *(_RUNTIME + name for name in browser_runtime.pinned())]
    if version != _version() or name not in (*names, "files.json"):
        raise NotFound("The browser device has no such file. Reload its page.")
    if name == "files.json":
        return answer(names)
    is_packed = "gzip" in request.accept_encodings
    response = Response(
        (_packed if is_packed else _plain)(name, browser_runtime.served_folder()),
        mimetype=_TYPES[Path(name).suffix],
    )
    response.headers.update(
        {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    )
    if is_packed:
        response.content_encoding = "gzip"
    return response


def _has_runtime() -> bool:
    folder = browser_runtime.served_folder()
    paths = [folder / name for name in browser_runtime.pinned()]
    return all(path.is_file() for path in paths) and _is_intact(
        folder, max(path.stat().st_mtime_ns for path in paths)
    )


@cache
def _is_intact(folder: Path, changed_at_ns: int) -> bool:
    """The time is part of the key, so that a fetch takes effect while the coordinator serves."""
    return browser_runtime.is_intact(folder)


@cache
def _own_files() -> dict[str, Path]:
    files = {path.relative_to(_OWN).as_posix(): path for path in _OWN.rglob("*") if path.suffix in _TYPES}
    shared = ("web/static/base.css", "web/static/tags.js", "web/static/trust.js", "texts/datasets/sample.csv")
    return dict(sorted(files.items())) | {Path(path).name: _ROOT / path for path in shared}


@cache
def _version() -> str:
    digest = hashlib.sha256(repr(browser_runtime.pinned()).encode())
    for path in (*_own_files().values(), _OWN / "index.html"):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


@cache
def _packed(name: str, runtime: Path) -> bytes:
    if not name.startswith(_RUNTIME):
        return gzip.compress(_own_files()[name].read_bytes())
    data = browser_runtime.checked_file(runtime, name.removeprefix(_RUNTIME))
    # One noble library names another as a package. That takes an import map, which workers do not have.
    return gzip.compress(
        data.replace(b"from '@noble/", b"from '" + b"../" * (name.count("/") - 1) + b"@noble/"), 6
    )


@cache
def _plain(name: str, runtime: Path) -> bytes:
    """One copy for all who take no gzip, however many are being sent it."""
    return gzip.decompress(_packed(name, runtime))
