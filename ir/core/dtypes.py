"""Element types: NumPy dtypes, under the names that ONNX gives them."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]

BOOL: DType = np.dtype(np.bool_)
UINT8: DType = np.dtype(np.uint8)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
STRING: DType = np.dtype(object)

_MINIFLOAT_SPELLINGS: dict[DType, str] = {
    np.dtype(ml_dtypes.float8_e4m3fn): "float8e4m3fn",
    np.dtype(ml_dtypes.float8_e4m3fnuz): "float8e4m3fnuz",
    np.dtype(ml_dtypes.float8_e5m2): "float8e5m2",
    np.dtype(ml_dtypes.float8_e5m2fnuz): "float8e5m2fnuz",
    np.dtype(ml_dtypes.float8_e8m0fnu): "float8e8m0",
    np.dtype(ml_dtypes.float6_e2m3fn): "float6e2m3",
    np.dtype(ml_dtypes.float6_e3m2fn): "float6e3m2",
    np.dtype(ml_dtypes.float4_e2m1fn): "float4e2m1",
}
MINIFLOATS = frozenset(_MINIFLOAT_SPELLINGS)
NARROW_FLOATS = MINIFLOATS | {FLOAT16, BFLOAT16}
FLOATS = NARROW_FLOATS | {FLOAT32, FLOAT64}
SUB_BYTE_INTEGERS = frozenset(
    np.dtype(getattr(ml_dtypes, name)) for name in ("int2", "uint2", "int4", "uint4")
)
INTEGERS = SUB_BYTE_INTEGERS | {
    np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)
}
NUMBERS = FLOATS | INTEGERS
INDICES = (INT32, INT64)

_SPELLINGS = {FLOAT32: "float", FLOAT64: "double", STRING: "string", **_MINIFLOAT_SPELLINGS}


def as_dtype(dtype: DTypeLike) -> DType:
    """Users write ``np.float32``, which is a scalar type."""
    return np.dtype(dtype)


def named(dtype: DTypeLike) -> DType:
    """A dtype, or its name in ONNX or NumPy. ``float`` is 32 bits wide, as ``onnx_name`` has it."""
    by_spelling = {spelling: known for known, spelling in _SPELLINGS.items()}
    return np.dtype(by_spelling.get(dtype, dtype) if isinstance(dtype, str) else dtype)


@cache
def onnx_name(dtype: DType) -> str:
    """The ONNX name of a dtype: ``float``, ``double``, ``float8e4m3fn``."""
    return _SPELLINGS.get(dtype) or dtype.name


def widened(dtype: DType) -> DType:
    """The dtype in which arithmetic on ``dtype`` is done."""
    return FLOAT32 if dtype in NARROW_FLOATS else dtype


@cache
def finite_range(dtype: DType) -> tuple[float, float]:
    """The least and the greatest finite value; exact Python integers for an integer dtype."""
    if dtype == BOOL:
        return False, True
    if dtype in INTEGERS:
        integers = ml_dtypes.iinfo(dtype)
        return int(integers.min), int(integers.max)
    floats = ml_dtypes.finfo(dtype)
    return float(floats.min), float(floats.max)


def extremes(dtype: DType) -> tuple[float, float]:
    """The identities of max and of min: infinities for floats, else the finite range."""
    return (-np.inf, np.inf) if dtype in FLOATS else finite_range(dtype)
