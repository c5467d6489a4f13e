"""Small codes packed into words, and packed blocks of quantized weights."""

from __future__ import annotations

import math

import numpy as np
from attrs import frozen

from ir import Builder, Value
from ir.core import dims, dtypes
from ir.core.combiner import SUM
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, UINT8, DType
from ir.ops.gguf import FORMATS, DequantizePacked
from ir.ops.rules import require_shape
from opsets import Node, translates
from opsets.errors import InvalidModelError

_WORDS = (UINT8, np.dtype(np.uint32))


@frozen
class _Group:
    """``size`` codes are the digits of one number in base ``radix``, the lowest first."""

    radix: int
    size: int

    @property
    def bits(self) -> int:
        span: int = self.radix**self.size
        return (span - 1).bit_length()


@translates("Pack", 29)
def pack(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    group, axis, word = _read_group(node), node.axis(x.rank), node.dtype("output_type")
    if word not in _WORDS:
        raise InvalidModelError(f"output_type is {dtypes.onnx_name(word)}, not uint8 or uint32")
    count, word_bits = dims.ceil_div(x.shape[axis], group.size), 8 * word.itemsize
    numbers = _from_digits(b, b.move_axis(x, axis, -1), group, count)
    length = dims.ceil_div(count * group.bits, word_bits)
    return b.move_axis(_recut(b, numbers, group.bits, word_bits, length), -1, axis)


@translates("Unpack", 29)
def unpack(b: Builder, node: Node) -> Value:
    x, length = node.input(0), b.size(node.input(1))
    group, axis, word_bits = _read_group(node), node.axis(x.rank), 8 * x.dtype.itemsize
    b.require(dims.at_most(0, length), "the count cannot be negative")
    count = dims.ceil_div(length, group.size)
    reason = f"axis {axis} of {x.type} must have just the words that the codes fill"
    b.require(dims.equal(x.shape[axis], dims.ceil_div(count * group.bits, word_bits)), reason)
    numbers = _recut(b, b.move_axis(x, axis, -1), word_bits, group.bits, count)
    return b.move_axis(b.slice(_to_digits(b, numbers, group), -1, 0, length), -1, axis)


def _read_group(node: Node) -> _Group:
    given = {name: node.integer(name) for name in ("bits", "radix", "group_size") if node.has(name)}
    if given.keys() == {"bits"}:
        if not 1 <= given["bits"] <= 8:
            raise InvalidModelError(f"bits is {given['bits']}, and must be from 1 to 8")
        return _Group(2 ** given["bits"], 1)
    if given.keys() != {"radix", "group_size"}:
        raise InvalidModelError("it needs either bits, or both radix and group_size")
    radix, size = given["radix"], given["group_size"]
    if not 2 <= radix <= 256:
        raise InvalidModelError(f"radix is {radix}, and must be from 2 to 256")
    if not 1 <= size < 63 or radix**size >= 2**63:
        raise InvalidModelError(
            f"group_size is {size}; it must be positive, and radix ** group_size must fit in int64"
        )
    return _Group(radix, size)


def _recut(b: Builder, x: Value, old_bits: int, new_bits: int, count: Size) -> Value:
    """Read each row as a stream of bits, and cut that into ``count`` numbers of another width."""
    piece = math.gcd(old_bits, new_bits)
    pieces = _to_digits(b, x, _Group(2**piece, old_bits // piece))
    return _from_digits(b, pieces, _Group(2**piece, new_bits // piece), count)


def _to_digits(b: Builder, numbers: Value, group: _Group) -> Value:
    """Put each number's digits in its place in the row."""
    if group.size == 1:
        return numbers
    column, places = b.unsqueeze(numbers, -1), np.arange(group.size)
    if group.radix.bit_count() == 1:
        shifts = b.constant(places * (group.bits // group.size), numbers.dtype)
        digits = b.and_(b.shr(column, shifts), group.radix - 1)
    else:
        digits = b.rem(b.div(column, b.constant(group.radix**places, numbers.dtype)), group.radix)
    *rows, length = numbers.shape
    return b.reshape(b.cast(digits, _holding(group.radix)), [*rows, length * group.size])


def _from_digits(b: Builder, digits: Value, group: _Group, count: Size) -> Value:
    """``count`` numbers to a row. Missing digits are 0, and spare ones are dropped."""
    *rows, length = digits.shape
    needed, dtype = count * group.size, _holding(2**group.bits)
    missing = dims.maximum(needed - length, 0)
    digits = b.pad(digits, [0] * digits.rank, [*[0] * len(rows), missing])
    digits = b.cast(b.slice(digits, -1, 0, needed), dtype)
    if group.size == 1:
        return digits
    weights = b.constant([group.radix**place for place in range(group.size)], dtype)
    return b.reduce(SUM, b.mul(b.reshape(digits, [*rows, count, group.size]), weights), [-1])


def _holding(span: int) -> DType:
    """The narrowest unsigned dtype with this many values."""
    return np.min_scalar_type(span - 1)


@translates("DequantizePacked", 29)
def dequantize_packed(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    format, shape = node.choice("format", FORMATS), node.integers("shape")
    dtype = node.dtype("output_dtype", FLOAT32)
    if not shape or min(shape) < 0 or shape[-1] % format.elements:
        raise InvalidModelError(
            f"shape is {list(shape)}; it must have no negative size, "
            f"and must end in a multiple of {format.elements}"
        )
    count, size = math.prod(shape) // format.elements, format.layout.itemsize
    if x.type.shape is not None:
        require_shape(b, x.shape, (count * size,), "the payload")
    blocks = b.emit(DequantizePacked(node.text("format")), b.reshape(x, [count, size]))
    return b.cast(b.reshape(blocks, shape), dtype)
