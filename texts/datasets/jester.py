"""Jester: real people's ratings of 100 jokes (Goldberg, Roeder, Gupta and Perkins 2001)."""

import html
import re
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np

from ..text import tidy_text
from .downloads import path_of

_UNRATED = 99
_JOKE = re.compile(r"begin of joke\s*-->(.*?)<!--\s*end of joke", re.DOTALL)


class Jester(NamedTuple):
    """`ratings` is [people, jokes], from -10 to 10, and NaN where a person gave none."""

    jokes: list[str]
    ratings: np.ndarray


def load_jester() -> Jester:
    with (
        ZipFile(path_of("jester", "jester-data-1.zip")) as archive,
        archive.open("jester-data-1.csv") as file,
    ):
        ratings = np.loadtxt(file, delimiter=",", dtype=np.float32, ndmin=2)[:, 1:]  # column 0 is a count
    ratings[ratings == _UNRATED] = np.nan
    with ZipFile(path_of("jester", "joke_texts.zip")) as archive:
        pages = [
            archive.read(f"jokes/init{k}.html").decode("latin-1") for k in range(1, ratings.shape[1] + 1)
        ]
    return Jester([joke_in(page) for page in pages], ratings)


def joke_in(page: str) -> str:
    [marked_up] = _JOKE.findall(page)
    return tidy_text(" ".join(html.unescape(re.sub(r"<[^>]*>", " ", marked_up)).split()))
