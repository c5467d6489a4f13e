"""Decoding ONNX's tensors."""

from __future__ import annotations

import math
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from ir.building.folding import SMALL
from ir.core import dtypes
from ir.core.dtypes import Array, DType
from opsets.engine.external import external_bytes
from opsets.engine.framing import LARGE, NO_WEIGHTS, Weights
from opsets.errors import ConversionError, InvalidModelError, LimitError, UnsupportedError

LARGEST_DENSIFIED = 2**31
"""The most bytes that a sparse tensor may have once it is dense."""


@cache
def decode_dtype(code: int) -> DType:
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise InvalidModelError(f"{code} is not the code of an element type") from None


def name_of(tensor: TensorProto | SparseTensorProto) -> str:
    return tensor.values.name if isinstance(tensor, SparseTensorProto) else tensor.name


def decode_tensor(
    tensor: TensorProto | SparseTensorProto, model_path: Path | None, weights: Weights = NO_WEIGHTS
) -> Array:
    """External data is looked for beside ``model_path``, and stays mapped."""
    try:
        shape = tuple(tensor.dims)
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**59 or len(shape) > 64:
            raise InvalidModelError(f"no tensor can have the dims {list(shape)}")
        if isinstance(tensor, SparseTensorProto):
            return _densify(tensor, shape, model_path, weights)
        return _elements(tensor, math.prod(shape), model_path, weights).reshape(shape)
    except ConversionError as error:
        what = f"tensor {name!r}" if (name := name_of(tensor)) else "a tensor"
        raise type(error)(f"{what}: {error.message}", error.hint) from None


def _elements(tensor: TensorProto, count: int, model_path: Path | None, weights: Weights) -> Array:
    dtype = decode_dtype(tensor.data_type)
    if tensor.HasField("segment"):
        raise UnsupportedError("a tensor that is stored in segments is not supported")
    if dtype == dtypes.STRING:
        _require_amount(tensor, len(tensor.string_data), count, "strings")
        try:
            return np.array([item.decode() for item in tensor.string_data], object)
        except UnicodeDecodeError as error:
            raise InvalidModelError(f"it holds {error.object[:40]!r}, which is not UTF-8") from None
    bits = _bits(dtype)
    needed = -(-count * bits // 8)
    if tensor.data_location == TensorProto.EXTERNAL:
        raw = external_bytes(tensor, needed, model_path)
        # Each map holds a file open, and some models have a file for every tensor.
        raw = raw.copy() if count <= SMALL else raw
    elif tensor.HasField("raw_data"):
        held = tensor.raw_data
        is_token = len(held) < LARGE and held in weights  # to hash a weight would read it
        raw = weights[held] if is_token else np.frombuffer(held, np.uint8)
        _require_amount(tensor, raw.size, needed, "bytes")
    else:
        stored = len(getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type)))
        entries = needed if bits in (2, 4) else 2 * count if dtype.kind == "c" else count
        _require_amount(tensor, stored, entries, "entries")
        return numpy_helper.to_array(tensor)
    if bits < 8:
        packed = TensorProto(dims=[count], data_type=tensor.data_type, raw_data=raw.tobytes())
        return numpy_helper.to_array(packed)
    return raw.view(dtype)


@cache
def _bits(dtype: DType) -> int:
    if dtype in dtypes.SUB_BYTE_INTEGERS:
        return int(ml_dtypes.iinfo(dtype).bits)
    return int(ml_dtypes.finfo(dtype).bits) if dtype in dtypes.MINIFLOATS else 8 * dtype.itemsize


def _require_amount(tensor: TensorProto, found: int, needed: int, unit: str) -> None:
    if found != needed:
        raise InvalidModelError(
            f"its dims {list(tensor.dims)} need {needed} {unit} of data, but it has {found}"
        )


def _densify(
    sparse: SparseTensorProto, shape: tuple[int, ...], model_path: Path | None, weights: Weights
) -> Array:
    parts = sparse.values, sparse.indices
    values, indices = (decode_tensor(part, model_path, weights) for part in parts)
    count = math.prod(shape)
    if count * values.itemsize > LARGEST_DENSIFIED:
        raise LimitError(f"its dense form, {list(shape)}, is over {LARGEST_DENSIFIED} bytes")
    linear = indices.ndim == 1
    expected = (values.size,) if linear else (values.size, len(shape))
    if values.ndim != 1 or indices.shape != expected or indices.dtype.kind != "i":
        raise InvalidModelError("it must have a vector of values, and an integer index for each")
    if np.any((indices < 0) | (indices >= (count if linear else shape))):
        raise InvalidModelError(f"it has an index outside its dims {list(shape)}")
    strings = values.dtype == dtypes.STRING
    dense = np.full(count, "", object) if strings else np.zeros(count, values.dtype)
    dense[indices if linear else np.ravel_multi_index(tuple(indices.T), shape)] = values
    return dense.reshape(shape)
