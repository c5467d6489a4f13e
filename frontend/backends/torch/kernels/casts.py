"""Changing a tensor's dtype."""

from __future__ import annotations

import ml_dtypes
import torch

from frontend.backends.torch.tensors import (
    FLOAT4,
    FLOAT8,
    HELD_AS,
    SUB_BYTE,
    DType,
    Placement,
    Tensor,
    bits,
)


def cast(placement: Placement, x: Tensor, dtype: DType) -> Tensor:
    x, held_as = x.float() if x.dtype in FLOAT8 else x, placement.dtype(dtype)
    if dtype in SUB_BYTE:
        return (_as_float4(x) if dtype == FLOAT4 else _as_sub_byte(x, dtype)).to(held_as)
    is_narrow = held_as.is_floating_point and held_as.itemsize < 4
    if is_narrow and (x.dtype == torch.float64 or (x.itemsize > 2 and not x.is_floating_point())):
        x = _odd_float32(x.double())
    if held_as == torch.float8_e4m3fn:  # PyTorch saturates this one dtype
        x = x.float()
        x = torch.where(x.abs() > 464, torch.nan, x).copysign(x)
    return x.to(held_as)


def bitcast(placement: Placement, x: Tensor, dtype: DType) -> Tensor:
    if placement.floats:
        raise TypeError("the model reads the bits of a tensor, so its dtypes cannot be changed")
    return x.view(HELD_AS[dtype])


def _odd_float32(x: Tensor) -> Tensor:
    """Where float32 is inexact its last bit is set, so that narrowing it does not round twice."""
    near = x.float()
    towards_zero = bits(near.detach()) - (near.abs() > x.abs()).int()
    odd = (towards_zero | (near != x)).view(torch.float32)
    is_moved = near.isfinite() & (near != odd)
    return torch.where(is_moved, near + (odd - near.detach()), near)  # a sum has a gradient


def _as_sub_byte(x: Tensor, dtype: DType) -> Tensor:
    limits = ml_dtypes.iinfo(dtype)
    if x.is_floating_point():
        x = torch.where((x > limits.min - 1) & (x < limits.max + 1), x, 0)
    return (x.long() - limits.min) % 2**limits.bits + limits.min


def _as_float4(x: Tensor) -> Tensor:
    """Its magnitudes are 0, 0.5, 1, 1.5, 2, 3, 4 and 6. It has no NaN, which becomes a zero."""
    x = x if x.is_floating_point() else x.float()
    step = torch.where(x.abs() < 2, 0.5, torch.where(x.abs() < 4, 1.0, 2.0))
    return torch.where(x.isnan(), -0.0, ((x / step).round() * step).clamp(-6, 6))
