"""The dashboard's static files. They hold nothing of the run, so anyone may fetch them."""

from pathlib import Path

from flask import Blueprint, Response, send_from_directory

from ... import web
from ...web.exchange import guard_page

dashboard = Blueprint("dashboard", __name__)
dashboard.after_request(guard_page)

_OWN = Path(__file__).with_name("static")
_SHARED = Path(web.__file__).with_name("static")


@dashboard.get("/")
def page() -> Response:
    return send_from_directory(_OWN, "index.html")


@dashboard.get("/static/<path:name>")
def static_file(name: str) -> Response:
    return send_from_directory(_SHARED if name == "base.css" else _OWN, name)
