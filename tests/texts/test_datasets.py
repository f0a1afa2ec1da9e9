import hashlib
import json
import threading
from dataclasses import replace
from decimal import Decimal
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from click.testing import CliRunner

from edgewit.cli.data import data
from edgewit.texts.datasets.downloads import DATASETS, fetch, is_present, path_of
from edgewit.texts.datasets.humor import HUMOR_LABELS, Graded, implicit_label, load_humicroedit
from edgewit.texts.datasets.sample import load_sample
from edgewit.texts.errors import InputError

HEADLINES = b'id,original,edit,grades,meanGrade\n1,"Town , at last , gets <bus/> lane",goose,21100,0.8\n'


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The one file of a stand-in for Humicroedit, served on loopback."""
    file = tmp_path / "test_with_label.csv"
    file.write_bytes(HEADLINES)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        local = replace(
            DATASETS["humicroedit"],
            address=f"http://127.0.0.1:{server.server_port}/",
            files={"test.csv": hashlib.sha256(HEADLINES).hexdigest()},
        )
        monkeypatch.setitem(DATASETS, "humicroedit", local)
        monkeypatch.setenv("EDGEWIT_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield file
        server.shutdown()


def test_a_fetched_set_is_listed_and_loads_with_its_edits_inline(served):
    with pytest.raises(InputError, match="edgewit data fetch humicroedit"):
        load_humicroedit("test")
    assert "Hossain" in CliRunner().invoke(data, ["fetch", "humicroedit"]).stderr
    listing = json.loads(CliRunner().invoke(data, ["list", "--json"]).stdout)
    assert [entry["name"] for entry in listing if entry["present"]] == ["humicroedit"]
    assert load_humicroedit("test") == [Graded("Town , at last , gets <bus/goose> lane", Decimal("0.8"))]


def test_only_a_damaged_file_is_fetched_again(served):
    (fetch("humicroedit") / "test.csv").write_text("edited")
    with pytest.raises(InputError, match="differs"):
        path_of("humicroedit", "test.csv")
    fetch("humicroedit")
    served.unlink()
    assert (fetch("humicroedit") / "test.csv").read_bytes() == HEADLINES


def test_a_failed_download_leaves_nothing(served):
    served.write_text("something else")
    with pytest.raises(InputError, match="SHA-256"):
        fetch("humicroedit")
    served.unlink()
    with pytest.raises(InputError, match="HTTP 404"):
        fetch("humicroedit")
    assert not is_present("humicroedit")
    assert not list(served.parent.glob("data/*/*"))


@pytest.mark.parametrize("alpha", [0.3, 0.1 * 3, Decimal("0.3")])
def test_a_grade_equal_to_the_threshold_is_funny(alpha):
    assert implicit_label(Decimal("0.3"), alpha) == "funny"
    assert implicit_label(Decimal("0.2999"), alpha) == "not_funny"


def test_the_sample_gives_three_different_users_both_labels():
    sample = load_sample()
    assert len({item.text for item in sample}) == len(sample) >= 590
    funny = [sum(implicit_label(s.grade, a) == HUMOR_LABELS[1] for s in sample) for a in (0.3, 0.9, 1.8)]
    bands = [more - fewer for more, fewer in zip([len(sample), *funny], [*funny, 0], strict=True)]
    assert min(bands) >= 100
