"""Axes of a model's inputs that share a name, and yet need not be of one size."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from onnx import GraphProto, NodeProto, TensorProto

from ir import TensorType, Type
from ir.core import dims
from ir.core.dims import Size
from ir.core.types import VARYING, map_sizes
from opsets.engine.departures import Departures
from opsets.engine.ordering import captures, live_nodes, reads

_PLACEHOLDER = re.compile(
    r"[\W_]*(none|null|nan|unk|unknown|undefined|dyn|dynamic|any|-\d+)?[\W_]*", re.IGNORECASE
)
"""A name that says only that the size is open. One with a serial number, ``unk__7``, is a name."""

_MAY_BE_FLAG = (TensorProto.BOOL, TensorProto.UNDEFINED)


def untied(graph: GraphProto, types: Mapping[str, Type], departures: Departures) -> dict[str, Type]:
    """The declared types of inputs, with such axes named apart."""
    return _switched_inputs_apart(graph, _placeholders_apart(types, departures))


def _placeholders_apart(types: Mapping[str, Type], departures: Departures) -> dict[str, Type]:
    """A placeholder on a single axis ties nothing, and stays its name."""
    uses = Counter(size for type in types.values() for size in _symbols(type))
    repeated = {size for size, n in uses.items() if n > 1 and _PLACEHOLDER.fullmatch(str(size))}
    for name, type in types.items():
        for size in filter(repeated.__contains__, _symbols(type)):
            what = f"axes named {str(size)!r} are taken as open, and not as of one size"
            departures.note(what, f"input {name!r}")
    return {
        name: map_sizes(type, lambda size: VARYING if size in repeated else size)
        for name, type in types.items()
    }


def _switched_inputs_apart(graph: GraphProto, types: dict[str, Type]) -> dict[str, Type]:
    """An input that a flag switches on must be fed while it is off too, and is then fed empty.

    So it shares no size with the other inputs but its first, the batch. Such inputs are caches as
    a rule, which the prefix of the new names says.
    """
    has_flag = any(item.type.tensor_type.elem_type in _MAY_BE_FLAG for item in graph.input)
    switched = _switched_inputs(graph) & types.keys() if has_flag else set()
    taken = {size for type in types.values() for size in _symbols(type)}
    shared = {size for name in types.keys() - switched for size in _symbols(types[name])}

    def apart(size: Size) -> Size:
        while size in taken:
            size = dims.symbol(f"past_{size}")
        return size

    renamed = dict(types)
    for name in switched:
        if isinstance(type := types[name], TensorType) and type.shape:
            batch, *rest = type.shape
            rest = [apart(size) if size in shared and size != batch else size for size in rest]
            renamed[name] = TensorType(type.dtype, [batch, *rest])
    return renamed


def _switched_inputs(graph: GraphProto) -> set[str]:
    """The inputs that are not needed while the Ifs whose conditions are inputs are all false."""
    inputs = {item.name for item in graph.input}

    def is_switch(node: NodeProto) -> bool:
        return node.op_type == "If" and not inputs.isdisjoint(node.input)

    if not any(map(is_switch, graph.node)):
        return set()
    needed = {output.name for output in graph.output} - inputs  # passing one on needs no size
    for node in reversed(live_nodes(graph.node, needed)):
        if needed.isdisjoint(filter(None, node.output)):
            continue
        if is_switch(node):
            arms = (arm.g for arm in node.attribute if arm.name == "else_branch")
            needed.update(node.input, *map(captures, arms))
        else:
            needed.update(reads(node))
    return inputs - needed


def _symbols(type: Type) -> Iterator[Size]:
    while not isinstance(type, TensorType):
        type = type.element
    return (size for size in type.shape or () if isinstance(size, dims.Dim) and size != VARYING)
