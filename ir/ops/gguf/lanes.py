"""A notation for working on the fields of all blocks at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from attrs import frozen

from ir.core.combiner import SUM
from ir.core.dtypes import FLOAT16, FLOAT32, INT32, Array, DType
from ir.core.emitter import Emitter
from ir.core.graph import Value


def _operator(shorthand: str) -> Callable[[Lanes, Lanes | float], Lanes]:
    def apply(self: Lanes, other: Lanes | float) -> Lanes:
        b = self.b
        if not isinstance(other, Lanes):
            dtype = FLOAT32 if isinstance(other, float) else INT32
            other = Lanes(b, b.constant([[other]], dtype))
        dtype = FLOAT32 if FLOAT32 in (self.value.dtype, other.value.dtype) else INT32
        runs = min(len(self), len(other))
        operands = (b.cast(x.grouped(runs, len(x) // runs), dtype) for x in (self, other))
        return self.flattened(getattr(b, shorthand)(*operands))

    return apply


@frozen
class Lanes:
    """A row of int32 or float numbers for each block.

    Where rows of two lengths meet, each entry of the shorter serves a run of the longer: eight
    scales times 256 codes scale 32 codes each. An integer that meets a float becomes one.
    """

    b: Emitter
    value: Value

    __add__, __sub__, __mul__ = _operator("add"), _operator("sub"), _operator("mul")
    __and__, __or__ = _operator("and_"), _operator("or_")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")

    def __len__(self) -> int:
        length = self.value.shape[1]
        assert isinstance(length, int)
        return length

    def __getitem__(self, part: slice) -> Lanes:
        chosen = range(len(self))[part]
        return Lanes(self.b, self.b.slice(self.value, 1, chosen.start, len(chosen), chosen.step))

    def split(self, bits: int, count: int | None = None, across: int = 1) -> Lanes:
        """Cut each entry into ``count`` bit fields, lowest first; by default, a byte's worth.

        ``across`` entries are read together: the first field of each, then the second, and so on.
        """
        b = self.b
        shifts = b.constant(bits * np.arange(count or 8 // bits)[:, None], INT32)
        words = self.grouped(len(self) // across, 1, across)
        return self.flattened(b.shr(words, shifts)) & (1 << bits) - 1

    def merge(self, bits: int, count: int) -> Lanes:
        """Make one entry of every ``count``, lowest first: the inverse of ``split``."""
        b = self.b
        shifts = b.constant(bits * np.arange(count), INT32)
        return Lanes(b, b.reduce(SUM, b.shl(self.grouped(len(self) // count, count), shifts), [2]))

    def look_up(self, table: Array) -> Lanes:
        """Replace each entry by that element, or that whole row, of a table."""
        return self.flattened(self.b.gather(self.b.constant(table, FLOAT32), self.value))

    def read_as(self, dtype: DType) -> Lanes:
        """The numbers that the low bits of the entries spell in a dtype."""
        b = self.b
        numbers = b.bitcast(b.cast(self.value, np.dtype(f"u{dtype.itemsize}")), dtype)
        return Lanes(b, b.cast(numbers, FLOAT32 if dtype in (FLOAT16, FLOAT32) else INT32))

    def grouped(self, *sizes: int) -> Value:
        return self.b.reshape(self.value, [self.value.shape[0], *sizes])

    def flattened(self, value: Value) -> Lanes:
        length = self.b.size(self.b.count(value, range(1, value.rank)))
        return Lanes(self.b, self.b.reshape(value, [value.shape[0], length]))


def join(*parts: Lanes) -> Lanes:
    b = parts[0].b
    return Lanes(b, b.concat([part.value for part in parts], 1))


def read_fields(b: Emitter, blocks: Value, layout: np.dtype[Any]) -> dict[str, Lanes]:
    """Each field of a record of little-endian numbers, by name."""
    fields = {}
    for name, (field, offset, *_) in (layout.fields or {}).items():
        lanes = Lanes(b, b.cast(b.slice(blocks, 1, offset, field.itemsize), INT32))
        if field.base.itemsize > 1:
            lanes = lanes.merge(8, field.base.itemsize)
        fields[name] = lanes if field.base.kind == "u" else lanes.read_as(field.base)
    return fields
