"""Operators that read at computed positions, or find such positions."""

from __future__ import annotations

from ir import Builder, Value
from ir.core import dims
from ir.core.combiner import PROD
from ir.core.dims import Size
from ir.core.dtypes import BOOL, INT64, STRING
from ir.core.errors import UnknownRankError
from ir.ops.elementwise import Add, Not
from ir.ops.index import Nonzero, TakeAlong
from ir.ops.layout import Broadcast, Reshape
from ir.ops.rules import require_rank, require_shape
from ir.ops.sizes import Iota
from opsets import Node, translates
from opsets.common import flat
from opsets.errors import InvalidModelError
from opsets.families.tensors.operands import components, of_one_rank, zero
from opsets.families.tensors.unranked import along_axis


@translates("Gather", 1, 11, 13)
def gather(b: Builder, node: Node) -> Value:
    x, indices = node.inputs

    def take(x: Value, axis: int) -> Value:
        if (rows := _rows_needed(b, indices)) is not None:
            b.require(dims.at_most(rows, x.shape[axis]), f"the positions must lie within {x.type}")
        return b.take(x, indices, axis)

    return along_axis(b, x, node.integer("axis"), take)


def _rows_needed(b: Builder, indices: Value) -> Size | None:
    """How long a table must be, if the indices count up from an offset, as positions do."""
    offset: Size = 0
    while isinstance(indices.producer.op, Reshape | Add):
        moved, *added = indices.producer.inputs
        if isinstance(indices.producer.op, Add):
            (step,) = added
            if step.tensor.static_size != 1 or (step.constant is None and not b.is_symbolic(step)):
                return None
            offset += b.size(step)
        indices = moved
    if not isinstance(indices.producer.op, Iota) or not b.knows(offset):
        return None
    (count,) = indices.shape
    return dims.where(dims.equal(count, 0), 0, offset + count)


@translates("GatherElements", 11, 13)
def gather_elements(b: Builder, node: Node) -> Value:
    x, indices = of_one_rank(b, node.inputs)
    return b.emit(TakeAlong(node.axis(x.rank)), x, indices)


@translates("GatherND", 11, 12, 13, 29)
def gather_nd(b: Builder, node: Node) -> Value:
    x, indices = node.inputs
    shared = node.integer("batch_dims", 0)
    if not 0 <= shared < min(x.rank, indices.rank):
        raise InvalidModelError(f"batch_dims is {shared}, and must be below both operands' ranks")
    width = indices.shape[-1]
    if not isinstance(width, int):
        raise UnknownRankError(f"the indices are {indices.type}, but their last size is needed")
    if not 1 <= width <= x.rank - shared:
        raise InvalidModelError(f"{x.type} cannot take index tuples of length {width}")
    require_shape(b, indices.shape[:shared], x.shape[:shared], "the batch of indices")
    batch = [b.positions(x.shape[axis], axis, indices.rank - 1) for axis in range(shared)]
    return b.gather(x, *batch, *components(b, indices, width))


@translates("Compress", 9, 11, 28)
def compress(b: Builder, node: Node) -> Value:
    x, condition = node.inputs
    if condition.type.shape is None:
        condition = flat(b, condition)
    require_rank(condition, "the condition", 1, 1)

    def select(x: Value, axis: int) -> Value:
        length = dims.minimum(condition.shape[0], x.shape[axis])
        return b.take(x, b.nonzero(b.slice(condition, 0, 0, length)), axis)

    if node.has("axis"):
        return along_axis(b, x, node.integer("axis"), select)
    return select(flat(b, x), 0)


@translates("NonZero", 9, 13)
def non_zero(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    found = b.unsqueeze(_flat_positions(b, x), 0)
    if x.type.shape is None:
        sizes = b.unsqueeze(b.max(b.shape_of(x), 1), 1)
        strides = b.div(b.max(b.count(x), 1), b.cumulate(PROD, sizes, 0))
        return b.rem(b.div(found, b.max(strides, 1)), sizes)
    if x.rank == 1:
        return found
    lengths = [dims.maximum(size, 1) for size in x.shape]
    steps = [dims.product(lengths[axis + 1 :]) for axis in range(x.rank)]
    strides, sizes = (b.from_sizes(column, (x.rank, 1), INT64) for column in (steps, lengths))
    return b.rem(b.div(found, strides), sizes)


def _flat_positions(b: Builder, x: Value) -> Value:
    # Before there was Range, exporters counted by finding the ones in a tensor of ones.
    fill = x.producer.inputs[0].constant if isinstance(x.producer.op, Broadcast) else None
    if fill is not None and fill.size == 1 and fill.all():
        return b.iota(b.count(x))
    mask = b.ne(x, zero(b, STRING)) if x.dtype == STRING else b.cast(x, BOOL)
    # A mask and its opposite share one symbol, since their counts add up to the whole.
    is_negated = isinstance(mask.producer.op, Not)
    opposite = flat(b, mask.producer.inputs[0] if is_negated else b.not_(mask))
    if others := b.emitted(Nonzero(), opposite):
        return b.slice(b.argsort(opposite, 0), 0, 0, opposite.shape[0] - others[0].shape[0])
    return b.nonzero(flat(b, mask))


@translates("ReverseSequence", 10, 28)
def reverse_sequence(b: Builder, node: Node) -> Value:
    x, lengths = node.inputs
    batch, time = node.integer("batch_axis"), node.integer("time_axis")
    if {batch, time} != {0, 1}:
        raise InvalidModelError(f"batch_axis and time_axis are {batch} and {time}, not 0 and 1")
    require_rank(x, "the input", 2)
    require_shape(b, lengths.shape, (x.shape[batch],), "'sequence_lens'")
    fit = b.and_(b.ge(lengths, 0), b.le(lengths, x.shape[time]))
    b.check(fit, "a sequence length is negative, or longer than the time axis")
    lengths, steps = b.unsqueeze(lengths, time), b.positions(x.shape[time], time, 2)
    sources = b.select(b.lt(steps, lengths), b.sub(b.sub(lengths, 1), steps), steps)
    samples = b.positions(x.shape[batch], batch, 2)
    return b.gather(x, samples, sources) if batch == 0 else b.gather(x, sources, samples)
