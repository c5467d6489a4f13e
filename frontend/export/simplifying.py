"""Simplifying a graph for the opset at which it will be written."""

from __future__ import annotations

from frontend.export.lowering import targets
from frontend.export.model import assemble
from ir import Graph
from ir.passes.simplify import simplify


def simplify_for_onnx(graph: Graph, opset: int | None = None) -> Graph:
    """What the graph spells out becomes one operator where the opset has it, and it never rises."""
    opset = opset or assemble(graph, None).model.opset_import[0].version
    _, onnxruntime = targets(opset)
    return simplify(graph, onnxruntime)
