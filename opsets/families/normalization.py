"""The normalizations.

``stash_type`` never lowers the precision: statistics are in float32, or in double for doubles.
"""

from __future__ import annotations

from collections.abc import Sequence

from ir import Builder, Value
from ir.core import dims
from ir.core.axes import normalize_axis
from ir.core.combiner import MAX, SUM
from ir.core.dtypes import FLOAT32
from ir.core.op import Op
from ir.ops.normalization import BatchNorm, Normalize, RmsNorm, mean_square, moments
from ir.ops.rules import require_rank, require_shape
from ir.ops.windows import per_channel
from opsets import Node, translates
from opsets.common import distinct_axes, in_float32, in_one_float_dtype, positive
from opsets.errors import InvalidModelError
from opsets.families.tensors.unranked import as_matrix, as_three_axes

_EPSILON = 1e-5


def normalized(b: Builder, op: Op, *operands: Value, like: Value) -> Value:
    """Emit a normalization on floats of any mix of dtypes."""
    return b.cast(b.emit(op, *in_one_float_dtype(b, operands)), like.dtype)


def inverse_deviation(b: Builder, variance: Value, epsilon: float) -> Value:
    return b.div(1, b.sqrt(b.add(variance, epsilon)))


def _input_and_axis(b: Builder, node: Node, *affine: Value | None) -> tuple[Value, int]:
    """Along the last axis alone, an input of unknown rank can be seen as a matrix."""
    x, axis = node.input(0), node.integer("axis", -1)
    plain = axis == -1 and node.output_count == 1
    if x.type.shape is None and plain and all(v.rank <= 1 for v in affine if v is not None):
        return as_matrix(b, x, -1), 1
    return x, normalize_axis(axis, x.rank)


def _shaped_as_input(b: Builder, node: Node, y: Value) -> Value:
    x = node.input(0)
    return b.reshape(y, b.shape_of(x)) if x.type.shape is None else y


# onnxruntime's optimiser writes this operator into models of any opset, as version 1.
@translates("LayerNormalization", 1, 17)
def layer_normalization(b: Builder, node: Node) -> list[Value]:
    scale, bias = node.input(1), node.optional(2)
    (x, axis), epsilon = _input_and_axis(b, node, scale, bias), node.number("epsilon", _EPSILON)
    stash = node.dtype("stash_type", FLOAT32)
    bias = b.scalar(0, scale.dtype) if bias is None else bias
    y = normalized(b, Normalize(axis, epsilon), x, scale, bias, like=scale)
    if node.output_count == 1:
        return [_shaped_as_input(b, node, y)]
    mean, variance = moments(b, b.widen(x), range(axis, x.rank))
    return [y, b.cast(mean, stash), b.cast(inverse_deviation(b, variance, epsilon), stash)]


@translates("RMSNormalization", 23)
@translates("SimplifiedLayerNormalization", 1)  # onnxruntime's name, in the default domain
def rms_normalization(b: Builder, node: Node) -> list[Value]:
    scale = node.input(1)
    (x, axis), epsilon = _input_and_axis(b, node, scale), node.number("epsilon", _EPSILON)
    stash = node.dtype("stash_type", FLOAT32)
    y = normalized(b, RmsNorm(axis, epsilon), x, scale, like=scale)
    if node.output_count == 1:
        return [_shaped_as_input(b, node, y)]
    square = mean_square(b, b.widen(x), range(axis, x.rank))
    return [y, b.cast(inverse_deviation(b, square, epsilon), stash)]


@translates("InstanceNormalization", 1, 6, 22)
def instance_normalization(b: Builder, node: Node) -> Value:
    x, affine = _channels_second(b, node), node.inputs[1:]
    _require_affine(b, affine, x.shape[1])
    scale, bias = (per_channel(b, vector, x.rank) for vector in affine)
    return _shaped_as_input(b, node, b.emit(Normalize(2, node.number("epsilon")), x, scale, bias))


def _channels_second(b: Builder, node: Node, least_rank: int = 2) -> Value:
    """The input. If its rank is unknown, all the axes after the channels become one."""
    x = node.input(0)
    if x.type.shape is None:
        return as_three_axes(b, x, 1)
    require_rank(x, "the input", least_rank)
    return x


@translates("GroupNormalization", 18)
def group_normalization_18(b: Builder, node: Node) -> Value:
    """The scale and the bias have an element for each group."""
    return _group_normalization(b, node, per_group=True)


@translates("GroupNormalization", 21)
def group_normalization_21(b: Builder, node: Node) -> Value:
    node.ignore("stash_type")
    return _group_normalization(b, node, per_group=False)


def _group_normalization(b: Builder, node: Node, per_group: bool) -> Value:
    x, affine = _channels_second(b, node), node.inputs[1:]
    (samples, channels, *rest), groups = x.shape, positive(node, "num_groups")
    b.require(dims.equal(channels % groups, 0), f"{groups} groups must divide {channels} channels")
    _require_affine(b, affine, groups if per_group else channels)
    grouped = b.reshape(x, [samples, groups, channels // groups, dims.product(rest)])
    scale, bias = (
        b.reshape(v, [groups, 1 if per_group else channels // groups, 1]) for v in affine
    )
    y = b.emit(Normalize(2, node.number("epsilon")), grouped, scale, bias)
    return b.reshape(y, b.shape_of(node.input(0)))


def _require_affine(b: Builder, affine: Sequence[Value], length: dims.Size) -> None:
    for vector, what in zip(affine, ("the scale", "the bias"), strict=True):
        require_shape(b, vector.shape, (length,), what)


@translates("BatchNormalization", 1, 6)
def batch_normalization_1(b: Builder, node: Node) -> list[Value]:
    return _batch_normalization(b, node, training=not node.flag("is_test"))


@translates("BatchNormalization", 7, 9)
def batch_normalization_7(b: Builder, node: Node) -> list[Value]:
    """Asking for the statistics is what selects training."""
    return _batch_normalization(b, node, training=any(map(node.wants, range(1, 5))))


@translates("BatchNormalization", 14, 15)
def batch_normalization_14(b: Builder, node: Node) -> list[Value]:
    return _batch_normalization(b, node, training=node.flag("training_mode"))


def _batch_normalization(b: Builder, node: Node, training: bool) -> list[Value]:
    (given, *vectors), x = node.inputs, _channels_second(b, node, least_rank=1)
    op, momentum = BatchNorm(node.number("epsilon")), node.number("momentum")
    features = x.shape[1:2] if node.flag("spatial", True) else given.shape[1:]
    length = dims.product(features)
    data = b.reshape(x, [x.shape[0], length, *x.shape[1 + len(features) :]])
    if len(features) > 1:
        vectors = [b.reshape(_per_feature(b, v, features), [length]) for v in vectors]
    if not training:
        return [b.reshape(normalized(b, op, data, *vectors, like=x), b.shape_of(given))]

    op.infer(b, *in_one_float_dtype(b, [data, *vectors]))  # the running statistics must fit too
    wide, scale, bias, *running = in_one_float_dtype(b, [b.widen(data), *vectors])
    current = [b.reshape(m, [length]) for m in moments(b, wide, [0, *range(2, data.rank)])]
    y = b.reshape(normalized(b, op, wide, scale, bias, *current, like=x), b.shape_of(given))
    updated = [
        b.add(b.mul(old, momentum), b.mul(new, 1 - momentum))
        for old, new in zip(running, current, strict=True)
    ]
    dtype = vectors[-1].dtype
    return [y, *(b.reshape(b.cast(v, dtype), features or [1]) for v in updated + current)]


def _per_feature(b: Builder, parameter: Value, features: Sequence[dims.Size]) -> Value:
    """Before opset 7, a parameter has one element to a channel even if ``spatial`` is 0."""
    if parameter.rank == 1:
        return b.broadcast(per_channel(b, parameter, len(features) + 1), features)
    require_shape(b, parameter.shape, tuple(features), "with spatial=0, a parameter")
    return parameter


@translates("LpNormalization", 1, 22)
def lp_normalization(b: Builder, node: Node) -> Value:
    axes, p = [node.integer("axis")], node.integer("p")
    if p not in (1, 2):
        raise InvalidModelError(f"p is {p}, and must be 1 or 2")

    def formula(x: Value) -> Value:
        # Dividing by the greatest magnitude first keeps the norm from overflowing or vanishing.
        peak = b.reduce(MAX, b.abs(x), axes, True)
        unit = b.div(x, b.select(b.and_(b.gt(peak, 0), b.lt(peak, float("inf"))), peak, 1))
        total = b.reduce(SUM, b.abs(unit) if p == 1 else b.mul(unit, unit), axes, True)
        return b.div(unit, b.max(total if p == 1 else b.sqrt(total), 1))

    return in_float32(b, formula, *node.inputs)


@translates("MeanVarianceNormalization", 9, 13, 29)
def mean_variance_normalization(b: Builder, node: Node) -> Value:
    axes = distinct_axes(node, node.integers("axes"), node.input(0)) or None
    epsilon = node.number("epsilon", 1e-9)

    def formula(x: Value) -> Value:
        mean, variance = moments(b, x, axes)
        return b.div(b.sub(x, mean), b.add(b.sqrt(variance), epsilon))

    return in_float32(b, formula, *node.inputs)
