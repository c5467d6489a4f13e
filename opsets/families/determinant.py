"""The determinant."""

from __future__ import annotations

from ir import Builder, Value
from ir.ops.determinant import Det
from opsets import Node, translates


@translates("Det", 11, 22)
def det(b: Builder, node: Node) -> Value:
    return b.emit(Det(), *node.inputs)
