"""``replace_weights``: a model as it was, but for the values of some of its tensors."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, numpy_helper

from frontend.loading import Model, load
from ir import InputError
from ir.core import dtypes
from ir.core.dtypes import FLOATS, Array
from ir.core.types import format_shape
from opsets.engine.external import tensors_in
from opsets.engine.tensors import decode_dtype, decode_tensor


def replace_weights(model: Model, weights: Mapping[str, Any]) -> ModelProto:
    """A copy of the model, in which the tensors that ``weights`` names have the given values.

    Those are arrays or a framework's tensors, as in a ``state_dict``. They keep the model's shapes,
    and are rounded to its dtypes. Any external data is read into the copy.
    """
    original, path = load(model)
    proto = ModelProto()
    proto.CopyFrom(original)
    named = defaultdict(list)
    for name, tensor in _named_tensors(proto.graph):
        named[name].append(tensor)
    for name, value in weights.items():
        if len(named[name]) != 1:
            count = "several dense tensors" if named[name] else "no dense tensor"
            raise InputError(f"the model has {count} named {name!r}")
        _store(named[name][0], _fitted(name, _as_array(value), named[name][0]))
    for tensor in tensors_in(proto):
        if tensor.data_location == TensorProto.EXTERNAL:
            _store(tensor, decode_tensor(tensor, path))
    return proto


def _named_tensors(graph: GraphProto) -> Iterator[tuple[str, TensorProto]]:
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        for attribute in node.attribute:
            if node.op_type == "Constant" and attribute.HasField("t"):
                yield node.output[0], attribute.t
            if attribute.HasField("g"):
                yield from _named_tensors(attribute.g)


def _as_array(value: Any) -> Array:
    """A tensor of PyTorch's may have a gradient, a device, or a dtype that NumPy lacks."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.itemsize < 4 else value
    return np.asarray(value)


def _fitted(name: str, array: Array, old: TensorProto) -> Array:
    dtype, shape = decode_dtype(old.data_type), tuple(old.dims)
    if array.shape != shape:
        found, expected = format_shape(array.shape), format_shape(shape)
        raise InputError(f"weight {name!r} has the shape {found}, but the model's has {expected}")
    with np.errstate(all="ignore"):
        new = array.astype(dtype, copy=False)
    if (lost := np.isfinite(array) & ~np.isfinite(new) if dtype in FLOATS else new != array).any():
        fault = f"holds {array[lost][0]}, which does not fit {dtypes.onnx_name(dtype)}"
        raise InputError(f"weight {name!r} {fault}")
    return new


def _store(tensor: TensorProto, array: Array) -> None:
    new = numpy_helper.from_array(array, tensor.name)
    new.metadata_props.extend(tensor.metadata_props)
    if tensor.doc_string:
        new.doc_string = tensor.doc_string
    tensor.CopyFrom(new)
