"""String primitives that read and write numbers."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from typing import Any

import numpy as np
from attrs import frozen

from ir.core import dtypes
from ir.core.dtypes import BOOL, FLOAT64, FLOATS, NUMBERS, STRING, Array, DType
from ir.core.emitter import Emitter
from ir.core.errors import EvaluationError, TypingError
from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import TensorType, Type
from ir.ops.batching import batch_elementwise
from ir.ops.convert import Cast
from ir.ops.rules import common_dtype

_WRITABLE = NUMBERS | {BOOL}
_NUMBER = re.compile(
    r"\s*[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d{1,9})?|inf(inity)?|nan)\s*", re.ASCII | re.IGNORECASE
)


@frozen
class ParseNumber(Op):
    """Read each string as a decimal number, ``INF`` or ``NaN``; other text is an error.

    The exact number is converted as ``cast`` would convert it.
    """

    dtype: DType

    def infer(self, b: Emitter, x: Value) -> Type:
        common_dtype(x, among=[STRING])
        if self.dtype not in _WRITABLE:
            raise TypingError(f"a string cannot be read as {dtypes.onnx_name(self.dtype)}")
        return TensorType(self.dtype, x.tensor.shape)

    def evaluate(self, x: Array) -> Array:
        numbers = map(_parse, x.ravel())
        if self.dtype == BOOL:
            wide = np.array([number != 0 for number in numbers], BOOL)
        elif self.dtype in FLOATS:
            wide = np.array(list(map(float if self.dtype == FLOAT64 else _odd_double, numbers)))
        else:
            wide = np.array(list(map(_low_bits, numbers)), np.uint64)
        return Cast(self.dtype).evaluate(wide.reshape(x.shape))

    batch = batch_elementwise


class FormatNumber(Op):
    """Write each number in plain decimal, with the fewest digits that read back as the same.

    Bools are ``1`` and ``0``; the special floats are ``INF``, ``-INF`` and ``NaN``.
    """

    widens = True

    def infer(self, b: Emitter, x: Value) -> Type:
        common_dtype(x, among=_WRITABLE)
        return TensorType(STRING, x.tensor.shape)

    def evaluate(self, x: Array) -> Array:
        texts = [_format_float(n) if x.dtype in FLOATS else str(int(n)) for n in x.ravel()]
        return np.array(texts, STRING).reshape(x.shape)

    batch = batch_elementwise


def _parse(text: str) -> Decimal:
    if not _NUMBER.fullmatch(text):
        raise EvaluationError(f"the string {text!r} is not a number")
    return Decimal(text)


def _odd_double(number: Decimal) -> float:
    """An inexact result gets an odd last bit, so that narrowing it does not round twice."""
    near = float(number)
    if not math.isfinite(near) or Decimal(near) == number or near / math.ulp(near) % 2:
        return near
    return math.nextafter(near, math.inf if number > Decimal(near) else -math.inf)


def _low_bits(number: Decimal) -> int:
    if not number.is_finite() or not -(2**63) <= number < 2**64:
        raise EvaluationError(f"{number} does not fit in an integer")
    return int(number) % 2**64


def _format_float(number: np.floating[Any]) -> str:
    text = np.format_float_positional(number, trim="-")
    return "NaN" if text == "nan" else text.upper()
