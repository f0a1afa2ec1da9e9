"""What every route starts with: the run, and who is calling."""

from flask import current_app

from ..web.exchange import bearer
from . import tokens
from .fleet import Fleet


def fleet() -> Fleet:
    return current_app.extensions["fleet"]


def caller(role: tokens.Role) -> tokens.Holder:
    return tokens.authenticate(fleet().store, bearer(), role)
