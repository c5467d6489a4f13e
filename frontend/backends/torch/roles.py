"""What a graph does with its weights, and whether PyTorch can trace it."""

from __future__ import annotations

from collections.abc import Collection

import ir
from frontend.backends.torch import control
from frontend.backends.torch.tensors import FLOATS, HELD_AS, Array

_SETTINGS = {
    "batch_norm": slice(3, None),
    "clip": slice(1, None),
    "dequantize": slice(1, None),
    "pad": slice(1, None),
    "pow": slice(1, None),
    "quantize": slice(1, None),
    "tree_ensemble": slice(1, 5),
}
"""The operands that hold statistics, limits, exponents and scales."""


def with_weights_marked(graph: ir.Graph) -> ir.Graph:
    """Some exporters write no initializers, and keep the weights in Constant nodes."""
    tensors = {
        node: array
        for node in graph.nodes
        for value in node.outputs
        if (array := stored(value)) is not None
        and array.size > 1
        and HELD_AS.get(array.dtype) in FLOATS
    }
    folded = (node.op.source for node in tensors if isinstance(node.op, ir.ops.Constant))
    if not tensors or not all(node.origin for node in tensors) or any(folded):
        return graph

    def mark(b: ir.Builder, node: ir.Node, _: object) -> ir.Value | None:
        if node in tensors and node.origin and node.origin.operator == "Constant":
            return b.weight(node.origin.outputs[0], tensors[node])
        return None

    return ir.rewrite(graph, mark)


def stored(value: ir.Value) -> Array | None:
    op = value.producer.op
    return op.default if isinstance(op, ir.ops.Input) else value.constant


def trainable(graph: ir.Graph, weights: Collection[str]) -> set[str]:
    """Exporters store constants such as 0.5 as scalars, so those train only if no others do."""
    learned = {name for name in weights if _is_learned(graph.inputs[name])}
    return {name for name in learned if graph.inputs[name].type.shape} or learned


def _is_learned(value: ir.Value) -> bool:
    settings = (user.inputs[_SETTINGS.get(user.op.name, slice(0))] for user in value.users)
    return not any(value in operands for operands in settings)


def reads_data(graph: ir.Graph) -> bool:
    """Whether a tensor's elements decide a size, a count of trips or a place in a sequence."""
    return any(_reads_data(node) for node in graph.walk())


def _reads_data(node: ir.Node) -> bool:
    match op := node.op:
        case ir.ops.Nonzero() | ir.ops.ZipMaps() | ir.ops.MapEntries():
            return True
        case ir.ops.Sizes():
            positions = [source.operand for source in op.sources if not source.is_axis]
        case ir.ops.If():
            positions = [] if control.keeps_shapes(node) else [0]
        case ir.ops.While() if control.keeps_shapes(node):
            positions = [op.states + 1]
        case ir.ops.While():
            drivers = node.inputs[op.states : op.states + 2]
            return control.decides_its_end(node) or any(x.constant is None for x in drivers)
        case ir.ops.SequenceAt() | ir.ops.SequenceInsert() | ir.ops.SequenceErase():
            positions = [-1]
        case _:
            positions = list(op.size_operands)
    return not all(_is_on_host(node.inputs[position]) for position in positions)


def _is_on_host(value: ir.Value) -> bool:
    on_host = (
        ir.ops.Constant,
        ir.ops.Sizes,
        ir.ops.ShapeOf,
        ir.ops.SequenceLength,
        ir.ops.OptionalHas,
    )
    return isinstance(value.producer.op, on_host)
