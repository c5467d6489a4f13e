"""Combining and ranking elements along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from frontend.backends.torch.kernels.unsigned import Kernel, combining, ranking
from frontend.backends.torch.tensors import Tensor


def identity(combiner: str, dtype: Any) -> Any:
    if combiner in ("sum", "prod"):
        return int(combiner == "prod")
    if dtype.is_floating_point:
        return math.inf if combiner == "min" else -math.inf
    if dtype == torch.bool:
        return combiner == "min"
    return torch.iinfo(dtype).max if combiner == "min" else torch.iinfo(dtype).min


def reduce(x: Tensor, combiner: str, axes: Sequence[int] | None, keepdims: bool = False) -> Tensor:
    axes = list(range(x.ndim) if axes is None else axes)
    if not axes:  # to PyTorch, no axes means all
        return x
    if combiner == "sum":
        return x.sum(axes, keepdims, dtype=x.dtype)
    if combiner == "prod":
        for axis in axes:
            x = x.prod(axis, keepdim=True, dtype=x.dtype)
        return x if keepdims else x.squeeze(axes)
    if any(x.shape[axis] == 0 for axis in axes):
        return torch.full_like(x.sum(axes, keepdims), identity(combiner, x.dtype), dtype=x.dtype)
    return x.amax(axes, keepdims) if combiner == "max" else x.amin(axes, keepdims)


def _arg_reduce(x: Tensor, combiner: str, axis: int) -> Tensor:
    return (x.max(axis) if combiner == "max" else x.min(axis)).indices


def _cumulate(x: Tensor, combiner: str, axis: int) -> Tensor:
    if combiner in ("max", "min"):
        return (x.cummax if combiner == "max" else x.cummin)(axis).values
    return (x.cumsum if combiner == "sum" else x.cumprod)(axis, dtype=x.dtype)


def _top_k(x: Tensor, k: Any, axis: int, largest: bool) -> tuple[Tensor, ...]:
    """``torch.topk`` breaks ties as it pleases."""
    ranked = x.sort(dim=axis, descending=largest, stable=True)
    return tuple(part.narrow(axis, 0, k) for part in ranked)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """PyTorch's own gives 0 for a probability close to 1, so that one is taken from the others."""
    y = x.log_softmax(axis)
    is_likely = y > -0.5
    others = y.exp().masked_fill(is_likely, 0).sum(axis, keepdim=True)
    return torch.where(is_likely, torch.log1p(-others.clamp(max=0.5)), y)


KERNELS: dict[str, Kernel] = {
    "reduce": combining(reduce),
    "arg_reduce": ranking(_arg_reduce),
    "cumulate": combining(_cumulate),
    "argsort": ranking(lambda x, axis: x.argsort(dim=axis, stable=True)),
}

ON_FLOATS: dict[str, Kernel] = {
    "mean": lambda x, axes, keepdims: x if axes == () else x.mean(axes, keepdims),
    "top_k": _top_k,
    "softmax": lambda x, axis: x.softmax(axis),
    "log_softmax": _log_softmax,
}
