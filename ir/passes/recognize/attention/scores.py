"""What the steps come to: a scale, a cap and a bias, and the rows that need care."""

from __future__ import annotations

import math

import ml_dtypes
from attrs import define, field

from ir import ops
from ir.building.builder import Builder
from ir.core.combiner import MAX
from ir.core.dtypes import NARROW_FLOATS, DType
from ir.core.graph import Value
from ir.core.types import Shape
from ir.ops.rules import with_rank
from ir.passes.patterns import Any, Eq, Reduce, match
from ir.passes.recognize.attention.steps import Kind, Step, fill, of_rows, other
from ir.passes.recognize.casts import is_exact_cast
from ir.passes.recognize.constants import least, number_in
from ir.passes.recognize.shapes import relaid

_HIDES = -1e4
"""A key whose score is lowered by this much gets no weight, if any other key is seen."""
_SWAMPS = -1e30
"""Added to any score, this gives itself."""
_COARSE = 8
"""Where floats lie this far apart, nothing is left of a score that is added."""

_bias = Any()
_IS_BLIND = Eq(Reduce(_bias, combiner=MAX, axes=(3,), keepdims=True), -math.inf)


@define
class Scores:
    """``cap(scale * query @ key.T) + bias``, with every value laid out for ``shape``."""

    b: Builder
    shape: Shape
    query: Value
    scale: float
    softcap: float | None = None
    bias: Value | None = None
    zeroed: list[Value] = field(factory=list)
    """Rows of the result that are set to zero."""

    _is_guarded: bool = False
    _added: list[tuple[Value, DType]] = field(factory=list)
    _fills: list[tuple[float, DType]] = field(factory=list)

    def take(self, step: Step) -> bool:
        """Take a step, if attention can."""
        b, found, dtype = self.b, step.found, step.result.dtype
        match step.kind:
            case Kind.MULTIPLY | Kind.DIVIDE:
                return self._multiply(step)
            case Kind.CAP:
                if self.bias is not None or self.softcap is not None:
                    return False
                self.softcap = 1
            case Kind.ADD | Kind.SUBTRACT:
                term = self._operand(step) if step.kind is Kind.ADD else b.neg(self._operand(step))
                self.bias = term if self.bias is None else b.add(self.bias, term)
                self._added.append((term, dtype))
            case Kind.KEEP | Kind.HIDE:
                number = number_in(found[fill]) or 0
                self._fills.append((number, dtype))
                bias = b.scalar(0, self.query.dtype) if self.bias is None else self.bias
                choices = (bias, number) if step.kind is Kind.KEEP else (number, bias)
                self.bias = b.select(
                    relaid(b, found[other], step.result.shape, self.shape), *choices
                )
            case Kind.FLOOR:
                number = number_in(found[fill]) or 0
                self.bias = None if self.bias is None else b.max(self.bias, number)
                return number <= _SWAMPS or number == ml_dtypes.finfo(dtype).min
            case Kind.ZERO_NAN:
                self._is_guarded = True
            case Kind.ZERO_ROWS if self._are_blind_rows(step):
                self._is_guarded = True
            case Kind.ZERO_ROWS if number_in(found[other]) != 0:
                self.zeroed.append(relaid(b, found[other], step.result.shape, self.shape))
        return True

    def finish(self) -> bool:
        """Keep what the spelling gives for a query that sees no key, if that can be done."""
        b = self.b
        if self.bias is not None:
            if (level := self._level_of_forgetting()) is None:
                return False
            if level > -math.inf and self._may_sink_to(self.bias, level):
                self.query = b.select(b.le(self._peak(self.bias), level), 0, self.query)
            if not self._is_guarded and self._may_sink_to(self.bias, -math.inf):
                self.bias = b.select(b.eq(self._peak(self.bias), -math.inf), math.nan, self.bias)
        return 0 < self.scale < math.inf

    def _operand(self, step: Step) -> Value:
        value = relaid(self.b, step.found[other], step.result.shape, self.shape)
        return self.b.cast(value, self.query.dtype)

    def _multiply(self, step: Step) -> bool:
        number, is_product = number_in(step.found[other]), step.kind is Kind.MULTIPLY
        if number is None:  # a learned temperature, or one from a size, goes to the query
            if self.bias is not None or self.softcap or not of_rows(step.found[other]):
                return False
            self.query = (self.b.mul if is_product else self.b.div)(self.query, self._operand(step))
            return True
        if not 0 < number < math.inf:
            return False
        factor = number if is_product else 1 / number
        self.scale *= factor
        self.softcap = self.softcap and self.softcap * factor
        self._fills = [(number * factor, dtype) for number, dtype in self._fills]
        if self.bias is not None and factor != 1:
            self.bias = self.b.mul(self.bias, factor)
            self._added = [(self.b.mul(term, factor), dtype) for term, dtype in self._added]
        return True

    def _are_blind_rows(self, step: Step) -> bool:
        """Whether the rows that a step zeroes are those that attention zeroes anyway."""
        found = match(step.found[other].producer, _IS_BLIND)
        if not found or self.bias is None or step.result.shape != self.shape:
            return False
        is_laid_out = found[_bias].shape == with_rank(self.bias.shape, 4)
        return is_laid_out and _unshaped(found[_bias]) is _unshaped(self.bias)

    def _level_of_forgetting(self) -> float | None:
        """A row whose biases are all below this has lost its scores in the spelling.

        A mask that selects drops the scores, and one that is added in a narrow float rounds them
        away, but the composite would keep them. None if no level tells such rows from the rest.
        """
        levels = [_coarse_from(dtype) for _, dtype in self._added if dtype in NARROW_FLOATS]
        for number, dtype in self._fills:
            if not number <= _HIDES:
                return None
            if number > _SWAMPS:
                level = number / 2
                widest = min(map(_coarse_from, [dtype, *(dtype for _, dtype in self._added)]))
                lowest = sum(min(least(term), 0) for term, _ in self._added)
                if level > widest and lowest <= level / 2:
                    return None
                levels.append(level)
        return max(levels, default=-math.inf)

    def _may_sink_to(self, bias: Value, level: float) -> bool:
        if (array := bias.constant) is not None and array.ndim and array.size:
            return bool((array.max(-1) <= level).any())
        return least(bias) <= level

    def _peak(self, bias: Value) -> Value:
        return self.b.reduce(MAX, self.b.reshape(bias, with_rank(bias.shape, 4)), [3], True)


def _coarse_from(dtype: DType) -> float:
    return -_COARSE / float(ml_dtypes.finfo(dtype).eps)


def _unshaped(value: Value) -> Value:
    while isinstance(value.producer.op, ops.Reshape) or is_exact_cast(value.producer):
        value = value.producer.inputs[0]
    return value
