"""A classifier that runs without Edgewit: encoder, pooling, scaling and head in one ONNX graph."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from ..models.bundle import GRAPH, SCALING, TOKENIZER, Bundle, Manifest
from ..models.head import Head
from ..protocol.errors import EdgewitError

CLASSIFIER = "classifier.onnx"
EXAMPLE = "example.py"

_TEMPLATE = Path(__file__).with_name("templates") / "example.py"
_HIDDEN = "last_hidden_state"  # [batch, tokens, hidden]


def write_classifier(bundle: Bundle, head: Head, out: Path) -> None:
    """Fill `out`, a new or empty folder, with the graph, its tokenizer and an example that runs them."""
    if head.feature_id != bundle.manifest.feature_id:
        raise EdgewitError("This head was trained on another bundle's features. Use its own run's bundle.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise EdgewitError(f"{out} already holds something. Name a new or empty folder.")
    model = _joined(bundle, head)
    out.mkdir(parents=True, exist_ok=True)
    try:
        onnx.save(model, out / CLASSIFIER)
        shutil.copyfile(bundle.path / TOKENIZER, out / TOKENIZER)
        shutil.copyfile(_TEMPLATE, out / EXAMPLE)
    except BaseException:
        for name in (CLASSIFIER, TOKENIZER, EXAMPLE):
            (out / name).unlink(missing_ok=True)
        raise


class _Tail:
    """Appends to a graph, under names that cannot clash with the encoder's."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph

    def constant(self, value: np.ndarray) -> str:
        name = f"classifier/constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def new_mask(self, name: str) -> str:
        shape = ["batch_size", "sequence_length"]
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, shape))
        return name

    def axes(self, *axes: int) -> str:
        return self.constant(np.array(axes, np.int64))

    def apply(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = f"classifier/{operator}_{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [output or name], name, **attributes))
        return output or name


def _joined(bundle: Bundle, head: Head) -> onnx.ModelProto:
    manifest, scaling = bundle.manifest, load_file(bundle.path / SCALING)
    model = onnx.load(bundle.path / GRAPH, load_external_data=False)
    tail = _Tail(model.graph)
    mean, deviation, weight, bias = (
        tail.constant(tensor.astype(np.float32))
        for tensor in (scaling["mean"], scaling["deviation"], head.tensors["weight"], head.tensors["bias"])
    )
    features = tail.apply("Div", tail.apply("Sub", _pooled(tail, manifest), mean), deviation)
    logits = tail.apply("Gemm", features, weight, bias, output="logits")
    tail.apply("Sigmoid" if head.multi_label else "Softmax", logits, output="probabilities")
    del model.graph.output[:]
    model.graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch_size", len(head.labels)])
        for name in ("probabilities", "logits")[: 1 + head.multi_label]
    )
    about = {
        "labels": json.dumps(head.labels),
        "multi_label": json.dumps(head.multi_label),
        "pooling": manifest.pooling,
        "max_length": str(manifest.max_length),
        "whole_texts": json.dumps(manifest.reads_whole_texts),
        "encoder": manifest.name,
        "head_sha256": head.sha256,
    }
    if manifest.prompt:
        about["prompt"] = manifest.prompt.text
    helper.set_model_props(model, about)
    return model


def _pooled(tail: _Tail, manifest: Manifest) -> str:
    """[batch, features], as `models.tokens` weighs them."""
    if manifest.pooling == "cls":
        return tail.apply("Gather", _HIDDEN, tail.constant(np.array(0, np.int64)), axis=1)

    def marked(mask: str) -> tuple[str, str]:
        """The mean of the tokens that a mask marks, and how many they are."""
        ones = tail.apply("Cast", mask, to=TensorProto.FLOAT)
        count = tail.apply("ReduceSum", ones, tail.axes(1))
        weights = tail.apply("Div", ones, tail.apply("Max", count, tail.constant(np.ones(1, np.float32))))
        mean = tail.apply("MatMul", tail.apply("Unsqueeze", weights, tail.axes(1)), _HIDDEN)
        return tail.apply("Flatten", mean), count

    skips_prompt = manifest.prompt and not manifest.prompt.pooled
    whole, _ = marked(tail.new_mask("after_prompt_mask") if skips_prompt else "attention_mask")
    if manifest.pooling == "mean":
        return whole
    means = [whole]
    for mask in ("new_word_mask", "old_word_mask"):
        word, count = marked(tail.new_mask(mask))
        means.append(tail.apply("Where", tail.apply("Cast", count, to=TensorProto.BOOL), word, whole))
    return tail.apply("Concat", *means, axis=1)
