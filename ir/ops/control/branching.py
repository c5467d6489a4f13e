"""Choosing between two subgraphs."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from ir.core import dims
from ir.core.control_flow import Inliner
from ir.core.dims import Condition, Size
from ir.core.dtypes import BOOL, INT32, INT64
from ir.core.emitter import Emitter
from ir.core.errors import TypingError, UnknownRankError
from ir.core.graph import Graph, Value
from ir.core.types import TensorType
from ir.ops.batching import Batched
from ir.ops.control.carrying import BatchInliner, Carrier
from ir.ops.control.failing import always_fails, fail
from ir.ops.control.subgraphs import (
    Traceable,
    Traced,
    as_condition,
    flops_of,
    stated_sizes,
    trace,
    traceable,
)
from ir.ops.joining import join
from ir.ops.rules import T

_DECIDED_BY_DATA = dims.at_most(1, dims.element("condition"))
"""No graph knows this variable, so each size that depends on it gets a fresh symbol."""
_MOST_FORMULAS = 16


@frozen
class If(Traced):
    """The results of ``then`` if the scalar ``condition`` is true, else those of ``otherwise``.

    After the condition come the arguments of ``then``, and after those the ones of ``otherwise``.
    """

    then: Graph
    otherwise: Graph

    @property
    def subgraphs(self) -> tuple[Graph, ...]:
        return self.then, self.otherwise

    def arguments(self, captures: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
        """Each subgraph's share of the operands after the condition."""
        count = len(self.then.inputs)
        return captures[:count], captures[count:]

    def rebuild(self, b: Emitter, inline: Inliner, *operands: Value) -> Sequence[Value]:
        first, second = self.arguments(operands[1:])
        then = traceable(inline, self.then, first)
        return branch(b, operands[0], then, traceable(inline, self.otherwise, second))

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        """Those of the costlier branch."""
        return dims.maximum(*map(flops_of, self.subgraphs))

    def batch(
        self, b: Emitter, inline: BatchInliner, count: Size, condition: Batched, *captures: Batched
    ) -> tuple[Batched, ...] | None:
        """A condition for each sample is left to a loop, so that no untaken branch can fault."""
        if not condition.shared:
            return None
        carrier = Carrier(count)

        def arm(graph: Graph, arguments: Sequence[Batched]) -> Traceable:
            return lambda inner: carrier.pack(inner, inline(inner, graph, arguments))

        arms = list(map(arm, self.subgraphs, self.arguments(captures)))
        return tuple(carrier.unpack(carrier.settle(lambda: branch(b, condition.value, *arms))))


def branch(b: Emitter, condition: Value, then: Traceable, otherwise: Traceable) -> list[Value]:
    """The results of ``then(builder)`` or of ``otherwise(builder)``.

    If the condition is known now, only the branch that it takes is traced, and into ``b`` itself.
    """
    condition = as_condition(b, condition)
    stated = stated_sizes(b, condition)
    holds = dims.condition_of(stated[0]) if stated else _DECIDED_BY_DATA
    if (answer := b.decide(holds)) is not None:
        return trace(then if answer else otherwise, b)

    given = (holds, dims.negation(holds)) if stated else (None, None)
    arms = _trace_arms(b, (then, otherwise), given)
    closures = [inner.close(results) for inner, results in arms]
    # A branch that can only fail has no say in the types.
    viable = [
        arm for arm, c in zip(arms, closures, strict=True) if not always_fails(c.graph)
    ] or arms
    (yes, ones), (no, others) = viable[0], viable[-1]

    def unify(one: Size, other: Size) -> Size:
        if b.knows(other) and yes.decide(dims.equal(one, other)):
            return other
        if b.knows(one) and no.decide(dims.equal(one, other)):
            return one
        return dims.where(holds, one, other)

    def as_formulas(one: Value, other: Value) -> Value | None:
        """Shapes that the branches compute stay formulas outside them."""
        if one.type != other.type or not _could_be_sizes(one):
            return None
        first, second = stated_sizes(yes, one), stated_sizes(no, other)
        if first is None or second is None:
            return None
        sizes = list(map(unify, first, second))
        shape = one.tensor.static_shape or ()
        return b.from_sizes(sizes, shape, one.dtype) if all(map(b.knows, sizes)) else None

    pairs = list(zip(ones, others, strict=True))
    types = tuple(join(x.type, y.type, f"result {i}", unify) for i, (x, y) in enumerate(pairs))
    first, second = closures
    op = If(first.graph, second.graph, types=types)
    results = b.apply(op, condition, *first.captures, *second.captures)
    return [as_formulas(*pair) or result for pair, result in zip(pairs, results, strict=True)]


def _trace_arms(
    b: Emitter, functions: Sequence[Traceable], given: Sequence[Condition | None]
) -> list[tuple[Emitter, list[Value]]]:
    """Each branch's builder and results. If one is ill-typed, it fails the runs that take it."""
    site = b.next_site()

    def builder(side: int) -> Emitter:
        return b.nested(("then", "otherwise")[side], site, given[side])

    arms, faults = {}, {}
    for side, function in enumerate(functions):
        inner = builder(side)
        try:
            arms[side] = inner, trace(function, inner)
        except UnknownRankError:
            raise
        except TypingError as fault:
            faults[side] = fault
    if not arms:
        raise faults[0]
    for side, reason in faults.items():
        inner = builder(side)
        arms[side] = inner, fail(inner, reason.message, like=arms[1 - side][1])
    (_, ones), (_, others) = arms[0], arms[1]
    if len(ones) != len(others):
        raise TypingError(f"one branch has {len(ones)} results, and the other {len(others)}")
    return [arms[0], arms[1]]


def _could_be_sizes(value: Value) -> bool:
    count = value.type.static_size if isinstance(value.type, TensorType) else None
    return count is not None and count <= _MOST_FORMULAS and value.dtype in (INT64, INT32, BOOL)
