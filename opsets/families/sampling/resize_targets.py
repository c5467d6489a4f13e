"""What a Resize's scales, sizes and region of interest mean for each of its axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum
from fractions import Fraction
from functools import lru_cache

import numpy as np
from attrs import frozen

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, INT64
from ir.ops.layout import Concat
from opsets.common import of_length

_LENGTHS_COMPARED = 1 << 20
_LARGEST_DENOMINATOR = 1024
_LARGEST_SCALE = 2.0**31


@frozen
class Target:
    """An axis's new size, and its scale: a float, or a numerator and a denominator."""

    size: Size
    scale: Value
    unscaled: bool


class AspectRatio(Enum):
    STRETCH = "stretch"
    NOT_LARGER = "not_larger"
    NOT_SMALLER = "not_smaller"


def entries(b: Builder, vector: Value, count: int, what: str) -> list[Value]:
    """A vector's elements as scalars. Those that a Concat took from a constant stay constant."""
    vector = of_length(b, vector, count, what)
    parts = vector.producer.inputs if isinstance(vector.producer.op, Concat) else ()
    lengths = [part.tensor.static_size for part in parts]
    if not parts or None in lengths:
        return [b.take(vector, index, 0) for index in range(count)]
    return [
        x for part, n in zip(parts, lengths, strict=True) for x in entries(b, part, n or 0, what)
    ]


def by_sizes(
    b: Builder, lengths: Sequence[Size], sizes: Value, aspect: AspectRatio
) -> list[Target]:
    ratios = list(zip(b.sizes(of_length(b, sizes, len(lengths), "sizes")), lengths, strict=True))
    for size, _ in ratios:
        b.require(dims.at_most(0, size), "sizes cannot be negative")
    if aspect is AspectRatio.STRETCH:
        for size, length in ratios:
            if not _multiple_of(b, size, length):
                b.require(
                    dims.at_most(dims.minimum(size, 1), length), "an empty axis cannot be enlarged"
                )
        return [_exact_target(b, size, size, length) for size, length in ratios]
    top, bottom = _common_ratio(ratios, aspect)
    rounded = [(2 * top * length + bottom) // (2 * bottom) for length in lengths]
    return [_exact_target(b, size, top, bottom) for size in rounded]


def _multiple_of(b: Builder, size: Size, length: Size) -> bool:
    return length != 0 and b.decide(dims.equal(size // length * length, size)) is True


def _exact_target(b: Builder, size: Size, top: Size, bottom: Size) -> Target:
    return Target(size, b.vector([top, bottom]), b.decide(dims.equal(top, bottom)) is True)


def _common_ratio(ratios: Sequence[tuple[Size, Size]], aspect: AspectRatio) -> tuple[Size, Size]:
    """The least or the greatest of the ratios."""
    (top, bottom), *others = [(size, dims.maximum(length, 1)) for size, length in ratios]
    sign = 1 if aspect is AspectRatio.NOT_LARGER else -1
    for size, length in others:
        stays = dims.at_most(sign * top * length, sign * size * bottom)
        top, bottom = dims.where(stays, top, size), dims.where(stays, bottom, length)
    return top, bottom


def by_scale(b: Builder, length: Size, scale: Value, extent: Value | None = None) -> Target:
    """``floor(length * extent * scale)``, where the products are rounded to float32."""
    valid = b.and_(b.gt(scale, 0), b.lt(scale, _LARGEST_SCALE))
    b.check(valid, "a scale must be positive, and less than 2**31")
    factor = scale if extent is None else b.mul(b.cast(extent, FLOAT32), scale)
    unscaled = scale.constant is not None and float(scale.constant) == 1
    known = factor.constant if isinstance(length, dims.Dim) else None  # a fixed length just folds
    if known is not None and (ratio := _as_fraction(float(known))):
        return Target(length * ratio.numerator // ratio.denominator, scale, unscaled)
    product = b.cast(b.floor(b.mul(length, factor)), INT64)
    # float32 cannot hold every length, and an axis that is not scaled must keep its own.
    return Target(b.size(b.select(b.eq(factor, 1), length, product)), scale, unscaled)


@lru_cache
def _as_fraction(scale: float) -> Fraction | None:
    """The fraction that a scale stands for, unless float32 products would give other sizes.

    0.7 is 7/10, but 1.3 is not 13/10: in float32, 90 * 1.3 is just short of 117.
    """
    if not math.isfinite(scale) or not 0 < scale < _LARGEST_SCALE:
        return None
    fraction = Fraction(scale).limit_denominator(_LARGEST_DENOMINATOR)
    if fraction == scale:
        return fraction
    if np.float32(float(fraction)) != scale:
        return None
    lengths = np.arange(_LENGTHS_COMPARED)
    rounded = np.floor(lengths.astype(np.float32) * np.float32(scale))
    faithful = np.array_equal(rounded, lengths * fraction.numerator // fraction.denominator)
    return fraction if faithful else None
