"""How the matrices of a mixture of experts are stored: as floats, as integers, in FP8 or in FP4."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import ml_dtypes
import numpy as np
from attrs import frozen

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, INT32, UINT8
from ir.core.types import Shape
from ir.ops.rules import require_rank, require_shape
from opsets import Node
from opsets.errors import InvalidModelError, UnsupportedError
from opsets.families.contrib.bit_fields import unpacked
from opsets.families.contrib.reading import REALS, optional_typed, typed, within
from opsets.families.quantization import dequantize

_E4M3, _E8M0 = np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e8m0fnu)
_FP4_BLOCKS = {"fp4": (32, _E8M0), "wfp4afp8": (32, _E8M0), "nvfp4": (16, _E4M3)}
_FP4_VALUES = np.arange(16, dtype=UINT8).view(ml_dtypes.float4_e2m1fn).astype(FLOAT32)

_Pick: TypeAlias = Callable[[Value, Shape, str], Value]
"""Checks the shape of each expert's share of a tensor, and takes the shares of those in use."""


@frozen
class Matrices:
    """A matrix for each expert, with a row for each output.

    Older files declare the last two axes the other way round, over the same bytes.
    """

    stored: Value
    bits: int
    """For each byte or float of ``stored`` to be one weight, 8."""
    decode: Callable[[Value, Size, _Pick], Value]
    """From stored rows, and how many weights each holds, to float32."""

    def columns(self, b: Builder, rows: Size) -> Size:
        require_rank(self.stored, "a stack of weights", 3, 3)
        _, declared, length = self.stored.shape
        if b.decide(dims.equal(declared, rows)):
            return length * 8 // self.bits
        return b.simplify(declared * length * 8 // self.bits // dims.maximum(rows, 1))

    def decoded(self, b: Builder, shape: Shape, chosen: Value | None) -> Value:
        """The chosen experts' matrices, or all of them, out of a stack of this shape."""
        (count, rows, columns), stored = shape, self.stored
        require_rank(stored, "a stack of weights", 3, 3)

        def pick(x: Value, share: Shape, what: str) -> Value:
            require_shape(b, x.shape, (count, *share), what)
            return x if chosen is None else b.take(x, chosen, 0)

        share, (_, declared, length) = (rows, dims.ceil_div(columns * self.bits, 8)), stored.shape
        reason = f"the weights {stored.type} must hold matrices of {rows} by {columns}"
        b.require(dims.equal((declared - rows) * (declared - columns), 0), reason)
        b.require(dims.equal(declared * length, dims.product(share)), reason)
        stored = pick(stored, (declared, length), "a stack of weights")
        return self.decode(b.reshape(stored, [stored.shape[0], *share]), columns, pick)


def float_matrices(b: Builder, weights: Value) -> Matrices:
    return Matrices(weights, 8, lambda stored, columns, pick: b.widen(stored))


def quantized_matrices(b: Builder, node: Node, layer: int) -> Matrices:
    """QMoE's FC1, FC2 or FC3, which are layers 0, 1 and 2."""
    node.ignore("accuracy_level", "fc3_expert_weight_bits")
    for position in range(17, 21):
        node.optional(position)  # scales for rounding the activations, which stay in float
    formats = {"int": _integers, "fp8": _fp8} | dict.fromkeys(_FP4_BLOCKS, _fp4)
    bits = node.integer(f"fc{layer + 1}_expert_weight_bits", node.integer("expert_weight_bits", 4))
    return node.choice("quant_type", formats, "int")(b, node, layer, bits)


def _integers(b: Builder, node: Node, layer: int, bits: int) -> Matrices:
    if bits not in (2, 3, 4, 8):
        raise InvalidModelError(f"the weights have {bits} bits, and must have 2, 3, 4 or 8")
    if _prepacked(node):
        raise UnsupportedError("weights_prepacked=1 is a GPU's layout; quantize with 0")
    scales, zeros = typed(node, 3 + 3 * layer, REALS), optional_typed(node, 11 + layer, [UINT8])
    block = max(node.integer("block_size", 0), 0)

    def decode(stored: Value, columns: Size, pick: _Pick) -> Value:
        values, rows = unpacked(b, stored, bits, columns), stored.shape[1]
        blocked = bool(block) and scales.rank == 3
        grid = (rows, dims.ceil_div(columns, block)) if blocked else (rows,)
        scale = pick(scales, (rows, 1) if scales.rank == 3 and not blocked else grid, "a scale")
        if zeros is None:
            zero = b.full(scale.shape, 2 ** (bits - 1), UINT8)
        else:
            packed = (*grid[:-1], dims.ceil_div(grid[-1] * bits, 8))
            zero = unpacked(b, pick(zeros, packed, "a zero point"), bits, grid[-1])
        if blocked:
            return dequantize(b, values, scale, zero, axis=2, block=block, dtype=FLOAT32)
        total = values.shape[0] * rows
        parameters = (b.reshape(x, [total]) for x in (scale, zero))
        y = dequantize(b, b.reshape(values, [total, columns]), *parameters, axis=0, dtype=FLOAT32)
        return b.reshape(y, values.shape)

    return Matrices(typed(node, 2 + 3 * layer, [UINT8]), bits, decode)


def _fp8(b: Builder, node: Node, layer: int, bits: int) -> Matrices:
    """A scale for each square block, or for each expert."""
    node.ignore("weights_prepacked")
    block = max(node.integer("block_size", 0), 0)
    if not block and layer == 2:
        raise InvalidModelError("FC3 in FP8 needs a block_size, since it has no global scale")
    scales = typed(node, 3 + 3 * layer, REALS) if block else typed(node, 15 + layer, [FLOAT32])

    def decode(stored: Value, columns: Size, pick: _Pick) -> Value:
        if not block:
            return dequantize(b, stored, pick(scales, (), "a global scale"), axis=0)
        rows = stored.shape[1]
        scale = pick(scales, tuple(dims.ceil_div(n, block) for n in (rows, columns)), "a scale")
        scale = b.take(scale, b.div(b.iota(rows), block), 1)
        return dequantize(b, stored, scale, axis=2, block=block, dtype=FLOAT32)

    return Matrices(typed(node, 2 + 3 * layer, [_E4M3]), 8, decode)


def _fp4(b: Builder, node: Node, layer: int, bits: int) -> Matrices:
    """Unless they are prepacked, the codes lie by columns."""
    node.ignore("block_size")  # the format fixes it
    (block, dtype), by_rows = _FP4_BLOCKS[node.text("quant_type")], _prepacked(node)
    scales = typed(node, 3 + 3 * layer, [dtype])
    gains = optional_typed(node, 15 + layer, [FLOAT32]) if layer < 2 else None

    def decode(stored: Value, columns: Size, pick: _Pick) -> Value:
        codes = unpacked(b, stored, 4, columns)
        count, rows, _ = codes.shape
        codes = codes if by_rows else b.move_axis(b.reshape(codes, [count, columns, rows]), 1, 2)
        values = b.take(b.constant(_FP4_VALUES), b.cast(codes, INT32), 0)
        scale = b.cast(pick(scales, (rows, dims.ceil_div(columns, block)), "a scale"), FLOAT32)
        if gains is not None:
            scale = b.mul(scale, b.unsqueeze(pick(gains, (), "a global scale"), 1, 2))
        return dequantize(b, values, scale, axis=2, block=block)

    return Matrices(typed(node, 2 + 3 * layer, [UINT8]), 4, decode)


def _prepacked(node: Node) -> bool:
    return within(node, "weights_prepacked", -1, 1) == 1
