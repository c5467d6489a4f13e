"""Convolutions and pools. PyTorch's have up to three spatial axes, and pad both ends alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch.nn import functional

from frontend.backends.torch.kernels.reductions import identity, reduce
from frontend.backends.torch.kernels.unsigned import Kernel, combining
from frontend.backends.torch.tensors import Tensor

Ints: TypeAlias = Sequence[int]


def _padded(x: Tensor, before: Ints, after: Ints, fill: Any = 0) -> Tensor:
    """A negative count cuts."""
    counts = [count for pair in zip(before[::-1], after[::-1], strict=True) for count in pair]
    return functional.pad(x, counts, value=fill) if any(counts) else x


def _counts(
    x: Tensor, sizes: Ints, strides: Ints, dilations: Ints, before: Ints, after: Ints
) -> list[Any]:
    axes = zip(x.shape[2:], sizes, strides, dilations, before, after, strict=True)
    return [
        max(0, (low + length + high - (size - 1) * dilation - 1) // stride + 1)
        for length, size, stride, dilation, low, high in axes
    ]


def _only_bias(x: Tensor, bias: Tensor, counts: Sequence[Any]) -> Tensor:
    return bias.reshape(-1, *[1] * len(counts)).expand(x.shape[0], bias.shape[0], *counts)


def _conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor,
    strides: Ints,
    dilations: Ints,
    before: Ints,
    after: Ints,
    groups: int,
) -> Tensor:
    counts = _counts(x, w.shape[2:], strides, dilations, before, after)
    if 0 in (*counts, *x.shape[1:], *w.shape):
        return _only_bias(x, bias, counts)
    if before != after:
        x, before = _padded(x, before, after), [0] * len(before)
    return torch.convolution(x, w, bias, strides, before, dilations, False, [0], groups)


def _integer_conv(x: Tensor, w: Tensor, x_zero: Tensor, w_zero: Tensor, **geometry: Any) -> Tensor:
    """PyTorch's fast kernels are for floats, and a double holds any such sum exactly."""
    w = w.double() - w_zero.reshape(-1, *[1] * (w.ndim - 1))
    return _conv(x.double() - x_zero, w, w.new_zeros(w.shape[0]), **geometry).long().int()


def _conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor,
    strides: Ints,
    dilations: Ints,
    before: Ints,
    after: Ints,
    groups: int,
) -> Tensor:
    axes = zip(x.shape[2:], w.shape[2:], strides, dilations, before, after, strict=True)
    lengths = [
        max(0, (count - 1) * stride + (size - 1) * dilation + 1 - low - high)
        for count, size, stride, dilation, low, high in axes
    ]
    if 0 in (*lengths, *x.shape[1:], *w.shape):
        return _only_bias(x, bias, lengths)
    none = [0] * len(strides)
    if before == after and min(before) >= 0:
        return torch.convolution(x, w, bias, strides, before, dilations, True, none, groups)
    y = torch.convolution(x, w, None, strides, none, dilations, True, none, groups)
    y = _padded(y, [max(-n, 0) for n in before], [max(-n, 0) for n in after])
    y = _padded(y, [min(-n, 0) for n in before], [min(-n, 0) for n in after])
    return y + _only_bias(x, bias, lengths)


def _reduce_window(
    x: Tensor, combiner: str, sizes: Ints, strides: Ints, dilations: Ints, before: Ints, after: Ints
) -> Tensor:
    counts = _counts(x, sizes, strides, dilations, before, after)
    fill, rank = identity(combiner, x.dtype), x.ndim
    if 0 in (*counts, *x.shape):
        return x.new_full((*x.shape[:2], *counts), fill)
    if x.is_floating_point() and rank <= 5:
        pads_itself = before == after and all(
            2 * n <= k for n, k in zip(before, sizes, strict=True)
        )
        if not pads_itself or max(dilations) > 1:
            x, before = _padded(x, before, after, fill), [0] * len(sizes)
            after = before
        if combiner == "max":
            return getattr(functional, f"max_pool{rank - 2}d")(x, sizes, strides, before, dilations)
        if rank == 4 and max(dilations) == 1:
            return functional.avg_pool2d(x, sizes, strides, before, divisor_override=1)
    if any((*before, *after)):  # a fill passes through a double, which would round an int64
        inside = _padded(torch.ones_like(x, dtype=torch.bool), before, after)
        x = torch.where(inside, _padded(x, before, after), fill)
    for axis, (size, stride, dilation) in enumerate(zip(sizes, strides, dilations, strict=True), 2):
        x = x.unfold(axis, (size - 1) * dilation + 1, stride)[..., ::dilation]
    return reduce(x, combiner, range(rank, x.ndim))


KERNELS: dict[str, Kernel] = {
    "reduce_window": combining(_reduce_window),
    "integer_conv": _integer_conv,
}

ON_FLOATS: dict[str, Kernel] = {"conv": _conv, "conv_transpose": _conv_transpose}
