"""How the executor's sizes and checks become PyTorch's, under ``export`` and ``compile``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import is_fake

import ir
from frontend.backends.torch import control
from frontend.backends.torch.tensors import DType, Placement, Tensor

_COUNTER = np.dtype(np.int64)


class TorchTracer(ir.Tracer):
    def __init__(self, placement: Placement) -> None:
        self._placement = placement

    def is_traced(self, tensor: Tensor) -> bool:
        return bool(tensor.is_meta or is_fake(tensor))

    def sizes(self, tensor: Tensor) -> Sequence[Any]:
        """A condition stays a tensor, which is how PyTorch's control flow takes it."""
        items = tensor.long().reshape(-1).unbind()
        return list(items) if tensor.dtype == torch.bool else [item.item() for item in items]

    def tensor(self, sizes: Sequence[Any], shape: tuple[int, ...], dtype: DType) -> Tensor:
        if not sizes:
            return self._placement.full(shape, 0, dtype)
        if all(isinstance(size, int) for size in sizes):
            return None
        return torch.stack([self._scalar(size, dtype) for size in sizes]).reshape(shape)

    def check(self, holds: Any, message: str) -> None:
        if isinstance(holds, torch.Tensor):
            torch._assert_async(holds.all(), message)
        else:
            torch._check(holds != 0, lambda: message)

    def branch(self, node: ir.Node, condition: Any, then: Any, otherwise: Any) -> Any:
        """A condition on sizes alone is left to Python, and becomes a guard of the trace."""
        if not isinstance(condition, torch.Tensor):
            return None
        _require_shapes_kept(node)
        return control.branch(condition, then, otherwise)

    def while_loop(
        self, node: ir.Node, body: Any, state: list[Any], condition: Any, limit: Any
    ) -> Any:
        is_known = isinstance(condition, int) and isinstance(limit, int)
        if is_known and not control.decides_its_end(node):
            return None
        if not self.is_traced(self._placement.full((), 0, _COUNTER)):
            return None
        _require_shapes_kept(node)
        drivers = (self._scalar(size, _COUNTER) for size in (condition, limit))
        return control.while_loop(body, state, *drivers), []

    def _scalar(self, size: Any, dtype: DType) -> Tensor:
        if isinstance(size, torch.Tensor):
            return size.to(self._placement.dtype(dtype))
        return self._placement.full((), size, dtype)


def _require_shapes_kept(node: ir.Node) -> None:
    if not control.keeps_shapes(node):
        raise ir.EvaluationError("the data decides a shape here, so the model cannot be traced")
