"""Simplifying a graph for the opset at which it will be written."""

from __future__ import annotations

from frontend.export.choosing import preferred_opset
from frontend.export.lowering import targets
from ir import Graph, simplify


def simplify_for_onnx(graph: Graph, opset: int | None = None) -> Graph:
    """What the graph spells out becomes one operator where the opset has it, and it never rises."""
    _, onnxruntime = targets(opset or preferred_opset(graph))
    return simplify(graph, onnxruntime)
