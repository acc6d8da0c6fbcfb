"""Static int8, as standard QuantizeLinear and DequantizeLinear pairs.

Only layers with many weights are quantised. Scaling, normalisation, attention and the head cost little time and would
cost much precision, so they stay in fp32.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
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
    model = onnx.load(path)
    chosen = _choose_nodes(model.graph)
    with quietly():
        quantization.quantize_static(
            model,
            path,
            _Calibration(calibration),
            nodes_to_quantize=[node.name for node in chosen],
            op_types_to_quantize=sorted({node.op_type for node in chosen}),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            # A product that goes on in fp32 need not be rounded on its way out.
            extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul", "Gemm"], "ForceQuantizeNoInputCheck": True},
        )


def _choose_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    weights = {each.name: math.prod(each.dims) for each in graph.initializer}
    chosen, integers = [], set()
    for node in graph.node:
        if node.op_type in _LEAST_WEIGHTS and weights.get(node.input[1], 0) >= _LEAST_WEIGHTS[node.op_type]:
            chosen.append(node)
            integers.update(node.output if node.op_type == "Conv" else ())
        elif node.op_type in _BETWEEN_CONVOLUTIONS and integers.issuperset(node.input):
            chosen.append(node)
            integers.update(node.output)
    return chosen
