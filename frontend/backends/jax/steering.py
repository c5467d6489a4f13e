"""The values that decide sizes and control flow. ``jit`` would trace even those that are known."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import ir

_FEW = 64


def steering_nodes(graph: ir.Graph) -> set[ir.Node]:
    """The nodes whose results lead to a size, a condition or a position."""
    wanted, found = set[ir.Value](), set[ir.Node]()
    for node in reversed(graph.nodes):
        for subgraph in node.op.subgraphs:
            found |= steering_nodes(subgraph)
        if not wanted.isdisjoint(node.outputs) and not node.op.subgraphs:
            found.add(node)
            wanted.update(_read(node))
        wanted.update(_steering_operands(node))
    return found


def steering_weights(graph: ir.Graph, stored: Collection[ir.Value]) -> set[ir.Value]:
    """Those that steer with the help of shapes alone, such as the factor of an upsampling."""
    known, wanted = set(stored), set[ir.Value]()
    for node in graph.nodes:
        if node.op.name != "input" and known.issuperset(_read(node)):
            known.update(node.outputs)
    for node in reversed(graph.nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(_read(node))
        wanted.update(known.intersection(_steering_operands(node)))
    return wanted.intersection(stored)


def is_few(value: ir.Value) -> bool:
    count = value.type.static_size if isinstance(value.type, ir.TensorType) else None
    return count is not None and count <= _FEW


def _read(node: ir.Node) -> Sequence[ir.Value]:
    """The operands of which more than the shape matters."""
    if isinstance(node.op, ir.ops.Sizes):
        return [node.inputs[source.operand] for source in node.op.sources if not source.is_axis]
    return () if isinstance(node.op, ir.ops.ShapeOf) else node.inputs


def _steering_operands(node: ir.Node) -> Iterator[ir.Value]:
    op = node.op
    yield from (node.inputs[position] for position in op.size_operands)
    if op.subgraphs:
        yield from (x for x in node.inputs if is_few(x) and x.dtype.kind in "biu")
    elif isinstance(op, ir.ops.SequenceAt | ir.ops.SequenceInsert | ir.ops.SequenceErase):
        yield node.inputs[-1]
    elif isinstance(op, ir.ops.Nonzero):
        yield node.inputs[0]
