"""Size formulas as int64 arithmetic, checks and random draws."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np
from onnx import helper

from frontend.export.inspecting import at_least, made_by
from frontend.export.spellings.common import as_vector, joined, length
from frontend.export.spellings.maps import checks_map_keys
from frontend.export.table import spells
from frontend.export.writer import Writer
from ir import Value
from ir.core.dims import Atom, Kind, Size
from ir.core.dims.polynomial import terms_of
from ir.core.dtypes import BOOL, INT64
from ir.ops import Check, Iota, RandomUniform, ShapeOf, Sizes


class _Formulas:
    """Evaluates formulas, each as a vector of one element."""

    def __init__(self, w: Writer, variables: dict[Atom, Value]) -> None:
        self._w, self._atoms = w, variables

    def size(self, size: Size) -> Value:
        w, total = self._w, None
        for monomial, coefficient in terms_of(size):
            subtracts = total is not None and coefficient < 0
            number = ((-coefficient if subtracts else coefficient) + 2**63) % 2**64 - 2**63
            factors = list(map(self._atom, monomial))
            if number != 1 or not factors:
                factors.append(w.constant([number], INT64))
            term = reduce(partial(w, "Mul"), factors)
            total = term if total is None else w("Sub" if subtracts else "Add", total, term)
        return total or w.constant([0], INT64)

    def _atom(self, atom: Atom) -> Value:
        if atom not in self._atoms:
            is_division = atom.kind is Kind.FLOORDIV
            self._atoms[atom] = self._floor_div(*atom.args) if is_division else self._function(atom)
        return self._atoms[atom]

    def _function(self, atom: Atom) -> Value:
        w, args = self._w, list(map(self.size, atom.args))
        match atom.kind:
            case Kind.MIN | Kind.MAX:
                return w(atom.kind.name.title(), *args)
            case Kind.BROADCAST:
                return reduce(lambda a, b: w("Where", w("Equal", a, 1, to=BOOL), b, a), args)
        test = "Equal" if atom.kind is Kind.IF_EQUAL else "LessOrEqual"
        return w("Where", w(test, *args[:2], to=BOOL), *args[2:])

    def _floor_div(self, top: Size, bottom: Size) -> Value:
        """Div rounds towards zero, and fails on a divisor of 0, for which a formula gives 0."""
        w, dividend, divisor = self._w, self.size(top), self.size(bottom)
        if isinstance(bottom, int) and bottom >= 2**63:  # as an int64 it would wrap, perhaps to 0
            return w("Neg", w.cast(w("Less", dividend, 0, to=BOOL), INT64))
        if not at_least(bottom, 1):
            by_zero = w("Equal", divisor, 0, to=BOOL)
            dividend, divisor = w("Where", by_zero, 0, dividend), w("Where", by_zero, 1, divisor)
        if not (at_least(top, 0) and at_least(bottom, 0)):
            dividend = w("Sub", dividend, w("Mod", dividend, divisor))
        return w("Div", dividend, divisor)


@spells(Sizes)
def sizes(w: Writer, op: Sizes, *operands: Value) -> Value:
    def read(x: Value, index: int, is_axis: bool) -> Value:
        if is_axis:
            return length(w, x, index)
        flat = w.cast(as_vector(w, x), INT64)
        return flat if x.tensor.static_size == 1 else w("Gather", flat, [index])

    whole = next((x for x in operands if x.type.shape == op.formulas), None)
    if whole is None:
        variables = {s.variable: read(operands[s.operand], s.index, s.is_axis) for s in op.sources}
        vector = joined(w, list(map(_Formulas(w, variables).size, op.formulas)))
    else:
        vector = w("Shape", whole, to=INT64)
    return w.cast(vector if len(op.shape) == 1 else w("Reshape", vector, list(op.shape)), op.dtype)


@spells(ShapeOf)
def shape(w: Writer, op: ShapeOf, x: Value) -> Value:
    return w("Shape", x, to=INT64)


@spells(Iota)
def iota(w: Writer, op: Iota, count: Value) -> Value:
    return w("Range", 0, count if count.type.shape == () else w("Reshape", count, []), 1)


@spells(Check)
def check(w: Writer, op: Check, holds: Value) -> tuple[()]:
    if not checks_map_keys(holds):
        failures = w.cast(w("Not", holds), INT64)
        count = failures if holds.type.shape == () else w("ReduceSum", failures, keepdims=0)
        guard(w, count, op.message)
    return ()


def guard(w: Writer, failures: Value, message: str) -> None:
    """ONNX has no assertion, so a failure is an index out of range in a node named for it."""
    w.guards += w.step("Gather", [w.constant([True]), failures], [BOOL], {}, name=message)


@spells(RandomUniform)
def random_uniform(w: Writer, op: RandomUniform, shape: Value) -> Value:
    attributes = {"dtype": helper.np_dtype_to_tensor_dtype(op.dtype), "seed": float_seed(op)}
    if shape.constant is not None and shape.constant.size:
        attributes["shape"] = shape.constant.tolist()
        return w.step("RandomUniform", [], [op.dtype], attributes)[0]
    like = w("Expand", w.constant(0, op.dtype), shape)
    return w.step("RandomUniformLike", [like], [op.dtype], attributes)[0]


def float_seed(op: RandomUniform) -> float | None:
    """A seed counts modulo ``2 ** 32``: of its two forms, the one that a float holds better."""
    if op.seed is None:
        return None
    forms = op.seed, op.seed - 2**32
    return float(min(forms, key=lambda seed: abs(int(np.float32(seed)) - seed)))


def dropout_mask(w: Writer, ratio: Value, draws: Value) -> Value | None:
    """``ratio <= draws`` as a Dropout, if only its integer attribute can hold the seed."""
    op = draws.producer.op
    if not isinstance(op, RandomUniform) or op.seed is None or ratio.type.shape != ():
        return None
    if int(np.float32(float_seed(op))) % 2**32 == op.seed:
        return None
    like = w("Expand", w.constant(0, op.dtype), *made_by(draws, RandomUniform))
    operands = [like, w.wire(ratio), w.constant(True)]
    return w.step("Dropout", operands, [op.dtype, BOOL], {"seed": op.seed})[1]
