"""Which tensor holds an array: its dtype and its device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import torch
from attrs import frozen

Tensor: TypeAlias = Any
Array: TypeAlias = np.ndarray[Any, Any]
DType: TypeAlias = np.dtype[Any]

SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
# PyTorch stores these, but has few kernels for them.
UNSIGNED = {torch.uint16, torch.uint32, torch.uint64}
FLOAT8 = {
    torch.float8_e4m3fn,
    torch.float8_e4m3fnuz,
    torch.float8_e5m2,
    torch.float8_e5m2fnuz,
    torch.float8_e8m0fnu,
}


def numpy_dtype(dtype: Any) -> DType:
    name = str(dtype).removeprefix("torch.")
    return np.dtype(getattr(ml_dtypes, name, name))


FLOAT4: DType = np.dtype(ml_dtypes.float4_e2m1fn)
SUB_BYTE: dict[DType, Any] = {
    np.dtype(ml_dtypes.int2): torch.int8,
    np.dtype(ml_dtypes.int4): torch.int8,
    np.dtype(ml_dtypes.uint2): torch.uint8,
    np.dtype(ml_dtypes.uint4): torch.uint8,
    FLOAT4: torch.float8_e4m3fn,
}
"""PyTorch cannot so much as copy these, so each is held in a byte that has all of its values."""

_OWN = (*FLOATS, *FLOAT8, *SIGNED.values(), *UNSIGNED, torch.uint8, torch.bool)
HELD_AS: dict[DType, Any] = {numpy_dtype(dtype): dtype for dtype in _OWN} | SUB_BYTE


def bits(x: Tensor) -> Tensor:
    return x.view(SIGNED[x.dtype.itemsize])


def from_numpy(array: Array) -> Tensor:
    """A copy, on the CPU."""
    dtype = HELD_AS[array.dtype]
    array = array.astype(numpy_dtype(dtype), order="C")
    if dtype in FLOAT8 or dtype == torch.bfloat16:
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)
    return torch.from_numpy(array)


def to_numpy(x: Tensor) -> Array:
    array: Array = bits(x.detach()).cpu().numpy().view(numpy_dtype(x.dtype))
    return array


@frozen
class Placement:
    """Where a module has been moved to. ``floats`` pairs each changed dtype with the new one."""

    device: Any
    floats: tuple[tuple[Any, Any], ...] = ()

    def dtype(self, dtype: DType) -> Any:
        return dict(self.floats).get(HELD_AS[dtype], HELD_AS[dtype])

    def upload(self, array: Array) -> Tensor:
        """A finite number stays so: as ``-inf``, the least float32 would turn a mask into NaN."""
        x, dtype = from_numpy(array), self.dtype(array.dtype)
        if x.dtype != dtype and (limit := torch.finfo(dtype).max) < torch.finfo(x.dtype).max:
            x = torch.where(x.isfinite(), x.double().clamp(-limit, limit), x)
        return x.to(self.device, dtype)

    def full(self, shape: Sequence[Any], fill: Any, dtype: DType) -> Tensor:
        return torch.full(shape, fill, dtype=self.dtype(dtype), device=self.device)
