"""A torch module as an ONNX file of standard operators."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import torch

from droid_deploy.errors import DeployError

OPSET = 18
"""TensorRT 10, which JetPack 6 ships, reads it."""


class _Positional(torch.nn.Module):
    """The exporter would make identifiers of a dictionary's keys, and feature names are not identifiers."""

    def __init__(self, module: torch.nn.Module, call: Callable[..., Any], names: Sequence[str]) -> None:
        super().__init__()
        self.module, self.call, self.names = module, call, names

    def forward(self, tensors: list[torch.Tensor]) -> Any:
        return self.call(self.module, dict(zip(self.names, tensors, strict=True)))


@contextmanager
def quietly() -> Iterator[None]:
    """The exporter and the quantiser warn of their own affairs, which a user can do nothing about."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def trace(
    module: torch.nn.Module,
    example: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    path: Path,
    *,
    free: Mapping[str, Sequence[int]] | None = None,
    call: Callable[..., Any] = lambda module, inputs: module(inputs),
) -> None:
    """`free` gives the axes of each input that may have any length."""
    shapes = [dict.fromkeys((free or {}).get(name, ()), torch.export.Dim.DYNAMIC) for name in example]
    with quietly(), torch.no_grad():
        program: Any = torch.onnx.export(
            _Positional(module, call, list(example)).eval(),
            ([tensor.clone() for tensor in example.values()],),
            input_names=list(example),
            output_names=list(outputs),
            dynamic_shapes=(shapes,),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    model = program.model_proto
    graph = model.graph
    # The exporter's notes hold stack traces, with the paths of this machine.
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    if custom := sorted({f"{node.domain}.{node.op_type}" for node in graph.node if node.domain}):
        raise DeployError(f"the model needs operators outside the ONNX standard: {', '.join(custom)}")
    onnx.save(model, path)
