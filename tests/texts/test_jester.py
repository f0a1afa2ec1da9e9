"""The Jester loader, on a small made-up archive in the published layout."""

import hashlib
from dataclasses import replace
from zipfile import ZipFile

import numpy as np
import pytest

from edgewit.simulation import data as simulation_data
from edgewit.texts.datasets.downloads import DATASETS, data_folder
from edgewit.texts.datasets.jester import load_jester
from edgewit.texts.errors import InputError

RATINGS = "3,-7.82,8.79,0.00\r\n1,99,4.08,99\r\n2,9.03,99,-0.05\r\n2,99,-1.5,0.05\r\n"
JOKES = (
    "Q. What is a <i>caf\xe9</i>?<P>\r\nA. Tea &amp; talk.",
    "Two   lines<br>in one.",
    "One is &lt;less&gt; than &quot;two&quot;.",
)


@pytest.fixture
def folder(monkeypatch):
    folder = data_folder() / "jester"
    folder.mkdir(parents=True)
    with ZipFile(folder / "jester-data-1.zip", "w") as archive:
        archive.writestr("jester-data-1.csv", RATINGS)
    with ZipFile(folder / "joke_texts.zip", "w") as archive:
        for number, joke in reversed(list(enumerate(JOKES, 1))):
            page = f"<title>A joke</title><!--begin of joke -->\r\n{joke}\r\n<!--end of joke --><p>Rate it"
            archive.writestr(f"jokes/init{number}.html", page.encode("latin-1"))
    files = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    monkeypatch.setitem(DATASETS, "jester", replace(DATASETS["jester"], files=files))
    return folder


def test_jokes_lose_their_markup_and_ratings_their_count_and_their_99s(folder):
    jokes, ratings = load_jester()
    assert jokes == ["Q. What is a café ? A. Tea & talk.", "Two lines in one.", 'One is <less> than "two".']
    expected = [[-7.82, 8.79, 0], [np.nan, 4.08, np.nan], [9.03, np.nan, -0.05], [np.nan, -1.5, 0.05]]
    np.testing.assert_allclose(ratings, expected, rtol=1e-6)


def test_a_changed_archive_is_refused(folder):
    (folder / "joke_texts.zip").write_bytes(b"not the published file")
    with pytest.raises(InputError, match="edgewit data fetch jester"):
        load_jester()


def test_funny_means_above_zero_and_validation_never_sees_the_test_people(folder, monkeypatch):
    monkeypatch.setattr(simulation_data, "JESTER_TRAINING_PEOPLE", 3)
    monkeypatch.setattr(simulation_data, "_JESTER_VALIDATION_PEOPLE", 1)

    def said(pool):
        return np.column_stack([pool.users, pool.rows, pool.labels]).tolist()

    test, validation = (simulation_data.load_dataset("jester", split) for split in ("test", "validation"))
    assert said(validation.train) == [[0, 0, 0], [0, 1, 1], [0, 2, 0], [1, 1, 1]]
    assert said(validation.scored) == [[2, 0, 1], [2, 2, 0]]
    assert said(test.train) == said(validation.train) + said(validation.scored)
    assert said(test.scored) == [[3, 1, 0], [3, 2, 1]]
    assert test.newcomers
