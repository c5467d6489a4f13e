"""PyTorch as an ONNX backend: the module of ``to_torch``, on NumPy's arrays."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_map

import ir
from frontend.backends.torch import to_torch
from frontend.backends.torch.tensors import HELD_AS, from_numpy, to_numpy
from frontend.onnx_backend import as_backend, required_inputs
from ir.runtime.feeds import check_feeds


class Runner:
    """A function from feeds to outputs. ``device`` is PyTorch's name for one, in either case."""

    def __init__(self, graph: ir.Graph, device: str = "cpu") -> None:
        self._graph, self._device = graph, torch.device(device.lower())
        self._module = to_torch(graph).to(self._device)
        required = required_inputs(graph)
        self._order = [*required, *(name for name in graph.inputs if name not in required)]

    def __call__(self, feeds: Mapping[str, Any] | None = None) -> dict[str, Any]:
        graph, feeds = self._graph, {} if feeds is None else feeds
        arrays = dict(zip(graph.inputs, check_feeds(graph, feeds), strict=True))
        inputs = [arrays[name] if name in feeds else None for name in self._order]
        # By default cuDNN convolves float32 with 10 bits of mantissa, too few to compare by.
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            returned = self._module(*tree_map(self._upload, inputs))
        results = [returned] if len(graph.outputs) == 1 else returned
        return {
            name: tree_map(partial(_download, value.dtype), result)
            for (name, value), result in zip(graph.outputs.items(), results, strict=True)
        }

    def _upload(self, array: Any) -> Any:
        return None if array is None else from_numpy(array).to(self._device)


def _download(dtype: Any, x: Any) -> Any:
    """Only a float4 or a sub-byte integer changes its dtype, from the byte that held it."""
    if x is None:
        return None
    if x.dtype != HELD_AS[dtype]:
        raise ir.EvaluationError(f"an output is {x.dtype}, not {dtype}: a kernel has changed it")
    return to_numpy(x).astype(dtype, order="C")


Backend = as_backend(Runner, ["CPU", "CUDA"] if torch.cuda.is_available() else ["CPU"])
