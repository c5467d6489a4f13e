"""Dead code."""

from __future__ import annotations

from collections.abc import Iterable, Reversible

from ir.core.graph import Node, Value


def live_nodes(nodes: Reversible[Node], outputs: Iterable[Value]) -> list[Node]:
    """Those of the nodes on which an output or a check depends, in their order."""
    needed, live = set(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs) or node.op.guards:
            needed.update(node.inputs)
            live.append(node)
    return live[::-1]
