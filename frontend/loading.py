"""Reading a model from a proto, bytes or a path."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypeAlias

import onnx

Model: TypeAlias = onnx.ModelProto | bytes | str | os.PathLike[str]


def load(model: Model) -> tuple[onnx.ModelProto, Path | None]:
    """The proto, without its external data, and the folder in which that data is found."""
    if isinstance(model, onnx.ModelProto):
        return model, None
    if isinstance(model, bytes):
        return onnx.load_model_from_string(model), None
    return onnx.load(model, load_external_data=False), Path(model).parent
