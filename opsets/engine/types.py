"""Decoding the types that a model declares."""

from __future__ import annotations

from onnx import TensorShapeProto, TypeProto

from ir import MapType, OptionalType, SequenceType, TensorType, Type
from ir.core import dims
from ir.core.dims import Size
from ir.core.types import VARYING, map_sizes
from opsets.engine.tensors import decode_dtype
from opsets.errors import InvalidModelError, UnsupportedError


def decode_type(proto: TypeProto) -> Type:
    """A dim with no size and no name is ``VARYING``: each such dim is an unknown of its own."""
    match kind := proto.WhichOneof("value"):
        case "tensor_type":
            tensor = proto.tensor_type
            shape = map(_decode_dim, tensor.shape.dim) if tensor.HasField("shape") else None
            return TensorType(decode_dtype(tensor.elem_type), shape)
        case "sequence_type":
            # A named dim is not shared: ONNX's own tests give each item its own size for it.
            item = decode_type(proto.sequence_type.elem_type)
            return SequenceType(map_sizes(item, lambda s: s if isinstance(s, int) else VARYING))
        case "optional_type":
            return OptionalType(decode_type(proto.optional_type.elem_type))
        case "map_type":
            key = decode_dtype(proto.map_type.key_type)
            return MapType(decode_type(proto.map_type.value_type), key)
        case None:
            raise InvalidModelError("it has no type")
    raise UnsupportedError(f"a {kind} is not supported")


def _decode_dim(dim: TensorShapeProto.Dimension) -> Size:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else VARYING
    if isinstance(dim.dim_param, bytes):
        raise InvalidModelError(f"the dim name {dim.dim_param!r} is not UTF-8 text")
    return VARYING if dim.dim_param in ("", "?", "-1") else dims.symbol(dim.dim_param)
