"""Simplifying a graph for the opset at which it will be written."""

from __future__ import annotations

from frontend.export.choosing import preferred_opset
from frontend.export.lowering import targets
from frontend.export.operators import operator_of
from frontend.export.writer import Writer
from ir import Graph, Node, Target, simplify


def simplify_for_onnx(graph: Graph, opset: int | None = None) -> Graph:
    """What the graph spells out becomes one operator, where the opset has it."""
    version = opset or preferred_opset(graph)
    _, onnxruntime = targets(version)

    def takes_its_parameters(norm: Node) -> bool:
        """A scale or a bias that no operator takes would only be written apart again."""
        if not onnxruntime.has_op(norm):
            return False
        w = Writer(version)
        w.spell(norm)
        apart = ("Mul", "Add", "Expand") if norm.inputs[1].rank else ("Mul", "Add")
        return all(operator_of(node).type not in apart for node in w.nodes)

    norms = dict.fromkeys(["normalize", "rms_norm"], takes_its_parameters)
    return simplify(graph, Target({**onnxruntime.ops, **norms}))
