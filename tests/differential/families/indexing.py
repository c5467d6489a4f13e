"""Operators that move elements as other elements say."""

import math

import numpy as np

from tests.differential.families.layout import RANKED, replaced
from tests.differential.families.sizes import size
from tests.differential.recipes import draws
from tests.differential.values import RUNS, in_run, size_of


def indices(g, shape, length, dtype=None):
    """Into an axis of that length. They are out of range only where it is empty."""
    dtype = dtype or g.pick("int64", "int64", "int32")

    def within(sizes, count):
        return g.elements(dtype, sizes, -count * (g.opset >= 11), max(count - 1, 0))

    if all(isinstance(n, int) for n in shape) and g.chance(0.5):
        return g.constant(within(shape, min(in_run(length, run) for run in RUNS)))
    return g.made(shape, lambda sizes, run: within(sizes, in_run(length, run)))


def _at_most(g, size):
    return g.pick(size, size, size_of(min(in_run(size, run), 1) for run in RUNS))


@draws("Gather", weight=4)
def gather(g, operator):
    x = g.operand(operator, RANKED)
    axis = g.axis(x.rank)
    shape = [g.size() for _ in range(g.pick(0, 1, 1, 2))]
    chosen = size(g) if g.chance(0.2) else indices(g, shape, x.shape[axis])
    return g.op(operator, x, chosen, axis=axis)


@draws("GatherElements")
def gather_elements(g, operator):
    x = g.operand(operator, RANKED)
    axis = g.axis(x.rank)
    shape = replaced([_at_most(g, n) for n in x.shape], axis, g.size())
    return g.op(operator, x, indices(g, shape, x.shape[axis]), axis=axis)


def _places(g, shape, lengths):
    def make(sizes, run):
        counts = [in_run(n, run) for n in lengths]
        return np.stack([g.elements("int64", sizes, -n, max(n - 1, 0)) for n in counts], -1)

    return g.made(shape, make)


@draws("GatherND")
def gather_nd(g, operator):
    x = g.operand(operator, RANKED)
    batch = g.rng.randrange(x.rank) if g.opset >= 12 else 0
    shape = [*x.shape[:batch], *(g.size() for _ in range(g.pick(0, 1, 1, 2)))]
    places = _places(g, shape, x.shape[batch : g.rng.randint(batch + 1, x.rank)])
    return g.op(operator, x, places, batch_dims=batch)


def _reduction(g):
    return g.maybe(*["add", "mul"] * (g.opset >= 16), *["max", "min"] * (g.opset >= 18), None)


@draws("Scatter ScatterElements")
def scatter_elements(g, operator):
    """Without a reduction no place is written twice, since the order is not defined."""
    x, reduction = g.operand(operator, RANKED), _reduction(g)
    axis, shape = g.axis(x.rank), [_at_most(g, n) for n in x.shape]

    def distinct(sizes, run):
        length = in_run(x.shape[axis], run)
        order = g.numbers.random(replaced(sizes, axis, length)).argsort(axis)
        return order.take(range(sizes[axis]), axis) - length * (g.opset >= 11 and g.chance(0.3))

    places = indices(g, shape, x.shape[axis]) if reduction else g.made(shape, distinct)
    updates = g.fresh(x.dtype, shape, low=-2, high=2)
    exact = reduction is None
    return g.op(operator, x, places, updates, axis=axis, reduction=reduction, exact=exact)


@draws("ScatterND", weight=2)
def scatter_nd(g, operator):
    x, reduction = g.operand(operator, RANKED), _reduction(g)
    lengths = x.shape[: g.rng.randint(1, x.rank)]
    totals = [math.prod(in_run(n, run) for n in lengths) for run in RUNS]
    count = size_of(min(total, g.pick(0, 1, 2, 2, 3)) for total in totals)

    def distinct(sizes, run):
        counts = [in_run(n, run) for n in lengths]
        every = np.indices(counts).reshape(len(counts), totals[run]).T
        return g.numbers.permutation(every)[: sizes[0]] - np.int64(counts) * g.pick(0, 0, 1)

    places = _places(g, [count], lengths) if reduction else g.made([count], distinct)
    updates = g.fresh(x.dtype, [count, *x.shape[len(lengths) :]], low=-2, high=2)
    return g.op(operator, x, places, updates, reduction=reduction, exact=reduction is None)


@draws("TensorScatter")
def tensor_scatter(g, operator):
    x = g.operand(operator, [3, 4])
    axis, mode = g.rng.randrange(1, x.rank), g.maybe("linear", "circular")
    length = _at_most(g, x.shape[axis])

    def starts(sizes, run):
        room = in_run(x.shape[axis], run) - in_run(length, run)
        return g.elements("int64", sizes, 0, 9 if mode == "circular" else room)

    update = g.fresh(x.dtype, replaced(x.shape, axis, length))
    return g.op(operator, x, update, g.maybe(g.made(x.shape[:1], starts)), axis=axis, mode=mode)


@draws("Compress")
def compress(g, operator):
    x = g.operand(operator, RANKED)
    axis = g.maybe(g.axis(x.rank))
    length = size_of(a.size for a in x.arrays) if axis is None else x.shape[axis]
    return g.op(operator, x, g.fresh("bool", [_at_most(g, length)]), axis=axis)


@draws("NonZero", weight=2)
def non_zero(g, operator):
    return g.op(operator, g.operand(operator, RANKED))


@draws("OneHot")
def one_hot(g, operator):
    x = g.operand(operator, range(4), ("int64", "int32"))
    x = x if g.opset >= 11 else g.op("Abs", x)
    depth = size(g) if g.chance(0.3) else g.parameter(g.pick(1, 3, [4]), g.pick("int64", "float32"))
    values = g.fresh(g.pick("float32", "int64", "int32"), [2])
    return g.op(operator, x, depth, values, axis=g.maybe(g.axis(x.rank + 1)))


@draws("ReverseSequence")
def reverse_sequence(g, operator):
    x, (batch, time) = g.operand(operator, [2, 3, 4]), g.pick((0, 1), (1, 0))
    lengths = g.made(
        [x.shape[batch]],
        lambda sizes, run: g.elements("int64", sizes, 0, in_run(x.shape[time], run)),
    )
    return g.op(operator, x, lengths, batch_axis=batch, time_axis=time)
