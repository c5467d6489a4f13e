"""Weights that are quantized in blocks, and packed several to a byte."""

from __future__ import annotations

from typing import NamedTuple

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import INDICES, INT32, INT64, MINIFLOATS, SUB_BYTE_INTEGERS, UINT8
from ir.core.types import Shape
from ir.ops.control import branch
from ir.ops.rules import replaced, require_broadcast, require_rank, require_shape
from opsets import Node
from opsets.common import flat, positive
from opsets.errors import InvalidModelError, UnsupportedError
from opsets.families.contrib.bit_fields import unpacked
from opsets.families.contrib.reading import (
    REALS,
    contrib,
    only_default,
    optional_typed,
    typed,
    with_bias,
)
from opsets.families.linear import matmul
from opsets.families.quantization import dequantize

_TABLES = sorted({UINT8} | SUB_BYTE_INTEGERS | MINIFLOATS, key=str)

# What each nibble stands for in bitsandbytes' two codes: FP4, and NF4's normal quantiles.
_FP4 = [size / 12 for size in (0, 1 / 16, 8, 12, 4, 6, 2, 3)]
_NF4 = """-1 -0.6961928 -0.52507305 -0.39491749 -0.28444138 -0.18477343 -0.091050036 0
    0.0795803 0.1609302 0.2461123 0.33791524 0.44070983 0.562617 0.72295684 1"""
_CODEBOOKS = {0: _FP4 + [-size for size in _FP4], 1: list(map(float, _NF4.split()))}


def _bits(node: Node) -> int:
    if (bits := node.integer("bits", 4)) not in (2, 4, 8):
        raise UnsupportedError(f"attribute 'bits' is {bits}, and only 2, 4 and 8 are supported")
    return bits


@contrib("MatMulNBits")
def mat_mul_n_bits(b: Builder, node: Node) -> Value:
    only_default(node, "weight_prepacked", 0)
    node.ignore("accuracy_level")  # the least accuracy that will do, and we give the most
    x = typed(node, 0, REALS)
    packed, scales = typed(node, 1, [UINT8]), typed(node, 2, [x.dtype])
    rows, columns, block = (positive(node, name) for name in ("N", "K", "block_size"))
    zero, groups = optional_typed(node, 3, [UINT8, x.dtype]), optional_typed(node, 4, [INT32])
    layout, wide = _Layout(rows, columns, block, _bits(node)), b.widen(x)
    require_shape(b, x.shape[-1:], (columns,), "the last axis of the input")

    def product(b: Builder) -> list[Value]:
        weights = _weights(b, layout, packed, b.widen(scales), zero, groups)
        return [matmul(b, wide, b.transpose(weights, [1, 0]))]

    def omitted(b: Builder) -> list[Value]:
        return [b.full([*x.shape[:-1], rows], 0, wide.dtype)]

    (y,) = branch(b, b.eq(b.count(packed), 0), omitted, product)  # no weights mean no projection
    return b.cast(with_bias(b, y, optional_typed(node, 5, [x.dtype])), x.dtype)


class _Layout(NamedTuple):
    rows: int
    columns: int
    block: int
    bits: int


def _weights(
    b: Builder,
    layout: _Layout,
    packed: Value,
    scales: Value,
    zero: Value | None,
    groups: Value | None,
) -> Value:
    """``[N, K]``, in float32."""
    rows, columns, block, bits = layout
    blocks = dims.ceil_div(columns, block)
    packed = b.reshape(packed, [rows, dims.ceil_div(blocks * block * bits, 8)])
    values = b.slice(unpacked(b, packed, bits), 1, 0, columns)
    scales = b.reshape(scales, [rows, blocks])
    if zero is None:
        zero = b.full(scales.shape, 2 ** (bits - 1), UINT8)
    elif zero.dtype == UINT8:
        zero = unpacked(b, b.reshape(zero, [rows, dims.ceil_div(blocks * bits, 8)]), bits, blocks)
    if groups is None and zero.dtype == UINT8:
        return dequantize(b, values, scales, zero, axis=1, block=block)
    groups = b.div(b.iota(columns), block) if groups is None else b.slice(groups, 0, 0, columns)
    require_rank(groups, "g_idx", 1, 1)
    b.check(b.ge(groups, 0), "g_idx cannot be negative")
    zero = b.reshape(b.cast(zero, scales.dtype), scales.shape)
    centred = b.sub(b.cast(values, scales.dtype), b.take(zero, groups, 1))
    return b.mul(centred, b.take(scales, groups, 1))


@contrib("MatMulBnb4")
def mat_mul_bnb4(b: Builder, node: Node) -> Value:
    """The high nibble comes first, and blocks run on from one row of weights into the next."""
    node.ignore("training_mode")
    rows, columns, block = (positive(node, name) for name in ("N", "K", "block_size"))
    if (code := node.integer("quant_type")) not in _CODEBOOKS:
        raise InvalidModelError(f"attribute 'quant_type' is {code}, and must be 0 or 1")
    x, packed = typed(node, 0, REALS), flat(b, typed(node, 1, [UINT8]))
    swapped = b.or_(b.shl(packed, 4), b.shr(packed, 4))
    codes = b.cast(unpacked(b, swapped, 4, rows * columns), INT32)
    scales = b.widen(flat(b, typed(node, 2, [x.dtype])))
    require_shape(b, scales.shape, (dims.ceil_div(rows * columns, block),), "absmax")
    values = b.take(b.constant(_CODEBOOKS[code], scales.dtype), codes, 0)
    values = b.pad(values, [0], [-(rows * columns) % block])
    blocks = b.mul(b.reshape(values, [*scales.shape, block]), b.unsqueeze(scales, 1))
    weights = b.reshape(b.slice(flat(b, blocks), 0, 0, rows * columns), [rows, columns])
    weights = b.transpose(weights, [1, 0]) if node.flag("transB", True) else weights
    return b.cast(matmul(b, b.widen(x), weights), x.dtype)


@contrib("GatherBlockQuantized")
def gather_block_quantized(b: Builder, node: Node) -> Value:
    """Only what is gathered is unpacked. An index out of range gives zeros."""
    data, indices = typed(node, 0, _TABLES), typed(node, 1, INDICES)
    scales, zero = typed(node, 2, REALS), optional_typed(node, 3, [data.dtype])
    axis, along = node.axis(data.rank, "gather_axis", 0), node.axis(data.rank, "quantize_axis", 1)
    bits = _bits(node) if data.dtype == UINT8 else 8
    node.ignore("bits")  # any other dtype has its own width
    if bits < 8 and axis == data.rank - 1:
        raise InvalidModelError("the axis along which the data is packed cannot be gathered")
    shape = replaced(data.shape, data.rank - 1, data.shape[-1] * (8 // bits))
    block = _block_size(node, shape[along])
    scales = _fitted(b, scales, replaced(shape, along, dims.ceil_div(shape[along], block)))

    wanted = b.cast(flat(b, indices), INT64)
    wanted = b.select(b.lt(wanted, 0), b.add(wanted, shape[axis]), wanted)
    exists = b.and_(b.ge(wanted, 0), b.lt(wanted, shape[axis]))
    wanted = b.select(exists, wanted, 0)
    values = unpacked(b, b.take(data, wanted, axis), bits)
    if axis == along:
        wanted, block = b.div(wanted, block), 1
    if zero is not None:
        zero = unpacked(b, zero, bits, scales.shape[-1])
        require_shape(b, zero.shape, scales.shape, "the zero point")
        zero = b.take(zero, wanted, axis)
    scales = b.take(scales, wanted, axis)
    if zero is None and data.dtype == UINT8:
        zero = b.full(scales.shape, 2 ** (bits - 1), UINT8)
    y = dequantize(b, values, scales, zero, axis=along, block=block)
    y = b.select(b.unsqueeze(exists, *range(1, y.rank - axis)), y, 0)
    return b.reshape(y, replaced(shape, axis, *indices.shape))


def _block_size(node: Node, length: Size) -> int:
    """0 makes the whole axis one block."""
    if node.integer("block_size", 128) == 0 and isinstance(length, int):
        return max(length, 1)
    return positive(node, "block_size", 128)


def _fitted(b: Builder, scales: Value, shape: Shape) -> Value:
    require_rank(scales, "the scale", len(shape), len(shape))
    require_broadcast(b, scales.shape, shape, "the scale")
    return b.broadcast(scales, shape)
