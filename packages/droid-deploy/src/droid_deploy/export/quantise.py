"""Static int8, as standard QuantizeLinear and DequantizeLinear pairs.

Only layers with many weights are quantised. Scaling, normalisation, attention and the head cost little time and would
cost much precision, so they stay in fp32.
"""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from droid_deploy.export.tracing import quietly

_LEAST_WEIGHTS = {"Conv": 4096, "MatMul": 32_768, "Gemm": 32_768}
_BETWEEN_CONVOLUTIONS = ("Add", "Relu", "MaxPool")


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds: Sequence[dict[str, np.ndarray]]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantise(path: Path, calibration: Sequence[dict[str, np.ndarray]]) -> None:
    model = _simplified(path)
    _rectify_before_pooling(model.graph)
    chosen = _choose_nodes(model.graph)
    with quietly():
        quantization.quantize_static(
            model,
            path,
            _Calibration(calibration),
            nodes_to_quantize=[node.name for node in chosen],
            op_types_to_quantize=sorted({node.op_type for node in chosen}),
            per_channel=True,
            # An x86 processor without VNNI adds pairs of products in 16 bits, which full-range weights overflow.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            # A product that goes on in fp32 need not be rounded on its way out.
            extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul", "Gemm"], "ForceQuantizeNoInputCheck": True},
        )


def _simplified(path: Path) -> onnx.ModelProto:
    """With weights folded to constants and each linear layer as one Gemm, which is what the integer kernels match."""
    options = onnxruntime.SessionOptions()
    # The higher levels bring in operators of ONNX Runtime's own.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(simplified := path.with_suffix(".simplified"))
    onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    model = onnx.load(simplified, format="protobuf")
    simplified.unlink()
    model.opset_import.sort(key=lambda each: each.domain)
    del model.opset_import[1:]
    return model


def _rectify_before_pooling(graph: onnx.GraphProto) -> None:
    """The order makes no difference to the result, and straight after a convolution an integer ReLU is free."""
    readers = Counter(name for node in graph.node for name in node.input)
    pools = {node.output[0]: node for node in graph.node if node.op_type == "MaxPool" and readers[node.output[0]] == 1}
    for node in graph.node:
        if node.op_type == "Relu" and (pool := pools.get(node.input[0])):
            node.op_type, pool.op_type = pool.op_type, node.op_type
            node.attribute.extend(pool.attribute)
            del pool.attribute[:]
    del graph.value_info[:]


def _choose_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    weights = {each.name: math.prod(each.dims) for each in graph.initializer}
    chosen = []
    integers: set[str] = set()
    for node in graph.node:
        if node.op_type in _LEAST_WEIGHTS and weights.get(node.input[1], 0) >= _LEAST_WEIGHTS[node.op_type]:
            chosen.append(node)
            integers.update(node.output if node.op_type == "Conv" else ())
        elif node.op_type in _BETWEEN_CONVOLUTIONS and integers.issuperset(node.input):
            chosen.append(node)
            integers.update(node.output)
    return chosen
