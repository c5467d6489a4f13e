"""Joining the samples of each output."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import cast

from ir.building.builder import Builder
from ir.building.stand_ins import builder_for
from ir.core.dims import Size
from ir.core.graph import Graph, Value
from ir.core.types import SequenceType, TensorType
from ir.ops.batching import Batched
from ir.ops.containers.optionals import OptionalOf
from ir.ops.containers.sequences import SequenceAt, SequenceOf, sequence_type
from ir.ops.maps import ZipMaps
from ir.passes.batching.walk import Walk, cannot_join, is_ranked
from ir.passes.rewriter import Rewriter, declare_input

_WRAPPERS = SequenceOf, OptionalOf, ZipMaps
"""An output that one of these makes is made again, from the joined tensors."""


def batch_outputs(
    b: Builder,
    graph: Graph,
    arguments: Sequence[Batched],
    count: Size,
    axes: Mapping[str, int | None],
) -> dict[str, Value]:
    """Emit the top graph for a whole batch.

    An output that ``axes`` lists is joined along that axis or, with None, is left as it is.
    """
    if any(map(_has_hidden_items, graph.outputs.values())):
        graph = _with_items_listed(graph)
    wanted = {part: name for name, value in graph.outputs.items() for part in _parts(value)}
    results = dict(zip(wanted, Walk(b, graph, count, wanted).run(arguments), strict=True))
    for part, name in wanted.items():
        if not is_ranked(results[part].type):
            raise cannot_join(name, part)

    def joined(name: str, value: Value) -> Value:
        if name not in axes or value not in results:
            return _joined(b, value, results)
        b.origin, x, axis = value.producer.origin, results[value], axes[name]
        if axis is None:
            return x.value if x.shared else _on_unit_axis(b, x)  # a random draw for each sample
        return x.joined(b, axis)

    outputs = {name: joined(name, value) for name, value in graph.outputs.items()}
    for name, old in graph.outputs.items():
        if old in results and outputs[name].name is None:
            outputs[name].name = name
            if results[old].value is not outputs[name] and results[old].value.name == name:
                results[old].value.name = None
    return outputs


def _has_hidden_items(value: Value) -> bool:
    type = value.type
    if not isinstance(type, SequenceType) or isinstance(value.producer.op, _WRAPPERS):
        return False
    return isinstance(type.length, int) and isinstance(type.element, TensorType)


def _with_items_listed(graph: Graph) -> Graph:
    """Each output that is a sequence of known length is made by listing its items."""
    b = builder_for(graph)

    def listed(value: Value) -> Value:
        if not _has_hidden_items(value):
            return value
        b.origin, length = value.producer.origin, cast(int, sequence_type(value).length)
        items = [b.emit(SequenceAt(), value, b.scalar(i)) for i in range(length)]
        return b.emit(SequenceOf(value.dtype), *items)

    arguments = [declare_input(b, name, v, v.type) for name, v in graph.inputs.items()]
    return b.finish(
        dict(zip(graph.outputs, map(listed, Rewriter().inline(b, graph, arguments)), strict=True))
    )


def _parts(value: Value) -> list[Value]:
    node = value.producer
    if isinstance(node.op, _WRAPPERS):
        return [part for operand in node.inputs for part in _parts(operand)]
    return [value]


def _joined(b: Builder, value: Value, results: Mapping[Value, Batched]) -> Value:
    node = value.producer
    if not isinstance(node.op, _WRAPPERS):
        b.origin = node.origin
        return _on_unit_axis(b, results[value])
    if isinstance(node.op, ZipMaps):
        keys, rows = (results[operand] for operand in node.inputs)
        b.origin = node.origin
        return b.emit(node.op, keys.value, rows.joined(b, 0))
    parts = [_joined(b, operand, results) for operand in node.inputs]
    b.origin = node.origin
    return b.emit(node.op, *parts)


def _on_unit_axis(b: Builder, x: Batched) -> Value:
    units = [axis for axis, size in enumerate(x.shape) if size == 1]
    if not units:
        return x.stacked(b)
    return x.joined(b, x.position if x.axis in units else units[0])
