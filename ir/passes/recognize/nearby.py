"""A quick look behind a node, which spares nearly all nodes the matching of a large pattern."""

from __future__ import annotations

from ir import ops
from ir.core.graph import Node
from ir.core.op import Op

FARTHEST = 8
"""How many casts, scalings and moves a rule looks behind, so that none recurses far."""

_ARITHMETIC = (ops.Mul, ops.Div, ops.Add, ops.Sub, ops.Neg, ops.Cast, ops.Reshape, ops.Broadcast)


def follows(node: Node, *kinds: type[Op], steps: int = 6) -> bool:
    """Whether such an op leads to the node by a few steps of arithmetic."""
    for value in node.inputs:
        source = value.producer
        if isinstance(source.op, kinds):
            return True
        goes_on = steps > 1 and isinstance(source.op, _ARITHMETIC)
        if goes_on and follows(source, *kinds, steps=steps - 1):
            return True
    return False
