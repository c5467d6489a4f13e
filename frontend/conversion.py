"""``convert``: from an ONNX model to a graph."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from frontend.loading import Model, OpenModel, open_model
from frontend.target import (
    UNSUPPORTED,
    DtypePolicy,
    for_default_target,
    lacked_dtypes,
    with_declared_dtypes,
)
from ir import Graph
from ir.core.collector import rare_collections
from ir.formats.signature import is_stored
from ir.passes.fold_away import fold_away
from opsets.engine.model import Shapes, translate_model
from opsets.engine.registry import Translators
from opsets.errors import UnsupportedError


def convert(
    model: Model | OpenModel,
    *,
    shapes: Shapes | None = None,
    constants: Mapping[str, Any] | None = None,
    freeze_defaults: bool = False,
    unsupported_dtypes: DtypePolicy = "reject",
    translators: Translators | None = None,
    map_weights: bool = False,
) -> Graph:
    """Lower an ONNX model, given as a proto, bytes or a path, to the IR.

    ``shapes`` replaces declared input shapes, and ``constants`` binds inputs now. With
    ``freeze_defaults``, an input that has an initializer becomes a constant. double and bfloat16
    are rejected, computed in float32 or kept, as ``unsupported_dtypes`` says. ``translators``
    serve this conversion alone, and come before all others. With ``map_weights``, the weights
    inside a model's file stay there, and so the file must not change while the graph is in use.

    A path may also name a stored graph, whose dtypes are never rejected.
    """
    if unsupported_dtypes not in get_args(DtypePolicy):
        raise ValueError(
            f"unsupported_dtypes is {unsupported_dtypes!r}, not one of {get_args(DtypePolicy)}"
        )
    if isinstance(model, str | os.PathLike) and is_stored(Path(model)):
        from frontend.stored import specialize
        from ir.formats import stored

        graph = specialize(stored.load(model), shapes or {}, constants or {}, freeze_defaults)
        return for_default_target(graph, "float32") if unsupported_dtypes == "float32" else graph
    with rare_collections():
        opened = model if isinstance(model, OpenModel) else open_model(model, map_weights)
        proto, path, weights = opened.proto, opened.path, opened.weights
        try:
            graph = translate_model(
                proto, path, shapes or {}, constants or {}, freeze_defaults, translators, weights
            )
        except UnsupportedError as error:
            if unsupported_dtypes != "reject":
                raise
            raise with_declared_dtypes(error, proto) from error.__cause__
        if unsupported_dtypes == "keep" or not lacked_dtypes(graph):
            return graph
        return for_default_target(fold_away(graph, UNSUPPORTED), unsupported_dtypes)
