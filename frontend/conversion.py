"""``convert``: from an ONNX model to a graph."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from frontend.loading import Model, load
from frontend.stored import specialize
from frontend.target import UNSUPPORTED, DtypePolicy, for_default_target, with_declared_dtypes
from ir import Graph
from ir.formats import stored
from ir.passes.fold_away import fold_away
from opsets.engine.model import Shapes, translate_model
from opsets.engine.registry import Translators
from opsets.errors import UnsupportedError


def convert(
    model: Model,
    *,
    shapes: Shapes | None = None,
    constants: Mapping[str, Any] | None = None,
    freeze_defaults: bool = False,
    unsupported_dtypes: DtypePolicy = "reject",
    translators: Translators | None = None,
) -> Graph:
    """Lower an ONNX model, given as a proto, bytes or a path, to the IR.

    ``shapes`` replaces declared input shapes, and ``constants`` binds inputs now. With
    ``freeze_defaults``, an input that has an initializer becomes a constant. double and bfloat16
    are rejected, computed in float32 or kept, as ``unsupported_dtypes`` says. ``translators``
    serve this conversion alone, and come before all others.

    A path may also name a stored graph, whose dtypes are never rejected.
    """
    if unsupported_dtypes not in get_args(DtypePolicy):
        raise ValueError(
            f"unsupported_dtypes is {unsupported_dtypes!r}, not one of {get_args(DtypePolicy)}"
        )
    if isinstance(model, str | os.PathLike) and stored.is_stored(Path(model)):
        graph = specialize(stored.load(model), shapes or {}, constants or {}, freeze_defaults)
        return for_default_target(graph, "float32") if unsupported_dtypes == "float32" else graph
    proto, path = load(model)
    try:
        graph = translate_model(
            proto, path, shapes or {}, constants or {}, freeze_defaults, translators
        )
    except UnsupportedError as error:
        if unsupported_dtypes != "reject":
            raise
        raise with_declared_dtypes(error, proto) from error.__cause__
    if unsupported_dtypes == "keep":
        return graph
    return for_default_target(fold_away(graph, UNSUPPORTED), unsupported_dtypes)
