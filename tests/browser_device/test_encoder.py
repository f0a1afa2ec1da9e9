"""The browser's encoder gives Python's features, on onnxruntime-web or from a table."""

import json

import numpy as np
import pytest

from edgewit.models.bundle import GRAPH, MANIFEST, SCALING, TOKENIZER
from edgewit.models.encoder import Encoder
from edgewit.protocol.tensors import pack
from tests.browser_device.test_tokens import awkward_texts
from tests.export.test_export import export
from tests.tiny_model import WIDTH, save_tiny_model

_OPEN = """const manifest = (await load("models/bundle.js")).parseManifest(files["manifest.json"]);
  const encoder = await (await load("models/encoder.js")).openEncoder(manifest, files);"""

_ENCODE = f"""async ({{ load, files, texts }}) => {{
  {_OPEN}
  const all = Promise.all(JSON.parse(texts).map(encoder.encode));
  await Promise.all([encoder.close(), encoder.close()]);
  return [await all, await encoder.encode("late").catch((error) => error.message)];
}}"""


def files_of(bundle):
    return {name: (bundle.path / name).read_bytes() for name in (MANIFEST, GRAPH, TOKENIZER, SCALING)}


def agreement(js, bundle):
    """The browser's features and Python's, for texts that were all asked for at once, just before closing."""
    texts = awkward_texts(10)
    found, late = js(_ENCODE, files=files_of(bundle), texts=json.dumps(texts))
    features, legible = zip(*map(Encoder(bundle).read, texts), strict=True)
    assert [each["isLegible"] for each in found] == list(legible)
    assert "closed" in late
    return np.array([each["features"] for each in found]), np.array(features)


def test_the_runtime_asks_for_less_memory_until_a_phone_would_give_it(js, _script_page, bundle):
    _script_page[0].reload()  # a page starts the runtime only once
    asked, is_restored = js(
        """async ({ load, graph }) => {
          const { Memory } = WebAssembly, asked = [];
          const phone = WebAssembly.Memory = function (wanted) {
            if (wanted.maximum) asked.push(wanted.maximum / 16);
            if (wanted.maximum > 512 * 16) throw new RangeError("Out of memory");
            return new Memory(wanted);
          };
          try {
            await (await (await load("models/graph.js")).openGraph(graph)).close();
            return [asked, WebAssembly.Memory === phone];
          } finally { WebAssembly.Memory = Memory; }
        }""",
        graph=files_of(bundle)[GRAPH],
    )
    assert asked == [1024, 512]  # in MiB
    assert is_restored


def test_int8_features_point_the_same_way(js, bundle):
    theirs, ours = agreement(js, bundle)
    cosines = (theirs * ours).sum(axis=1) / np.linalg.norm(theirs, axis=1) / np.linalg.norm(ours, axis=1)
    assert cosines.min() > 0.99


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("bert", {"pooling": "edit", "precision": "fp32"}),
        ("bert", {"layers": 0}),
        ("roberta", {"layers": 0, "pooling": "edit", "precision": "fp32"}),
    ],
)
def test_features_are_the_same_where_nothing_is_rounded_on_the_way(js, tmp_path, family, options):
    made = export(save_tiny_model(tmp_path / "model", family), tmp_path / "bundle", **options)
    np.testing.assert_allclose(*agreement(js, made.bundle), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (GRAPH, b"not a graph", "protobuf"),
        (TOKENIZER, b"{", "JSON"),
        (SCALING, b"", "safetensors"),
        (SCALING, pack({"mean": np.zeros(3, "f4"), "deviation": np.ones(3, "f4")}), f"{3 * WIDTH} features"),
        (
            SCALING,
            pack({"mean": np.zeros(3 * WIDTH, "f4"), "deviation": np.zeros(3 * WIDTH, "f4")}),
            "not finite",
        ),
    ],
    ids=["graph", "tokenizer", "scaling", "width", "deviation"],
)
def test_a_bundle_that_cannot_run_is_refused_and_the_next_one_still_opens(js, bundle, name, content, cause):
    call = f"async ({{ load, files }}) => {{ {_OPEN} await encoder.close(); }}"
    with pytest.raises(Exception, match=f"cannot be run in this browser.*{cause}"):
        js(call, files=files_of(bundle) | {name: content})
    js(call, files=files_of(bundle))
