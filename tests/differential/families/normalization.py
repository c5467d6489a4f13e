"""Softmax, normalizations and losses."""

from tests.differential.families.indexing import indices
from tests.differential.families.layout import RANKED
from tests.differential.recipes import draws


def _epsilon(g):
    """Where the variance is 0, a tiny one would magnify the rounding of the mean."""
    return g.pick(0.25, 0.5, 1.0)


@draws("Softmax", weight=2)
@draws("Hardmax LogSoftmax")
def softmax(g, operator):
    x = g.operand(operator, RANKED)
    return g.op(operator, x, axis=g.axis(x.rank) if x.rank < 2 or g.chance(0.7) else None)


@draws("BatchNormalization", weight=2)
def batch_normalization(g, operator):
    x = g.operand(operator, [2, 3, 4])
    scale, bias, mean = (g.fresh(x.dtype, x.shape[1:2], low=-2, high=2) for _ in range(3))
    variance = g.fresh(x.dtype, x.shape[1:2], low=1)
    return g.op(operator, x, scale, bias, mean, variance, epsilon=g.maybe(0.25, 0.001))


@draws("InstanceNormalization")
def instance_normalization(g, operator):
    x = g.operand(operator, [3, 4])
    scale, bias = (g.fresh(x.dtype, x.shape[1:2], low=-2, high=2) for _ in range(2))
    return g.op(operator, x, scale, bias, epsilon=_epsilon(g))


@draws("GroupNormalization")
def group_normalization(g, operator):
    """onnxruntime normalizes doubles in float32."""
    x = g.operand(operator, [3, 4], ("float32", "float16"), fixed=[1])
    channels = x.shape[1]
    groups = g.pick(*(n for n in range(1, channels + 1) if channels % n == 0))
    scale, bias = (g.fresh(x.dtype, [channels], low=-2, high=2) for _ in range(2))
    return g.op(operator, x, scale, bias, num_groups=groups, epsilon=_epsilon(g))


@draws("LayerNormalization RMSNormalization", weight=2)
def layer_normalization(g, operator):
    x = g.operand(operator, RANKED)
    axis = g.maybe(g.axis(x.rank))
    shape = x.shape[-1 if axis is None else axis :]
    scale, bias = (g.fresh(x.dtype, shape, low=-2, high=2) for _ in range(2))
    outputs = g.pick(1, 1, 3) if operator == "LayerNormalization" else 1
    return g.op(
        operator, x, scale, B=g.maybe(bias), axis=axis, epsilon=_epsilon(g), outputs=outputs
    )


@draws("LpNormalization")
def lp_normalization(g, operator):
    x = g.operand(operator, RANKED)
    return g.op(operator, x, axis=g.maybe(g.axis(x.rank)), p=g.maybe(1, 2))


@draws("LRN")
def local_response(g, operator):
    named = {"alpha": g.maybe(0.5, 2.0), "beta": g.maybe(0.5, 1.0), "bias": g.maybe(0.5, 2.0)}
    return g.op(operator, g.operand(operator, [4]), size=g.pick(1, 3, 5), **named)


@draws("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(g, operator):
    """The terms of a sum are positive, so that they do not cancel."""
    x = g.op("Abs", g.operand(operator, [2, 3, 4]))
    classes, shape = x.shape[1], [x.shape[0], *x.shape[2:]]
    labels = g.op("Max", indices(g, shape, classes, "int64"), g.constant(0, "int64"))
    weights = g.maybe(g.fresh(x.dtype, [classes], low=1, high=2))
    reduction = g.maybe("none", "sum", "mean")
    return g.op(operator, x, labels, weights, reduction=reduction, ignore_index=g.maybe(1, -1))
