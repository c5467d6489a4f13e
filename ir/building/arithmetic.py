"""Shorthands for the elementwise ops. A number takes the dtype of the value beside it."""

from __future__ import annotations

from typing import Protocol

from ir import dtypes
from ir.building.core import Core, Operand
from ir.dtypes import DType
from ir.graph import Value
from ir.ops import elementwise as ops
from ir.ops.convert import Bitcast, Cast


class Arithmetic(Core, Protocol):
    def alike(self, *operands: Operand) -> list[Value]:
        """The operands as values. Numbers with no value beside them are int64."""
        dtype = next((x.dtype for x in operands if isinstance(x, Value)), dtypes.INT64)
        return [self.scalar(operand, dtype) for operand in operands]

    def cast(self, x: Value, dtype: DType) -> Value:
        # Cast would simplify to x too, but only after the work of emitting it.
        return x if x.tensor.dtype == dtype else self.emit(Cast(dtype), x)

    def bitcast(self, x: Value, dtype: DType) -> Value:
        return self.emit(Bitcast(dtype), x)

    def widen(self, x: Value) -> Value:
        """A float narrower than 32 bits as float32; anything else as it is."""
        return self.cast(x, dtypes.widened(x.dtype))

    def select(self, condition: Value, then: Operand, otherwise: Operand) -> Value:
        return self.emit(ops.Select(), condition, *self.alike(then, otherwise))

    def neg(self, x: Value) -> Value:
        return self.emit(ops.Neg(), x)

    def abs(self, x: Value) -> Value:
        return self.emit(ops.Abs(), x)

    def floor(self, x: Value) -> Value:
        return self.emit(ops.Floor(), x)

    def round(self, x: Value) -> Value:
        return self.emit(ops.Round(), x)

    def sqrt(self, x: Value) -> Value:
        return self.emit(ops.Sqrt(), x)

    def exp(self, x: Value) -> Value:
        return self.emit(ops.Exp(), x)

    def expm1(self, x: Value) -> Value:
        return self.emit(ops.Expm1(), x)

    def log(self, x: Value) -> Value:
        return self.emit(ops.Log(), x)

    def log1p(self, x: Value) -> Value:
        return self.emit(ops.Log1p(), x)

    def sin(self, x: Value) -> Value:
        return self.emit(ops.Sin(), x)

    def cos(self, x: Value) -> Value:
        return self.emit(ops.Cos(), x)

    def tanh(self, x: Value) -> Value:
        return self.emit(ops.Tanh(), x)

    def erf(self, x: Value) -> Value:
        return self.emit(ops.Erf(), x)

    def not_(self, x: Value) -> Value:
        return self.emit(ops.Not(), x)

    def add(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Add(), *self.alike(x, y))

    def sub(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Sub(), *self.alike(x, y))

    def mul(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Mul(), *self.alike(x, y))

    def div(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Div(), *self.alike(x, y))

    def rem(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Rem(), *self.alike(x, y))

    def pow(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Pow(), *self.alike(x, y))

    def atan2(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Atan2(), *self.alike(x, y))

    def max(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Max(), *self.alike(x, y))

    def min(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Min(), *self.alike(x, y))

    def and_(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.And(), *self.alike(x, y))

    def or_(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Or(), *self.alike(x, y))

    def xor(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Xor(), *self.alike(x, y))

    def shl(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Shl(), *self.alike(x, y))

    def shr(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Shr(), *self.alike(x, y))

    def eq(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Eq(), *self.alike(x, y))

    def lt(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Lt(), *self.alike(x, y))

    def le(self, x: Operand, y: Operand) -> Value:
        return self.emit(ops.Le(), *self.alike(x, y))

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
