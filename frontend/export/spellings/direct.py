"""The ops that are an operator as they stand: with the same operands, and fields as attributes."""

from __future__ import annotations

from typing import Any

from attrs import asdict

from frontend.export.table import spells
from frontend.export.writer import Writer
from ir import Op, Value, ops

_NAMESAKES = """Abs Acos Acosh Asin Asinh Atan Atanh Concat Cos Cosh Det Elu Erf Exp Expm1 Floor
    HardSigmoid HardSwish LeakyRelu Log Log1p LogCumSumExp Max Min Mul Pow Relu Round
    Sigmoid Sin Sinh Softplus Sqrt StringConcat Sub Swish Tan Tanh"""
OPERATORS: dict[type[Op], str] = {getattr(ops, name): name for name in _NAMESAKES.split()} | {
    ops.BatchNorm: "BatchNormalization",
    ops.Select: "Where",
    ops.TakeAlong: "GatherElements",
}


@spells(*OPERATORS)
def direct(w: Writer, op: Op, *operands: Value) -> Value:
    fields: dict[str, Any] = {k: x if k == "axis" else float(x) for k, x in asdict(op).items()}
    return w(OPERATORS[type(op)], *operands, **fields)
