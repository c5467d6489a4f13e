"""The two loops. Each carries a state from trip to trip, and stacks the items that trips yield."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from ir.core import dims
from ir.core.control_flow import Inliner
from ir.core.dims import Size
from ir.core.dtypes import INT32, INT64
from ir.core.emitter import Emitter
from ir.core.errors import TypingError
from ir.core.graph import Graph, Value
from ir.core.types import RankCase, TensorType, Type
from ir.ops.batching import Batched, RaggedError, all_shared
from ir.ops.control.body import Body, final_types, trace_body
from ir.ops.control.carrying import BatchInliner, Carrier
from ir.ops.control.counting import counted_trips
from ir.ops.control.ranks import switch
from ir.ops.control.subgraphs import (
    Traceable,
    Traced,
    as_condition,
    flops_of,
    stated_sizes,
    trace,
    traceable,
)
from ir.ops.joining import cases_of
from ir.ops.rules import T, common_dtype, require_rank

NO_LIMIT = 2**63 - 1

_TRIPS = dims.element("trips")
"""No graph knows this variable, so the stacks of one ``while`` share a fresh symbol for it."""


@frozen
class _Loop(Traced):
    body: Graph
    states: int

    @property
    def subgraphs(self) -> tuple[Graph, ...]:
        return (self.body,)

    def parts(self, operands: Sequence[T]) -> tuple[Sequence[T], ...]:
        """The operands in four groups: state, what drives the loop, item shapes and captures."""
        first = self.states + self._drivers
        second = first + len(self.types) - self.states
        state, drivers = operands[: self.states], operands[self.states : first]
        return state, drivers, operands[first:second], operands[second:]

    @property
    def _drivers(self) -> int:
        raise NotImplementedError


@frozen
class Scan(_Loop):
    """Run ``body`` once for each position on the first axis of the ``scanned`` tensors.

    The operands are the initial state, the scanned tensors, the shape that each item is taken to
    have if there are no trips, and the captures. The body maps (state, slices, captures) to (state,
    items). The results are the final state, and each item stacked on a new first axis. ``states``
    and ``scanned`` count those operands.
    """

    scanned: int

    @property
    def _drivers(self) -> int:
        return self.scanned

    def rebuild(self, b: Emitter, inline: Inliner, *operands: Value) -> Sequence[Value]:
        state, scanned, _, captures = self.parts(operands)
        return scan(b, traceable(inline, self.body, captures), state, scanned)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return operands[self.states].shape[0] * flops_of(self.body)

    def batch(
        self, b: Emitter, inline: BatchInliner, count: Size, *operands: Batched
    ) -> tuple[Batched, ...]:
        state, scanned, _, captures = self.parts(operands)
        scanned = [x if x.shared else x.apart(b, max(x.position, 1)) for x in scanned]
        carrier = Carrier(count)

        def body(inner: Emitter, *values: Value) -> list[Value]:
            pairs = zip(scanned, values[self.states :], strict=True)
            slices = [x.like(value, -1) for x, value in pairs]
            arguments = [*carrier.unpack(values[: self.states]), *slices, *captures]
            return carrier.pack(inner, inline(inner, self.body, arguments))

        stacks = [x.value for x in scanned]
        results = carrier.settle(lambda: scan(b, body, carrier.pack(b, state), stacks))
        return tuple(carrier.unpack(results, self.states))


@frozen
class While(_Loop):
    """Run ``body`` for as long as a condition is true, and at most ``limit`` times.

    The operands are the initial state, the scalars ``condition`` and ``limit``, the shape that each
    item is taken to have if there are no trips, and the captures. The body maps (state, trip
    number, captures) to (state, items, condition). The results are as ``scan``'s. ``states`` counts
    the operands of the state.
    """

    @property
    def _drivers(self) -> int:
        return 2

    def rebuild(self, b: Emitter, inline: Inliner, *operands: Value) -> Sequence[Value]:
        state, (condition, limit), _, captures = self.parts(operands)
        return while_loop(b, traceable(inline, self.body, captures), state, condition, limit)

    def batch(
        self, b: Emitter, inline: BatchInliner, count: Size, *operands: Batched
    ) -> tuple[Batched, ...] | None:
        state, (condition, limit), _, captures = self.parts(operands)
        if not all_shared(condition, limit):
            return None
        carrier = Carrier(count)

        def body(inner: Emitter, *values: Value) -> list[Value]:
            arguments = [*carrier.unpack(values[:-1]), Batched(values[-1], count), *captures]
            *results, again = inline(inner, self.body, arguments)
            if not again.shared:
                raise RaggedError("the samples may take different numbers of trips")
            return [*carrier.pack(inner, results), again.value]

        results = carrier.settle(
            lambda: while_loop(b, body, carrier.pack(b, state), condition.value, limit.value)
        )
        return tuple(carrier.unpack(results, self.states))


def scan(
    b: Emitter, body: Traceable, initial: Sequence[Value], scanned: Sequence[Value]
) -> list[Value]:
    """Loop over the first axis of ``scanned``; to count to ``n``, scan ``b.iota(n)``.

    ``body(builder, *state, *slices)`` returns ``(*state, *items)``.
    The results are ``(*final_state, *stacked_items)``.
    """
    if not scanned:
        raise TypingError("a scan needs a tensor to scan")
    for x in scanned:
        require_rank(x, "a scanned tensor", 1)
        lengths = scanned[0].shape[0], x.shape[0]
        b.require(dims.equal(*lengths), "scanned lengths {} and {} must agree".format(*lengths))
    slices = [TensorType(x.dtype, x.shape[1:]) for x in scanned]
    traced = trace_body(b, body, initial, slices)
    return emit_scan(b, traced, traced.rest, initial, scanned)


def while_loop(
    b: Emitter,
    body: Traceable,
    initial: Sequence[Value],
    condition: Value,
    limit: Value | Size = NO_LIMIT,
) -> list[Value]:
    """Loop while a condition holds, at most ``limit`` times; ``condition`` is for the first trip.

    ``body(builder, *state, trip_number)`` returns ``(*state, *items, next_condition)``.
    The results are ``(*final_state, *stacked_items)``. A loop that only counts becomes a scan.
    """

    def checked(inner: Emitter, *arguments: Value) -> list[Value]:
        results = trace(body, inner, *arguments)
        if len(results) <= len(initial):
            raise TypingError(f"the body must return a condition and {len(initial)} states")
        return [*results[:-1], as_condition(inner, results[-1])]

    condition, limit = as_condition(b, condition), b.reshape(b.scalar(limit), [])
    common_dtype(limit, among=[INT32, INT64])
    traced = trace_body(b, checked, initial, [TensorType(INT64, ())])
    *items, again = traced.rest
    if stated_sizes(traced.builder, again) == (1,) and stated_sizes(b, limit) != (NO_LIMIT,):
        trips = b.select(condition, b.max(limit, 0), 0)
        return emit_scan(b, traced, items, initial, [b.iota(trips)])
    if (count := counted_trips(b, traced, initial, condition, again)) is not None:
        if stated_sizes(b, limit) != (NO_LIMIT,):
            count = dims.minimum(count, dims.maximum(b.size(limit), 0))
        return emit_scan(b, traced, items, initial, [b.iota(count)])
    stacks, shapes = _stacks(b, items, _TRIPS)
    closure = traced.close([*traced.after, *traced.rest])
    op = While(closure.graph, len(initial), types=(*traced.state_types, *stacks))
    return list(b.apply(op, *initial, condition, limit, *shapes, *closure.captures))


def emit_scan(
    b: Emitter,
    body: Body,
    items: Sequence[Value],
    initial: Sequence[Value],
    scanned: Sequence[Value],
) -> list[Value]:
    trips = scanned[0].shape[0]
    stacks, shapes = _stacks(b, items, trips)
    closure = body.close([*body.after, *items])
    types = (*final_types(b, body, initial, trips), *stacks)
    op = Scan(closure.graph, len(initial), len(scanned), types=types)
    return list(b.apply(op, *initial, *scanned, *shapes, *closure.captures))


def _stacks(b: Emitter, items: Sequence[Value], trips: Size) -> tuple[list[Type], list[Value]]:
    """The type of each item's stack, and the item's shape should there be no trips."""

    def without_trips(size: Size) -> Size:
        # What the body demands of a size, such as that it is not negative, then goes unchecked.
        if not b.knows(size) or b.decide(dims.at_most(1, trips)):
            return size
        return b.simplify(dims.maximum(size, 0))

    def item_shape(inner: Emitter, case: RankCase) -> list[Value]:
        return [inner.vector([size if b.knows(size) else 0 for size in case.shape[1:]])]

    types: list[Type] = []
    shapes: list[Value] = []
    for item in items:
        cases = [
            RankCase(case.truth, (trips, *map(without_trips, case.shape)))
            for case in cases_of(item.tensor)
        ]
        if item.type.shape is None:
            types.append(TensorType(item.dtype, None, tuple(cases)))
        else:
            types.append(TensorType(item.dtype, cases[0].shape))
        if not all(b.knows(case.truth) for case in cases):
            del cases[1:]
        shapes += switch(b, cases or [RankCase(1, (trips,))], item_shape)
    return types, shapes
