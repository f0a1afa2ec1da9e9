import hashlib
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgewit.models.bundle import MANIFEST, Bundle, parse_manifest
from edgewit.protocol.errors import EdgewitError

FILES = {"encoder.onnx": b"graph", "tokenizer.json": b"{}", "scaling.safetensors": b"scale"}


def listing(files):
    return {name: {"sha256": hashlib.sha256(d).hexdigest(), "bytes": len(d)} for name, d in files.items()}


def manifest(**changes):
    fields = {
        "format": 1,
        "name": "owner/model",
        "layers": 3,
        "pooling": "edit",
        "precision": "int8",
        "cleaning": "none",
        "max_length": 128,
        "width": 96,
        "files": listing(FILES),
    }
    return json.dumps(fields | changes).encode()


def one_file(**changes):
    files = listing(FILES)
    files["tokenizer.json"] |= changes
    return {"files": files}


@pytest.fixture
def folder(tmp_path):
    for name, data in {**FILES, MANIFEST: manifest()}.items():
        (tmp_path / name).write_bytes(data)
    return tmp_path


def test_a_bundle_knows_its_size(folder):
    assert Bundle.open(folder).bytes == 12


def test_changed_content_is_found_by_its_hash(folder):
    (folder / "encoder.onnx").write_bytes(b"GRAPH")
    assert Bundle.open(folder, verify=False).manifest.layers == 3
    with pytest.raises(EdgewitError, match=r"encoder\.onnx is damaged"):
        Bundle.open(folder)


def test_a_short_file_is_found_without_hashing(folder):
    (folder / "encoder.onnx").write_bytes(b"gra")
    with pytest.raises(EdgewitError, match="damaged"):
        Bundle.open(folder, verify=False)


@pytest.mark.parametrize("name", [MANIFEST, *FILES])
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    with pytest.raises(EdgewitError, match=name):
        Bundle.open(folder)


def test_a_newer_format_asks_for_an_upgrade_whatever_else_changed():
    with pytest.raises(EdgewitError, match=r"format 4.*Upgrade"):
        parse_manifest(b'{"format": 4, "layers": "many"}')


@pytest.mark.parametrize(
    "changes",
    [
        {"files": listing({**FILES, "../escape": b"x"})},
        {"files": {}},
        one_file(bytes=2**40),
        one_file(bytes=-1),
        one_file(sha256="../" * 21 + "a"),
        one_file(sha256="a" * 64 + "\n"),
        {"name": "/home/someone/model"},
        {"name": "\x1b[2J"},
        {"name": "x" * 100_000},
        {"format": 0},
        {"width": 10**9},
        {"max_length": 0},
        {"pooling": "max"},
        {"cleaning": "unheard-of"},
    ],
)
def test_a_manifest_out_of_bounds_is_refused(changes):
    with pytest.raises(EdgewitError, match="manifest"):
        parse_manifest(manifest(**changes))


@settings(derandomize=True, deadline=None)
@given(st.integers(0, len(manifest()) - 1), st.binary(max_size=3))
def test_a_cut_manifest_is_refused(end, tail):
    with pytest.raises(EdgewitError):
        parse_manifest(manifest()[: max(end - 3, 0)] + tail)


def test_the_feature_id_follows_what_decides_the_features():
    variants = [{}, {"pooling": "mean"}, {"max_length": 64}]
    variants += [{"files": listing(FILES | {name: b"other"})} for name in FILES]
    assert len({parse_manifest(manifest(**v)).feature_id for v in variants}) == len(variants)


def test_the_feature_id_ignores_the_name_and_the_order_of_files():
    other = manifest(name="renamed", files=listing(dict(reversed(FILES.items()))))
    assert parse_manifest(other).feature_id == parse_manifest(manifest()).feature_id


def test_reading_a_manifest_needs_no_runtime():
    code = "import sys, edgewit.models.bundle; print({'onnxruntime', 'tokenizers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_prompt_and_format_2_go_together_and_change_the_feature_id():
    prompts = [{"text": "a: "}, {"text": "b: "}, {"text": "a: ", "pooled": False}]
    manifests = [manifest(), *(manifest(format=2, prompt=prompt) for prompt in prompts)]
    assert len({parse_manifest(data).feature_id for data in manifests}) == 4
    for changes in ({"format": 2}, {"prompt": prompts[0]}, {"format": 2, "prompt": {"text": "a" * 1001}}):
        with pytest.raises(EdgewitError, match="not valid"):
            parse_manifest(manifest(**changes))
