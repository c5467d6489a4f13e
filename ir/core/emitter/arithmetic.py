"""Shorthands for the elementwise ops. A number takes the dtype of the value beside it."""

from __future__ import annotations

from typing import Protocol

from ir.core import dtypes
from ir.core.dtypes import DType
from ir.core.emitter.essentials import Essentials, Operand
from ir.core.graph import Value
from ir.core.op import built_in


class Arithmetic(Essentials, Protocol):
    def alike(self, *operands: Operand) -> list[Value]:
        """The operands as values. Numbers with no value beside them are int64."""
        values = [x for x in operands if isinstance(x, Value)]
        if len(values) == len(operands):
            return values
        dtype = values[0].dtype if values else dtypes.INT64
        return [self.scalar(operand, dtype) for operand in operands]

    def cast(self, x: Value, dtype: DType) -> Value:
        # Cast would simplify to x too, but only after the work of emitting it.
        return x if x.tensor.dtype == dtype else self.emit(built_in("cast", dtype), x)

    def bitcast(self, x: Value, dtype: DType) -> Value:
        return self.emit(built_in("bitcast", dtype), x)

    def widen(self, x: Value) -> Value:
        """A float narrower than 32 bits as float32; anything else as it is."""
        return self.cast(x, dtypes.widened(x.dtype))

    def select(self, condition: Value, then: Operand, otherwise: Operand) -> Value:
        return self.emit(built_in("select"), condition, *self.alike(then, otherwise))

    def neg(self, x: Value) -> Value:
        return self.emit(built_in("neg"), x)

    def abs(self, x: Value) -> Value:
        return self.emit(built_in("abs"), x)

    def floor(self, x: Value) -> Value:
        return self.emit(built_in("floor"), x)

    def round(self, x: Value) -> Value:
        return self.emit(built_in("round"), x)

    def sqrt(self, x: Value) -> Value:
        return self.emit(built_in("sqrt"), x)

    def exp(self, x: Value) -> Value:
        return self.emit(built_in("exp"), x)

    def expm1(self, x: Value) -> Value:
        return self.emit(built_in("expm1"), x)

    def log(self, x: Value) -> Value:
        return self.emit(built_in("log"), x)

    def log1p(self, x: Value) -> Value:
        return self.emit(built_in("log1p"), x)

    def sin(self, x: Value) -> Value:
        return self.emit(built_in("sin"), x)

    def cos(self, x: Value) -> Value:
        return self.emit(built_in("cos"), x)

    def tanh(self, x: Value) -> Value:
        return self.emit(built_in("tanh"), x)

    def erf(self, x: Value) -> Value:
        return self.emit(built_in("erf"), x)

    def not_(self, x: Value) -> Value:
        return self.emit(built_in("not"), x)

    def add(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("add"), *self.alike(x, y))

    def sub(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("sub"), *self.alike(x, y))

    def mul(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("mul"), *self.alike(x, y))

    def div(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("div"), *self.alike(x, y))

    def rem(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("rem"), *self.alike(x, y))

    def pow(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("pow"), *self.alike(x, y))

    def atan2(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("atan2"), *self.alike(x, y))

    def max(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("max"), *self.alike(x, y))

    def min(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("min"), *self.alike(x, y))

    def and_(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("and"), *self.alike(x, y))

    def or_(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("or"), *self.alike(x, y))

    def xor(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("xor"), *self.alike(x, y))

    def shl(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("shl"), *self.alike(x, y))

    def shr(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("shr"), *self.alike(x, y))

    def eq(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("eq"), *self.alike(x, y))

    def lt(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("lt"), *self.alike(x, y))

    def le(self, x: Operand, y: Operand) -> Value:
        return self.emit(built_in("le"), *self.alike(x, y))

    def ne(self, x: Operand, y: Operand) -> Value:
        return self.not_(self.eq(x, y))

    def gt(self, x: Operand, y: Operand) -> Value:
        return self.lt(y, x)

    def ge(self, x: Operand, y: Operand) -> Value:
        return self.le(y, x)

    def ceil(self, x: Value) -> Value:
        return self.neg(self.floor(self.neg(x)))

    def clamp(self, x: Value, low: Operand, high: Operand) -> Value:
        """``high`` wins if the limits cross."""
        return self.min(self.max(x, low), high)
