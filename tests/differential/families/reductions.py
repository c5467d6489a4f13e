"""Reductions, running totals and ordering."""

from tests.differential.families.layout import RANKED
from tests.differential.families.sizes import dim, ints
from tests.differential.graph import FLOATS
from tests.differential.recipes import draws


@draws("ReduceL1 ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare", weight=2)
def reduce(g, operator, x=None):
    x = x or g.operand(operator)
    axes = g.axes(x.rank) if x.rank and g.chance(0.8) else None
    return g.op(
        operator, x, axes=axes, keepdims=g.maybe(0, 0, 1), noop_with_empty_axes=g.maybe(0, 1)
    )


@draws("ReduceL2 ReduceLogSumExp")
def reduce_floats(g, operator):
    return reduce(g, operator, g.operand(operator, among=FLOATS))


@draws("ReduceLogSum")
def reduce_log_sum(g, operator):
    """Terms that cancel would leave the logarithm of rounding noise."""
    return reduce(g, operator, g.op("Abs", g.operand(operator, among=FLOATS)))


def _factors(g, operator, ranks):
    """No partial product overflows, in any order."""
    x = g.operand(operator, ranks)
    if x.magnitude < 2 ** (15 / max(1, *(array.size for array in x.arrays))):
        return x
    return g.input(x.dtype, x.shape, among=[*[1] * 12, 0, 2, *[-1] * 6 * (x.dtype.kind != "u")])


@draws("ReduceProd")
def reduce_product(g, operator):
    return reduce(g, operator, _factors(g, operator, range(4)))


@draws("CumProd CumSum")
def running(g, operator):
    x = g.operand(operator, RANKED) if operator == "CumSum" else _factors(g, operator, [1, 2, 3])
    axis = g.parameter(g.axis(x.rank), g.pick("int64", "int32"))
    return g.op(operator, x, axis, exclusive=g.maybe(0, 1), reverse=g.maybe(0, 1))


@draws("ArgMax ArgMin")
def arg_extreme(g, operator):
    x = g.operand(operator, RANKED)
    axis, last = g.maybe(g.axis(x.rank)), g.maybe(0, 1)
    return g.op(operator, x, axis=axis, keepdims=g.maybe(0, 1), select_last_index=last)


@draws("TopK", weight=2)
def top_k(g, operator):
    x = g.operand(operator, RANKED)
    axis = g.axis(x.rank)
    k = g.pick(1, 1, 2, 3)
    count = g.op("Min", dim(g, x, axis), ints(g, k)) if g.opset >= 12 and g.chance(0.5) else [k]
    return g.op(operator, x, k=k, K=count, axis=axis, largest=g.maybe(0, 1), outputs=2)


@draws("Unique")
def unique(g, operator):
    x = g.operand(operator, RANKED)
    axis = g.maybe(g.axis(x.rank))
    return g.op(operator, x, axis=axis, sorted=g.maybe(0, 1), outputs=g.pick(1, 2, 3, 4, 4))
