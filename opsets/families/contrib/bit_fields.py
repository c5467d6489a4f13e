"""Numbers of a few bits, laid end to end in bytes."""

from __future__ import annotations

import math

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size


def unpacked(b: Builder, packed: Value, bits: int, count: Size | None = None) -> Value:
    """The first ``count`` fields of the bytes along the last axis, the low bits first."""
    length = packed.shape[-1]
    fields = packed if bits == 8 else _fields(b, packed, bits)
    if count is None:
        return fields
    reason = f"{length} bytes must hold {count} numbers of {bits} bits"
    b.require(dims.equal(length, dims.ceil_div(count * bits, 8)), reason)
    return b.slice(fields, -1, 0, count)


def _fields(b: Builder, packed: Value, bits: int) -> Value:
    """The pattern repeats after ``period`` bytes: 1, unless fields straddle them."""
    (*leading, length), period = packed.shape, math.lcm(bits, 8) // 8
    runs, lanes = dims.ceil_div(length, period), [packed]
    if period > 1:
        packed = b.pad(packed, [0] * packed.rank, [0] * len(leading) + [runs * period - length])
        lanes = [b.slice(packed, -1, lane, runs, period) for lane in range(period)]

    def field(start: int) -> Value:
        lane, shift = divmod(start, 8)
        low = b.shr(lanes[lane], shift) if shift else lanes[lane]
        whole = b.or_(low, b.shl(lanes[lane + 1], 8 - shift)) if shift + bits > 8 else low
        return b.and_(whole, 2**bits - 1)

    fields = [field(start) for start in range(0, 8 * period, bits)]
    return b.reshape(b.stack(fields, -1), [*leading, runs * len(fields)])
