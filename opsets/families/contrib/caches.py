"""The caches of keys and values in a decoder, in which each sample has its own length."""

from __future__ import annotations

import ml_dtypes
import numpy as np
from attrs import frozen

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, UINT8, DType
from ir.ops.rules import require_shape
from opsets import Node
from opsets.common import flat
from opsets.errors import InvalidModelError
from opsets.families.attention import merge_heads, split_heads
from opsets.families.contrib.bit_fields import unpacked
from opsets.families.contrib.reading import typed
from opsets.families.quantization import dequantize, quantize

_BYTE_CODES = (np.dtype(np.int8), np.dtype(ml_dtypes.float8_e4m3fn))


def appended(b: Builder, past: Value, new: Value, cached: Value, length: Size) -> Value:
    """``length`` rows for each sample: its ``cached`` tokens, then its new ones, then zeros."""
    rows = b.pad(b.concat([past, new], 2), [0, 0, 0, 0], [0, 0, 1, 0])
    places = b.positions(length, 2, 4)
    in_new = b.add(b.min(b.sub(places, cached), new.shape[2]), past.shape[2])
    return rows_at(b, rows, b.select(b.lt(places, cached), places, in_new))


def rows_at(b: Builder, cache: Value, places: Value) -> Value:
    """``places`` is ``[batch, 1, rows, 1]``."""
    samples, heads = (b.positions(cache.shape[axis], axis, 3) for axis in (0, 1))
    return b.gather(cache, samples, heads, b.squeeze(places, 3))


def evicted(b: Builder, total: Value, capacity: Size, window: int) -> Value:
    """How many of its tokens a sliding cache has dropped. It drops all it can when it is full."""
    stride = capacity - window + 1
    return b.mul(b.div(b.add(b.max(b.sub(total, capacity), 0), stride - 1), stride), stride)


@frozen
class Coding:
    """How a cache stores its numbers. With no scale, as they are; uint8 holds two of 4 bits."""

    dtype: DType
    scale: Value | None = None

    def encode(self, b: Builder, x: Value) -> Value:
        if self.scale is None:
            return x
        codes = quantize(b, merge_heads(b, x), self.scale, self._zero(b, self.scale), axis=2)
        codes = split_heads(b, codes, x.shape[1])
        if self.dtype != UINT8:
            return codes
        b.require(dims.equal(x.shape[3] % 2, 0), "a head of 4-bit numbers must fill its bytes")
        low, high = (b.slice(b.min(codes, 15), 3, i, x.shape[3] // 2, 2) for i in (0, 1))
        return b.or_(low, b.shl(high, 4))

    def decode(self, b: Builder, x: Value) -> Value:
        if self.scale is None:
            return x
        codes = merge_heads(b, unpacked(b, x, 4) if self.dtype == UINT8 else x)
        y = dequantize(b, codes, self.scale, self._zero(b, self.scale), axis=2)
        return split_heads(b, y, x.shape[1])

    def _zero(self, b: Builder, scale: Value) -> Value:
        return b.full(scale.shape, 8 if self.dtype == UINT8 else 0, self.dtype)


def read_coding(b: Builder, node: Node, name: str, new: Value) -> Coding:
    """That of GroupQueryAttention's cache ``k`` or ``v``."""
    kinds = {"NONE": None, "PER_TENSOR": 1, "PER_CHANNEL": new.shape[1] * new.shape[3]}
    count, which = node.choice(f"{name}_quant_type", kinds, "NONE"), "kv".index(name)
    bits, past = node.integer("kv_cache_bit_width", 0), node.optional(3 + which)
    if count is None:
        node.optional(12 + which)  # the scale has no bearing
        return Coding(new.dtype)
    if bits not in (4, 8):
        raise InvalidModelError(f"with {name}_quant_type, kv_cache_bit_width must be 4 or 8")
    scale = flat(b, typed(node, 12 + which, [FLOAT32]))
    require_shape(b, scale.shape, (count,), f"{name}_scale, flattened,")
    allowed = (UINT8,) if bits == 4 else _BYTE_CODES
    dtype = allowed[0] if past is None else typed(node, 3 + which, allowed).dtype
    return Coding(dtype, b.reshape(scale, [count]))
