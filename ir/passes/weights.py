"""Turning weights into inputs, so that no pass folds them and a caller can replace them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ir import ops
from ir.building.builder import Builder
from ir.building.folding import may_be_weight
from ir.building.stand_ins import builder_for
from ir.core.graph import Graph, Node, Value
from ir.core.op import Constant, Folding
from ir.core.types import TensorType
from ir.passes.rewriter import Rewriter, declare_input


def expose_weights(graph: Graph, *, scalars: bool = True) -> Graph:
    """The graph with each weight as a further input, whose default is the stored tensor.

    What was folded from small weights is computed from them again. Where a weight decides a size,
    its stored value stays. Without ``scalars``, those of rank 0 remain constants.
    """
    names = dict(weight for value in _read_as_data(graph) for weight in _weights_behind(value))
    left = {
        op: Constant.sourced(op.array, names.pop(op))
        for op in list(names)
        if not scalars and not op.array.ndim
    }
    root = builder_for(graph)
    arguments = [declare_input(root, name, x, x.type) for name, x in graph.inputs.items()]
    inputs = {op: root.input(name, TensorType.of(op.array), op.array) for op, name in names.items()}

    def unfolded(b: Builder, op: Constant, made: dict[Constant, Value]) -> Value:
        if op not in made:
            if op in inputs:
                made[op] = inputs[op]
            elif isinstance(source := op.source, Folding):
                operands = [unfolded(b, operand, made) for operand in source.operands]
                made[op] = b.apply(source.op, *operands)[source.position]
            else:
                (made[op],) = b.apply(left.get(op, op))
        return made[op]

    def rule(b: Builder, node: Node, operands: Sequence[Value]) -> Sequence[Value] | None:
        if isinstance(node.op, Constant):
            is_exposed = any(leaf in inputs for leaf, _ in _weights_behind(node.outputs[0]))
            return [unfolded(b, node.op, {})] if is_exposed or node.op in left else None
        stored = {i: x for i in _size_positions(node) if (x := node.inputs[i].constant) is not None}
        if all(operands[i].constant is not None for i in stored):
            return None
        kept = [b.constant(stored[i]) if i in stored else x for i, x in enumerate(operands)]
        return b.apply(node.op, *kept)

    results = Rewriter([rule]).inline(root, graph, arguments)
    return root.finish(dict(zip(graph.outputs, results, strict=True)), graph.metadata)


def _size_positions(node: Node) -> Sequence[int]:
    if isinstance(node.op, ops.Resize):
        return range(1, len(node.inputs))
    return list(node.op.size_operands)


def _read_as_data(graph: Graph) -> Iterator[Value]:
    for node in graph.nodes:
        sizes = _size_positions(node)
        yield from (x for position, x in enumerate(node.inputs) if position not in sizes)
        for subgraph in node.op.subgraphs:
            yield from _read_as_data(subgraph)
    yield from graph.outputs.values()


def _weights_behind(value: Value) -> Iterator[tuple[Constant, str]]:
    """In a graph that was stored or built by hand, a weight is a named constant with no origin."""
    if not isinstance(op := value.producer.op, Constant):
        return
    if op.source is None and value.name and not value.producer.origin and may_be_weight(op.array):
        yield op, value.name
    behind = [op]
    for constant in behind:
        if isinstance(constant.source, Folding):
            behind += [x for x in dict.fromkeys(constant.source.operands) if x not in behind]
        elif constant.source is not None:
            yield constant, constant.source
