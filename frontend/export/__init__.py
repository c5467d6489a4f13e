"""``to_onnx``: from a graph to an ONNX model."""

from __future__ import annotations

import os
from pathlib import Path

from onnx import ModelProto

from ir import Graph


def to_onnx(
    graph: Graph, path: str | os.PathLike[str] | None = None, *, opset: int | None = None
) -> ModelProto:
    """The graph as an ONNX model, at ``opset`` or else at one that onnxruntime loads.

    Given a ``path``, the model is also written there, and weights past 2 GB go to a file beside it.
    """
    from frontend.export.model import assemble
    from frontend.export.storage import save, with_weights

    if not isinstance(graph, Graph):
        raise TypeError(f"to_onnx takes an ir.Graph, not {type(graph).__name__}")
    unweighted = assemble(graph, opset)
    return with_weights(unweighted) if path is None else save(unweighted, Path(path))
