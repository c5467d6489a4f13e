"""The few things that a builder must do. All the rest of an ``Emitter`` is written with them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Protocol, Self, TypeAlias

import numpy as np
from attrs import define, field, frozen
from numpy.typing import ArrayLike, DTypeLike

from ir.core import dims
from ir.core.dims import Condition, Dim, Size
from ir.core.dtypes import INT64, DType
from ir.core.errors import TypingError
from ir.core.graph import Graph, Value
from ir.core.op import Op, built_in
from ir.core.types import Type

Operand: TypeAlias = Value | float | Dim
"""A value, or a number that becomes a scalar of whatever dtype is needed."""


@frozen
class Closure:
    """A subgraph, and the outer values that its last inputs stand for."""

    graph: Graph
    captures: tuple[Value, ...]


@define
class Site:
    """Where a control-flow op stands. It outlives each trace of the loops around it."""

    state_types: Sequence[Type] = ()
    """What the last trace of a loop at this site settled on."""
    within: defaultdict[Hashable, Site] = field(factory=lambda: defaultdict(Site))


class Essentials(Protocol):
    def apply(self, op: Op, *operands: Value) -> tuple[Value, ...]:
        """Emit an op, or whatever simpler thing gives the same results."""

    def constant(self, array: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """A constant. The array is not copied, and must not change."""

    def input(self, name: str, type: Type) -> Value:
        """The next input. A ``VARYING`` size becomes a fresh symbol."""

    def require(self, condition: Condition, reason: str) -> None:
        """Demand something of sizes: now if it can be decided, else of the feeds or at run time."""

    def decide(self, condition: Condition) -> bool | None:
        """True or False if that is so in every run that gets this far, else None."""

    def simplify(self, size: Size) -> Size:
        """The plainest formula for a size, given what has been required."""

    def sizes(self, value: Value) -> tuple[Size, ...]:
        """The elements of an integer tensor of known length, as formulas.

        An element that is known only at run time is a formula too, so one piece of arithmetic
        serves constant, computed and fed operands alike. What has passed through int32 is
        required to fit in it.
        """

    def formulas(self, value: Value) -> tuple[Size, ...]:
        """As ``sizes``, for integers that may wrap: each that may have is a variable."""

    def from_sizes(self, formulas: Iterable[Size], shape: tuple[int, ...], dtype: DType) -> Value:
        """The integer or bool tensor that holds these formulas."""

    def is_symbolic(self, value: Value) -> bool:
        """Whether the value is a tensor of formulas."""

    def knows(self, size: Size) -> bool:
        """Whether a formula follows from the shapes that this graph can see."""

    def next_site(self) -> Site:
        """The site of the control-flow op that is about to be traced."""

    def nested(self, name: str, site: Site | None = None, given: Condition | None = None) -> Self:
        """A builder for a subgraph that runs only if ``given``. It captures outer values."""

    def close(self, results: Sequence[Value]) -> Closure:
        """Finish a subgraph."""

    def emit(self, op: Op, *operands: Value) -> Value:
        """``apply``, for an op with one result."""
        (result,) = self.apply(op, *operands)
        return result

    def size(self, value: Value) -> Size:
        """The one element of an integer tensor, as a formula."""
        sizes = self.sizes(value)
        if len(sizes) != 1:
            raise TypingError(f"{value.type} must have exactly one element")
        return sizes[0]

    def vector(self, sizes: Iterable[Size] | Value) -> Value:
        """An int64 vector."""
        if isinstance(sizes, Value):
            return sizes
        formulas = tuple(sizes)
        return self.from_sizes(formulas, (len(formulas),), INT64)

    def scalar(self, number: Operand, dtype: DType = INT64) -> Value:
        """A number or a formula as a tensor of rank 0. A value is left as it is."""
        if isinstance(number, Value):
            return number
        if isinstance(number, Dim):
            return self.emit(built_in("cast", dtype), self.from_sizes([number], (), INT64))
        with np.errstate(over="ignore"):
            return self.constant(number, dtype)

    def same_shape(self, one: Sequence[Size] | None, other: Sequence[Size]) -> bool:
        """Whether the shapes are sure to be equal."""
        if one is None or len(one) != len(other):
            return False
        return all(self.decide(dims.equal(*pair)) for pair in zip(one, other, strict=True))

    def check(self, holds: Value, message: str) -> None:
        """Fail the run unless every element of ``holds`` is true."""
        self.apply(built_in("check", message), holds)
