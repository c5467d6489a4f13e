"""Reshapes and transpositions that merge with each other, or with the op beside them."""

from __future__ import annotations

from attrs import evolve

from ir import ops
from ir.building.builder import Builder
from ir.core.graph import Node, Value
from ir.ops.rules import with_rank
from ir.passes import patterns as p
from ir.passes.rewriter import rule
from ir.passes.simplify.reading import comes_only_from, is_plain, is_read_once
from ir.passes.simplify.shuffles import shuffles

_LONGEST_RUN = 5


@rule(ops.Reshape, ops.Transpose)
def shortest_run(b: Builder, node: Node) -> Value | None:
    """Nodes that others read count for nothing, since they stay."""
    run, target = [node], node.outputs[0].shape
    while len(run) < _LONGEST_RUN and _is_move(earlier := run[0].inputs[0].producer):
        run.insert(0, earlier)
    if not all(map(b.knows, target)):
        return None
    freed = 1
    while freed < len(run) and is_read_once(run[-freed].inputs[0]):
        freed += 1
    rank = max(value.rank for move in run for value in (move.inputs[0], *move.outputs))
    for start in range(len(run) - 1):
        x = run[start].inputs[0]
        for shuffle in sorted(shuffles(run[start:]), key=lambda s: s.steps(x.shape, target)):
            steps = shuffle.steps(x.shape, target)
            is_cheap = shuffle.shape == x.shape or is_plain(shuffle.shape)
            if steps < min(freed, len(run) - start) and is_cheap and len(shuffle.shape) <= rank:
                return b.reshape(b.transpose(b.reshape(x, shuffle.shape), shuffle.order), target)
    return None


def _is_move(node: Node) -> bool:
    return isinstance(node.op, ops.Reshape | ops.Transpose)


_X, _W, _BIAS = p.Any(), p.Any(lambda w: w.rank == 2), p.Any(lambda bias: bias.rank <= 1)
_PRODUCT = p.Matmul(p.Reshape(_X), _W)
_ROWS = p.Reshape(p.Add(_PRODUCT, _BIAS) | _PRODUCT)


@rule(ops.Reshape)
def rows_as_they_are(b: Builder, node: Node) -> Value | None:
    """A product needs no reshapes to put its rows together and to take them apart."""
    if not (found := p.match(node, _ROWS, exclusive=True)):
        return None
    x, w, shape = found[_X], found[_W], node.outputs[0].shape
    if x.rank < 2 or x.shape[-1] != w.shape[0] or shape != (*x.shape[:-1], w.shape[1]):
        return None
    if _BIAS not in found:
        return b.matmul(x, w)
    return b.add(b.matmul(x, w), found[_BIAS]) if found[_BIAS].shape in ((), shape[-1:]) else None


@rule(ops.Reshape)
def reduced_axes(b: Builder, node: Node) -> Value | None:
    """A reduction keeps or drops its axes itself."""
    y = node.inputs[0]
    op = y.producer.op
    if not isinstance(op, ops.Reduce | ops.Mean) or not is_read_once(y) or op.axes is None:
        return None
    x = y.producer.inputs[0]
    kept = [1 if axis in op.axes else size for axis, size in enumerate(x.shape)]
    dropped = [size for axis, size in enumerate(x.shape) if axis not in op.axes]
    if not b.same_shape(node.outputs[0].shape, dropped if op.keepdims else kept):
        return None
    return b.emit(evolve(op, keepdims=not op.keepdims), x)


@rule(ops.Reduce, ops.Mean)
def reduced_in_place(b: Builder, node: Node) -> Value | None:
    """A transposition is moot if it moves only the axes that are then dropped."""
    op, (x,) = node.op, node.inputs
    assert isinstance(op, ops.Reduce | ops.Mean)
    move = x.producer.op
    if not isinstance(move, ops.Transpose) or op.keepdims or op.axes is None:
        return None
    left = [source for axis, source in enumerate(move.order) if axis not in op.axes]
    axes = tuple(sorted(move.order[axis] for axis in op.axes))
    return b.emit(evolve(op, axes=axes), x.producer.inputs[0]) if left == sorted(left) else None


@rule(ops.Broadcast)
def leading_units(b: Builder, node: Node) -> Value | None:
    """A broadcast adds leading axes itself."""
    x, sizes = node.inputs
    return b.broadcast(source, sizes) if (source := _without_leading_units(x)) else None


@rule(ops.Reshape)
def units_before_broadcast(b: Builder, node: Node) -> Value | None:
    """Axes of size 1 come and go as well before a broadcast, where a reshape or a constant is."""
    spread, target = node.inputs[0], node.outputs[0].shape
    if not comes_only_from(spread, ops.Broadcast):
        return None
    x = spread.producer.inputs[0]
    is_free = comes_only_from(x, ops.Reshape) or x.tensor.static_size == 1
    pairs = zip(with_rank(x.shape, spread.rank), spread.shape, strict=True)
    kept = [(old, new) for old, new in pairs if new != 1]
    if not is_free or [new for _, new in kept] != [size for size in target if size != 1]:
        return None
    shape = [1 if size == 1 else kept.pop(0)[0] for size in target]
    return b.broadcast(b.reshape(x, shape), target)


def _without_leading_units(x: Value) -> Value | None:
    if not comes_only_from(x, ops.Reshape):
        return None
    source = x.producer.inputs[0]
    return source if x.shape == (*[1] * (x.rank - source.rank), *source.shape) else None


@rule(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.And, ops.Or, ops.Eq, ops.Lt, ops.Le, ops.Select)
def leading_units_of_operand(b: Builder, node: Node) -> Value | None:
    """So does an elementwise op, if another operand has the rank."""
    operands = [_without_leading_units(x) or x for x in node.inputs]
    if tuple(operands) == node.inputs or max(x.rank for x in operands) < node.outputs[0].rank:
        return None
    return b.emit(node.op, *operands)


RULES = (
    *(shortest_run, rows_as_they_are, reduced_axes, reduced_in_place),
    *(leading_units, units_before_broadcast, leading_units_of_operand),
)
