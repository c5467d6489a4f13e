"""How the executor's sizes and checks become PyTorch's, under ``export`` and ``compile``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake

import ir
from frontend.backends.torch.tensors import DType, Placement, Tensor


class TorchTracer(ir.Tracer):
    def __init__(self, placement: Placement) -> None:
        self._placement = placement

    def is_traced(self, tensor: Tensor) -> bool:
        return bool(tensor.is_meta or is_fake(tensor))

    def sizes(self, tensor: Tensor) -> Sequence[Any]:
        return [item.item() for item in tensor.long().reshape(-1)]

    def tensor(self, sizes: Sequence[Any], shape: tuple[int, ...], dtype: DType) -> Tensor:
        if not sizes:
            return self._placement.full(shape, 0, dtype)
        if all(isinstance(size, int) for size in sizes):
            return None
        return torch.stack([self._placement.full((), size, dtype) for size in sizes]).reshape(shape)

    def check(self, holds: Any, message: str) -> None:
        if isinstance(holds, torch.Tensor):
            torch._assert_async(holds.all(), message)
        else:
            torch._check(holds != 0, lambda: message)
