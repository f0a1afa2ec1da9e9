"""From a PyTorch encoder to a fused, and perhaps quantised, ONNX graph."""

from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from optimum.exporters.onnx import export, model_configs
from transformers import PreTrainedModel

from ..models.bundle import GRAPH, MAX_FILE_BYTES, Precision
from ..protocol.errors import EdgewitError

_OPSET = 18
_ONNX_CONFIGS = {
    "bert": model_configs.BertOnnxConfig,
    "distilbert": model_configs.DistilBertOnnxConfig,
    "roberta": model_configs.RobertaOnnxConfig,
    "xlm-roberta": model_configs.XLMRobertaOnnxConfig,
}


def write_graph(model: PreTrainedModel, precision: Precision, path: Path) -> None:
    """Write a graph from token ids to `last_hidden_state`."""
    if 4 * model.num_parameters() > MAX_FILE_BYTES[GRAPH]:
        raise EdgewitError("The model is over ONNX's limit of 2 GB in fp32. Keep fewer layers with --layers.")
    config = model.config
    with TemporaryDirectory(dir=path.parent) as scratch:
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
