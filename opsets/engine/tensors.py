"""Decoding ONNX's tensors."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from ir.dtypes import Array, DType
from opsets.errors import InvalidModelError


def decode_dtype(code: int) -> DType:
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise InvalidModelError(f"{code} is not the code of an element type") from None


def decode_tensor(tensor: TensorProto | SparseTensorProto, folder: Path | None) -> Array:
    """``folder`` is where external data is found."""
    if isinstance(tensor, SparseTensorProto):
        return _densify(tensor, folder)
    return numpy_helper.to_array(tensor, str(folder or ""))


def _densify(sparse: SparseTensorProto, folder: Path | None) -> Array:
    values, indices = (decode_tensor(part, folder) for part in (sparse.values, sparse.indices))
    dense = np.zeros(math.prod(sparse.dims), values.dtype)
    dense[indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, sparse.dims)] = values
    return dense.reshape(sparse.dims)
