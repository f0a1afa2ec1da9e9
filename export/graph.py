"""From a PyTorch encoder to a fused, and perhaps quantised, ONNX graph."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from optimum.exporters.onnx import export, model_configs
from transformers import BertConfig, BertModel, PreTrainedModel

from ..models.bundle import GRAPH, MAX_FILE_BYTES, Precision
from ..protocol.errors import EdgewitError

_OPSET = 18
_ONNX_CONFIGS = {
    "bert": model_configs.BertOnnxConfig,
    "mpnet": model_configs.MPNetOnnxConfig,
    "roberta": model_configs.RobertaOnnxConfig,
    "xlm-roberta": model_configs.XLMRobertaOnnxConfig,
}
_BERT_NAMES = {
    "transformer.": "encoder.",
    "q_lin": "self.query",
    "k_lin": "self.key",
    "v_lin": "self.value",
    "out_lin": "output.dense",
    "sa_layer_norm": "attention.output.LayerNorm",
    "ffn.lin1": "intermediate.dense",
    "ffn.lin2": "output.dense",
    "output_layer_norm": "output.LayerNorm",
}


def write_graph(model: PreTrainedModel, layers: Sequence[int], precision: Precision, path: Path) -> None:
    """Write a graph from token ids to `last_hidden_state`, which has those layers' states side by side."""
    if 4 * model.num_parameters() > MAX_FILE_BYTES[GRAPH]:
        raise EdgewitError("The model is over ONNX's limit of 2 GB in fp32. Keep fewer layers with --layers.")
    if model.config.model_type == "distilbert":
        model = _as_bert(model)
    config = model.config
    with TemporaryDirectory(dir=path.parent) as scratch, _side_by_side(model, layers):
        traced = Path(scratch, "traced.onnx")
        export(
            model,
            _ONNX_CONFIGS[config.model_type](config, task="feature-extraction"),
            traced,
            opset=_OPSET,
            device=model.device.type,
            disable_dynamic_axes_fix=True,
        )
        # Level 0 fuses in Python alone. Higher levels may bake in choices that suit only this CPU.
        fused = optimize_model(
            str(traced), "bert", config.num_attention_heads, config.hidden_size, opt_level=0
        )
        if precision == "fp32":
            fused.save_model_to_file(str(path))
            return
        fused.save_model_to_file(str(traced))
        quantize_dynamic(
            traced,
            path,
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # full-range weights saturate on x86 processors without VNNI
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )


@contextmanager
def _side_by_side(model: Any, layers: Sequence[int]) -> Iterator[None]:
    """Meanwhile, the model's last layer puts out the states of all these, where 0 is the embeddings."""
    modules, states = [model.embeddings, *model.encoder.layer], {}

    def keep(module: torch.nn.Module, _: object, output: Any) -> tuple[torch.Tensor] | None:
        states[modules.index(module)] = output[0] if isinstance(output, tuple) else output
        return (torch.cat([states[layer] for layer in layers], dim=2),) if module is modules[-1] else None

    with ExitStack() as hooks:
        for module in modules if list(layers) != [len(modules) - 1] else ():
            hooks.enter_context(module.register_forward_hook(keep))
        yield


def _as_bert(model: PreTrainedModel) -> PreTrainedModel:
    """DistilBERT computes what a BERT with zero segment embeddings does, and only BERT's attention fuses."""
    config = BertConfig(
        vocab_size=model.config.vocab_size,
        hidden_size=model.config.dim,
        num_hidden_layers=model.config.n_layers,
        num_attention_heads=model.config.n_heads,
        intermediate_size=model.config.hidden_dim,
        hidden_act=model.config.activation,
        max_position_embeddings=model.config.max_position_embeddings,
        attn_implementation="eager",
    )
    weights = {"embeddings.token_type_embeddings.weight": torch.zeros(2, config.hidden_size)}
    for name, weight in model.state_dict().items():
        for old, new in _BERT_NAMES.items():
            name = name.replace(old, new)
        weights[name] = weight
    bert = BertModel(config, add_pooling_layer=False)
    bert.load_state_dict(weights)
    return bert.to(model.device).eval()  # pyright: ignore[reportArgumentType]
