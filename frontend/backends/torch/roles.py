"""What a graph does with its weights, and whether PyTorch can trace it."""

from __future__ import annotations

from collections.abc import Collection

import ir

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


def trainable(graph: ir.Graph, weights: Collection[str]) -> set[str]:
    """Exporters store constants such as 0.5 as scalars, so those train only if no others do."""
    learned = {name for name in weights if _is_learned(graph.inputs[name])}
    return {name for name in learned if graph.inputs[name].type.shape} or learned


def _is_learned(value: ir.Value) -> bool:
    settings = (user.inputs[_SETTINGS.get(user.op.name, slice(0))] for user in value.users)
    return not any(value in operands for operands in settings)


def reads_data(graph: ir.Graph) -> bool:
    """Whether the host must look at a tensor's elements, for a size or to steer."""
    return any(_reads_data(node) for node in graph.walk())


def _reads_data(node: ir.Node) -> bool:
    match op := node.op:
        case ir.ops.Nonzero() | ir.ops.ZipMaps() | ir.ops.MapEntries():
            return True
        case ir.ops.Sizes():
            positions = [source.operand for source in op.sources if not source.is_axis]
        case ir.ops.If():
            positions = [0]
        case ir.ops.While():
            positions = [op.states, op.states + 1]
            if not _is_on_host([*op.body.outputs.values()][-1]):
                return True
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
