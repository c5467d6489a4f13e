"""If."""

from __future__ import annotations

from ir import Builder, Value
from ir.ops.control import branch
from opsets import Node, translates


@translates("If", 1, 11, 13, 16, 19, 21, 23, 24, 25)
def if_(b: Builder, node: Node) -> list[Value]:
    return branch(b, node.input("cond"), node.graph("then_branch"), node.graph("else_branch"))
