"""A model in the format that a file's suffix names, provided that it can be read back."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import Message
from onnx import GraphProto, ModelProto, TensorProto, numpy_helper, serialization

from frontend.loading import parse_text
from ir import TensorType, TransformError
from ir.core.errors import Hint
from opsets.engine.external import tensors_in
from opsets.engine.tensors import decode_dtype
from opsets.errors import ConversionError

_REMARKS = frozenset({"doc_string", "metadata_props", "denotation"})
"""Fields with no bearing on what a graph computes. ONNX's text syntax drops most of them."""


def serialize(model: ModelProto, path: Path) -> bytes:
    format = serialization.registry.get_format_from_file_extension(path.suffix.lower())
    if format in (None, "protobuf"):
        return model.SerializeToString()
    try:
        return _checked_text(model, format, path)
    except (ConversionError, UnicodeDecodeError) as error:
        cause = _lost_tensor(model, format, path) or str(error)
        raise TransformError(
            f"{path} is not written, since it could not be read back: {cause}",
            Hint("Write a binary .onnx file."),
        ) from None


def _checked_text(model: ModelProto, format: str, path: Path) -> bytes:
    """ONNX's printer leaves out what it cannot spell, and does not say so."""
    content: bytes = serialization.registry.get(format).serialize_proto(model)
    read = parse_text(content, path)
    if field := _difference(model.graph, read.graph, "graph"):
        raise ConversionError(f"the format changes {field}")
    return content


def _lost_tensor(model: ModelProto, format: str, path: Path) -> str | None:
    for tensor in tensors_in(model):
        alone = ModelProto(graph=GraphProto(name="g", initializer=[tensor]), ir_version=1)
        alone.opset_import.extend(model.opset_import)
        alone.graph.initializer[0].name = "t"
        try:
            _checked_text(alone, format, path)
        except (ConversionError, UnicodeDecodeError):
            type = TensorType(decode_dtype(tensor.data_type), tensor.dims)
            return f"{path.suffix} files cannot hold the {type} tensor {tensor.name!r}"
    return None


def _difference(old: Any, new: Any, where: str) -> str | None:
    """The first field that differs. A default equals no value, and a NaN equals a NaN."""
    if old == new:
        return None
    if isinstance(old, TensorProto) and not old.external_data:
        same = (old.data_type, old.dims) == (new.data_type, new.dims)
        return None if same and _equal(*map(numpy_helper.to_array, (old, new))) else where
    if isinstance(old, Message):
        names = {field.name for proto in (old, new) for field, _ in proto.ListFields()} - _REMARKS
        parts = [(getattr(old, n), getattr(new, n), f"{where}.{n}") for n in sorted(names)]
    elif isinstance(old, int | float | str | bytes):
        return None if _equal(old, new) else where
    elif len(old) != len(new):
        return where
    else:
        parts = [(item, new[i], f"{where}[{i}]") for i, item in enumerate(old)]
    return next(filter(None, (_difference(*part) for part in parts)), None)


def _equal(old: Any, new: Any) -> bool:
    return bool(np.all((old == new) | ((old != old) & (new != new))))
