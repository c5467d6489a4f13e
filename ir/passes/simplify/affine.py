"""Nodes that scale and shift by constants, along at most one axis."""

from __future__ import annotations

import math

import ml_dtypes
import numpy as np
from attrs import evolve, frozen

from ir import ops
from ir.building.builder import Builder
from ir.core import dims
from ir.core.dtypes import FLOAT64, FLOATS, Array, DType
from ir.core.graph import Node, Value
from ir.passes.simplify.reading import is_ceiling

AFFINE_OPS = (ops.Mul, ops.Div, ops.Add, ops.Sub, ops.Neg, ops.BatchNorm)

_ONE, _ZERO = np.ones(1), np.zeros(1)


@frozen(eq=False)
class Affine:
    """``x * scale + shift``. Each is a vector of doubles: one number, or one along ``axis``."""

    x: Value
    axis: int | None = None
    scale: Array = _ONE
    shift: Array = _ZERO

    @property
    def scales(self) -> bool:
        return bool((self.scale != 1).any())

    @property
    def shifts(self) -> bool:
        return bool(self.shift.any())

    def is_along(self, axis: int | None) -> bool:
        return self.axis is None or axis is None or self.axis == axis

    def after(self, first: Affine) -> Affine:
        axis = first.axis if self.axis is None else self.axis
        return Affine(
            first.x, axis, first.scale * self.scale, first.shift * self.scale + self.shift
        )

    def before_move(self) -> Affine | None:
        """The same, of the operand of the reshape or the transposition that makes ``x``."""
        move, source = self.x.producer.op, self.x.producer.inputs[0]
        if self.axis is None:
            return evolve(self, x=source)
        if isinstance(move, ops.Transpose):
            return evolve(self, x=source, axis=move.order[self.axis])
        wanted = self.x.shape[self.axis], dims.product(self.x.shape[self.axis + 1 :])
        for axis, size in enumerate(source.shape):
            if (size, dims.product(source.shape[axis + 1 :])) == wanted:
                return evolve(self, x=source, axis=axis)
        return None

    def operand(self, b: Builder, vector: Array) -> Value | None:
        """The scale or the shift, as a constant that broadcasts to ``x``."""
        if (array := rounded(vector, self.x.dtype)) is None:
            return None
        if self.axis is None or array.size == 1:
            return b.constant(array.reshape(()))
        return b.constant(array.reshape(-1, *[1] * (self.x.rank - self.axis - 1)))


def as_affine(node: Node) -> Affine | None:
    if not isinstance(node.op, AFFINE_OPS) or node.outputs[0].dtype not in FLOATS:
        return None
    with np.errstate(all="ignore"):
        found = _batch_norm(node) if isinstance(node.op, ops.BatchNorm) else _arithmetic(node)
    if not found or not (found.scales or found.shifts) or not np.isfinite(found.shift).all():
        return None
    # A vast factor is there to overflow.
    return found if (abs(found.scale) <= math.sqrt(_limits(found.x.dtype).max)).all() else None


def _batch_norm(node: Node) -> Affine | None:
    assert isinstance(node.op, ops.BatchNorm)
    x, *operands = node.inputs
    vectors = [v.constant.astype(FLOAT64) for v in operands if v.constant is not None]
    if len(vectors) < len(operands) or not vectors[0].size:
        return None
    scale, bias, mean, variance = vectors
    scale = scale / np.sqrt(variance + node.op.epsilon)
    return Affine(x, 1, scale, bias - mean * scale)


def _arithmetic(node: Node) -> Affine | None:
    if isinstance(node.op, ops.Neg):
        (x,), (y,) = node.inputs, node.outputs
        is_floored = any(isinstance(user.op, ops.Floor) for user in y.users)
        return None if is_floored or is_ceiling(y) else Affine(x, scale=-_ONE)
    comes_first = node.inputs[1].constant is None
    x, other = node.inputs[::-1] if comes_first else node.inputs
    array = other.constant
    if array is None or not array.size or array.ndim > x.rank:
        return None
    axes = [axis for axis, size in enumerate(array.shape, x.rank - array.ndim) if size != 1]
    if len(axes) > 1 or any(x.shape[axis] != array.size for axis in axes):
        return None
    axis, vector = axes[0] if axes else None, array.astype(FLOAT64).ravel()
    match node.op:
        case ops.Mul():
            return Affine(x, axis, vector)
        case ops.Div():
            return None if comes_first else Affine(x, axis, 1 / vector)
    # A vast term is a mask, or is there to round, as in x + 2**23 - 2**23.
    if (abs(vector) > 2 ** (_limits(x.dtype).nmant / 2)).any():
        return None
    if isinstance(node.op, ops.Add):
        return Affine(x, axis, shift=vector)
    return Affine(x, axis, -_ONE, vector) if comes_first else Affine(x, axis, shift=-vector)


def _limits(dtype: DType) -> np.finfo[np.floating]:
    return ml_dtypes.finfo(dtype)


def rounded(exact: Array, dtype: DType, summed: tuple[int, ...] = ()) -> Array | None:
    """In the dtype, unless a number overflows, or all that are ``summed`` together lose digits."""
    largest = abs(exact).max(summed, initial=0)
    least, greatest = float(_limits(dtype).smallest_normal), float(_limits(dtype).max)
    fits = (largest == 0) | ((least <= largest) & (largest <= greatest))
    return exact.astype(dtype) if fits.all() else None
