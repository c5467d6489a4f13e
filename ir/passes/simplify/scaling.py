"""Merging batch norms, scales and biases into the weights beside them."""

from __future__ import annotations

from functools import partial

import numpy as np
from attrs import evolve

from ir import ops
from ir.building.builder import Builder
from ir.core.dtypes import FLOAT64, Array, widened
from ir.core.graph import Node, Value
from ir.passes.rewriter import Rule
from ir.passes.simplify.affine import AFFINE_OPS, Affine, as_affine, rounded
from ir.passes.simplify.reading import is_read_once
from ir.passes.simplify.storage import Weights

_FARTHEST = 6
"""How many nodes may lie between a scale and the weight that takes it."""


def rules(weights: Weights) -> list[Rule]:
    return [
        Rule(partial(_after, weights), AFFINE_OPS),
        Rule(partial(_before_conv, weights), (ops.Conv,)),
        Rule(partial(_before_matmul, weights), (ops.Matmul,)),
    ]


def _after(weights: Weights, b: Builder, node: Node) -> Value | None:
    step = as_affine(node)
    return _absorbed(weights, b, step, _FARTHEST) if step else None


def _absorbed(weights: Weights, b: Builder, step: Affine, reach: int) -> Value | None:
    """The step's result, from no more nodes than its operand takes, and with their origins."""
    if not reach or not is_read_once(step.x):
        return None
    origin, b.origin = b.origin, step.x.producer.origin
    try:
        return _into_producer(weights, b, step, reach)
    finally:
        b.origin = origin


def _into_producer(weights: Weights, b: Builder, step: Affine, reach: int) -> Value | None:
    node = step.x.producer
    match node.op:
        case ops.Reshape() | ops.Transpose() if earlier := step.before_move():
            inner = _absorbed(weights, b, earlier, reach - 1)
            return inner and b.emit(node.op, inner, *node.inputs[1:])
        case ops.Conv() | ops.ConvTranspose() if step.is_along(1):
            return _into_conv(weights, b, step)
        case ops.Matmul() if step.is_along(step.x.rank - 1) and step.scales:
            x, w = node.inputs
            scaled = _scaled(weights, b, w, step.scale, (w.rank - 2,))
            return scaled and _shifted(b, b.matmul(x, scaled), step)
        case ops.BatchNorm() if step.is_along(1):
            return _into_norm(b, step)
        case ops.Normalize() | ops.RmsNorm() if step.is_along(step.x.rank - 1):
            is_of_layer = node.inputs[1].shape[-1:] == step.x.shape[-1:]
            return _into_norm(b, step) if is_of_layer or step.axis is None else None
    first = as_affine(node)
    if not first or not first.is_along(step.axis):
        return None
    both = step.after(first)
    if not both.scales:
        return _shifted(b, both.x, both) if both.shifts else None
    if not both.shifts and not first.shifts:
        factor = both.operand(b, both.scale)
        return factor and b.mul(both.x, factor)
    inner = _absorbed(weights, b, evolve(both, shift=np.zeros(1)), reach - 1)
    return inner and _shifted(b, inner, both)


def _shifted(b: Builder, x: Value, step: Affine) -> Value | None:
    if not step.shifts:
        return x
    shift = step.operand(b, step.shift)
    return shift and b.add(x, shift)


def _scaled(
    weights: Weights, b: Builder, w: Value, factors: Array, summed: tuple[int, ...]
) -> Value | None:
    if w.constant is None or not weights.may_change(w):
        return None
    wide = widened(w.dtype)
    with np.errstate(all="ignore"):
        array = rounded(w.constant.astype(wide) * factors.astype(wide), w.dtype, summed)
    return None if array is None else b.constant(array)


def _changed(b: Builder, vector: Value, scale: Array, shift: Array) -> Value | None:
    """``vector * scale + shift``, for a bias or a norm's parameter."""
    if vector.constant is None:
        return None
    with np.errstate(all="ignore"):
        exact = vector.constant.astype(FLOAT64) * scale + shift
    array = rounded(exact, vector.dtype, tuple(range(exact.ndim)))
    is_larger = exact.size > max(vector.constant.size, scale.size, shift.size)
    return None if array is None or is_larger else b.constant(array)


def _into_conv(weights: Weights, b: Builder, step: Affine) -> Value | None:
    op, (x, w, bias) = step.x.producer.op, step.x.producer.inputs
    assert isinstance(op, ops.Conv | ops.ConvTranspose)
    if w.constant is None or not (
        new_bias := _changed(b, _filled(b, bias), step.scale, step.shift)
    ):
        return None
    if not step.scales:
        return b.emit(op, x, w, new_bias)
    axis = int(isinstance(op, ops.ConvTranspose))
    factors = _by_group(step.scale, w.constant, op.groups) if axis else _by_filter(step.scale, w)
    scaled = _scaled(weights, b, w, factors, tuple(a for a in range(w.rank) if a != axis))
    return scaled and b.emit(op, x, scaled, new_bias)


def _filled(b: Builder, bias: Value) -> Value:
    """A long bias that is left out is a broadcast 0."""
    source, shape = bias.producer, bias.tensor.static_shape
    if isinstance(source.op, ops.Broadcast) and shape and source.inputs[0].constant is not None:
        return b.constant(np.broadcast_to(source.inputs[0].constant, shape))
    return bias


def _by_filter(vector: Array, w: Value) -> Array:
    return vector.reshape(-1, *[1] * (w.rank - 1))


def _by_group(vector: Array, w: Array, groups: int) -> Array:
    """For the channels that axis 1 of the weights counts within each group of axis 0."""
    table = np.broadcast_to(vector, [groups * w.shape[1]]).reshape(groups, w.shape[1])
    return table.repeat(len(w) // groups, 0).reshape(*w.shape[:2], *[1] * (w.ndim - 2))


def _into_norm(b: Builder, step: Affine) -> Value | None:
    op, (x, gain, *rest) = step.x.producer.op, step.x.producer.inputs
    new_gain = _changed(b, gain, step.scale, np.zeros(1))
    if not rest:
        return None if step.shifts or not new_gain else b.emit(op, x, new_gain)
    new_bias = _changed(b, rest[0], step.scale, step.shift)
    return new_gain and new_bias and b.emit(op, x, new_gain, new_bias, *rest[1:])


def _leading_step(x: Value) -> Affine | None:
    """The last factor of a longer product stays: runtimes know GELU and the norms by it."""
    step = as_affine(x.producer) if is_read_once(x) else None
    return None if not step or isinstance(step.x.producer.op, ops.Mul | ops.Div) else step


def _before_conv(weights: Weights, b: Builder, node: Node) -> Value | None:
    op, (x, w, bias) = node.op, node.inputs
    assert isinstance(op, ops.Conv)
    if w.constant is None or not (step := _leading_step(x)) or not step.is_along(1):
        return None
    summed = tuple(range(1, w.rank))
    new_bias: Value | None = bias
    if step.shifts:
        if any((*op.before, *op.after)):  # the padding would be shifted too
            return None
        with np.errstate(all="ignore"):
            terms = w.constant.astype(FLOAT64) * _by_group(step.shift, w.constant, op.groups)
            new_bias = _changed(b, _filled(b, bias), np.ones(1), terms.sum(summed))
    factors = _by_group(step.scale, w.constant, op.groups)
    scaled = _scaled(weights, b, w, factors, summed) if step.scales else w
    return scaled and new_bias and b.emit(op, step.x, scaled, new_bias)


def _before_matmul(weights: Weights, b: Builder, node: Node) -> Value | None:
    x, w = node.inputs
    if not (step := _leading_step(x)) or step.shifts or not step.is_along(x.rank - 1):
        return None
    scaled = _scaled(weights, b, w, step.scale[:, None], (w.rank - 2,))
    return scaled and b.matmul(step.x, scaled)
