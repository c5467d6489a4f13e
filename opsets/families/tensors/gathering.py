"""Operators that read at computed positions."""

from __future__ import annotations

from ir import Builder, Value
from opsets import Node, translates


@translates("Gather", 1, 11, 13)
def gather(b: Builder, node: Node) -> Value:
    x, indices = node.inputs
    return b.take(x, indices, node.integer("axis"))
