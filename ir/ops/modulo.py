"""The remainder that goes with floor division."""

from __future__ import annotations

from typing import Any

import numpy as np

from ir.core.dtypes import INTEGERS, NUMBERS, Array
from ir.core.emitter import Emitter
from ir.core.errors import EvaluationError
from ir.core.graph import Value
from ir.core.op import Composite
from ir.ops.elementwise import Division


class Mod(Division, Composite):
    """The remainder of a division that rounds down: it has the sign of the second operand."""

    accepts, formula = NUMBERS, lambda x, y: None if y == 0 else x % y

    def evaluate(self, x: Array, y: Array) -> Any:
        if x.dtype in INTEGERS and x.size and not y.all():
            raise EvaluationError("an integer is divided by zero")
        return np.mod(x, y)

    def decompose(self, b: Emitter, x: Value, y: Value) -> Value:
        rest, negative = b.rem(x, y), b.lt(y, 0)
        moved = b.select(b.xor(b.lt(rest, 0), negative), b.add(rest, y), rest)
        zero = b.scalar(0, x.dtype)
        if x.dtype not in INTEGERS:
            zero = b.select(negative, b.neg(zero), zero)
        return b.select(b.eq(rest, 0), zero, moved)
