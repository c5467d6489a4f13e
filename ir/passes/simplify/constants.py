"""Folding what the builder leaves: weights, composites, and sizes that constants decide.

Whether that saves storage depends on who else reads a weight, so connected nodes fold together.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ir import ops
from ir.building.builder import Builder
from ir.building.folding import SMALL
from ir.building.symbolic_values import MOST_ELEMENTS
from ir.core import dims
from ir.core.dims import Atom, Size
from ir.core.dtypes import STRING, Array
from ir.core.graph import Graph, Node, Value
from ir.core.liveness import live_nodes
from ir.core.op import Op
from ir.core.types import TensorType
from ir.passes.rewriter import Rewriter
from ir.passes.simplify.connected import connected
from ir.passes.simplify.evaluating import can_evaluate, evaluate
from ir.passes.simplify.groups import quantized_nodes
from ir.passes.simplify.storage import NODE_BYTES, Weights, stored_bytes

_LARGEST_STEP = 1 << 22
"""The elements that a step on the way may have, if its operands have fewer."""

_ANY_WIDTH = 16


class _Fixed(NamedTuple):
    """A value that constants decide. ``width`` is the bytes an element of their largest tensor."""

    size: int
    itemsize: int
    width: int

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def is_widened(self) -> bool:
        return self.itemsize > self.width and self.size > 1


class _Fold(NamedTuple):
    nodes: list[Node]
    results: list[Value]
    growth: int
    copies_weight: bool


def fold_constants(graph: Graph, room: int) -> Graph:
    """Fold all that leaves ``stored_bytes`` within ``room``, the cheapest first."""
    fixed = _fixed_values(graph)
    nodes = [node for node in graph.walk() if node.inputs and fixed.keys() & node.outputs]
    weights, spare = Weights.of(graph), room - stored_bytes(graph)
    arrays: dict[Value, Array] = {}
    for _ in range(2):  # whole, and then as far as nothing grows
        folds = _folds(nodes, fixed, weights)
        done: set[Node] = set()
        for fold in sorted(folds, key=lambda fold: fold.growth / len(fold.nodes)):
            is_allowed = fold.growth <= 0 or (fold.growth <= spare and not fold.copies_weight)
            if is_allowed and (results := evaluate(fold.results, {})):
                pairs = zip(fold.results, results, strict=True)
                arrays.update((value, np.asarray(array, order="C")) for value, array in pairs)
                done.update(fold.nodes)
                spare -= fold.growth
        nodes = _shrinking([node for node in nodes if node not in done], fixed)

    def replace(b: Builder, node: Node, operands: Sequence[Value]) -> list[Value] | None:
        if not any(y in arrays for y in node.outputs):
            return None
        left = (
            node.outputs if all(y in arrays for y in node.outputs) else b.apply(node.op, *operands)
        )
        return [
            b.constant(arrays[y]) if y in arrays else other
            for y, other in zip(node.outputs, left, strict=True)
        ]

    return Rewriter([replace]).apply(graph) if arrays else graph


def _fixed_values(graph: Graph) -> dict[Value, _Fixed]:
    quantized = quantized_nodes(graph)
    fixed: dict[Value, _Fixed] = {}
    counts: dict[Atom, Size] = {}
    masks: dict[Value, Array] = {}
    for node in graph.walk():
        if node in quantized or not can_evaluate(node) or not all(x in fixed for x in node.inputs):
            continue
        operands = [fixed[x] for x in node.inputs]
        width = _width(operands)
        if isinstance(node.op, ops.Nonzero):
            (y,), found, width = node.outputs, evaluate(node.outputs, masks), _ANY_WIDTH
            if found and (count := dims.as_atom(y.shape[0])):
                counts[count] = len(found[0])
        limit = max(_LARGEST_STEP, sum(x.size for x in operands)) if operands else math.inf
        sizes = [size for y in node.outputs if (size := _size(y, counts)) is not None]
        if len(sizes) == len(node.outputs) and sum(sizes) <= limit:
            for y, size in zip(node.outputs, sizes, strict=True):
                own = y.dtype.itemsize
                fixed[y] = _Fixed(size, own, own if not operands and size > 1 else width)
    return fixed


def _size(value: Value, counts: Mapping[Atom, Size]) -> int | None:
    if not isinstance(value.type, TensorType) or value.type.shape is None or value.dtype == STRING:
        return None
    shape = [dims.substitute(size, counts) for size in value.shape]
    numbers = [size for size in shape if isinstance(size, int)]
    return math.prod(numbers) if len(numbers) == len(shape) else None


def _width(operands: Sequence[_Fixed]) -> int:
    """What was widened stays so, until it is narrowed again."""
    _, width = max(((x.size, x.width) for x in operands if x.size > 1), default=(0, _ANY_WIDTH))
    return min([width, *(x.width for x in operands if x.is_widened)])


def _shrinking(nodes: Sequence[Node], fixed: Mapping[Value, _Fixed]) -> list[Node]:
    """Those that are reached from constants with no step that makes more than it reads."""
    kept: dict[Node, None] = {}
    for node in nodes:
        read, made = (sum(fixed[v].nbytes for v in side) for side in (node.inputs, node.outputs))
        if made <= read and all(x.constant is not None or x.producer in kept for x in node.inputs):
            kept[node] = None
    return list(kept)


def _folds(nodes: list[Node], fixed: Mapping[Value, _Fixed], weights: Weights) -> list[_Fold]:
    nodes = _storable(nodes, fixed)
    inside = set(nodes)

    def links(node: Node) -> list[Value | Op]:
        """Scalars and sizes are read all over a graph, and join nothing."""
        read = (x for x in node.inputs if x.constant is None or fixed[x].size > MOST_ELEMENTS)
        return [*node.outputs, *(x if x.constant is None else x.producer.op for x in read)]

    folds = []
    for part in connected(nodes, links):
        made = [y for node in part for y in node.outputs]
        results = [y for y in made if y.is_output or not inside.issuperset(y.users)]
        unread: dict[Op, int] = {}
        sources = {
            x.producer.op: fixed[x] for n in part for x in n.inputs if x.constant is not None
        }
        for op in (x.producer.op for n in part for x in n.inputs if x.constant is not None):
            unread[op] = unread.get(op, weights.reads[op]) - 1
        freed = sum(source.nbytes for op, source in sources.items() if not unread[op])
        growth = sum(fixed[y].nbytes for y in results) - freed - NODE_BYTES * len(part)
        keeps_weight = any(unread[op] and source.size > SMALL for op, source in sources.items())
        is_large = any(fixed[y].size > SMALL for y in results)
        folds.append(_Fold(part, results, growth, keeps_weight and is_large))
    return folds


def _storable(nodes: list[Node], fixed: Mapping[Value, _Fixed]) -> list[Node]:
    """Those whose results are not widened, or are read only by others of them."""
    kept: dict[Node, None] = {}
    for node in reversed(nodes):
        widened = (y for y in node.outputs if fixed[y].is_widened)
        if all(not y.is_output and kept.keys() >= set(y.users) for y in widened):
            kept[node] = None
    reached: dict[Node, None] = {}
    for node in reversed(kept):
        if all(x.constant is not None or x.producer in reached for x in node.inputs):
            reached[node] = None
    narrow = [y for node in reached for y in node.outputs if not fixed[y].is_widened]
    return live_nodes(reached, narrow)
