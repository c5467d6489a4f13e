"""Branches and loops. A subgraph with checks gives one more result, which depends on them."""

from __future__ import annotations

from functools import partial, reduce

from frontend.export.inspecting import made_by
from frontend.export.operators import source
from frontend.export.spellings.common import joined, length, reshaped, taken
from frontend.export.spellings.sizes import guard
from frontend.export.table import spells
from frontend.export.writer import Writer
from ir import Graph, TensorType, Type, Value
from ir.core.dtypes import BOOL, INT64
from ir.ops import Check, If, Input, Iota, Scan, While
from ir.ops.control import NO_LIMIT

_TRUTH = TensorType(BOOL, ())


def all_guards(w: Writer) -> Value:
    return reduce(partial(w, "And"), w.guards or [w.constant(True)])


@spells(If)
def branch(w: Writer, op: If, condition: Value, *captures: Value) -> tuple[Value, ...]:
    ways = list(zip(op.subgraphs, op.arguments(captures), strict=True))

    def written(way: int) -> Graph:
        """A branch that is sure to fail may hold clashing shapes: it borrows the other's nodes."""
        inner, failure = Writer(w.opset, w), _sure_failure(ways[way][0])
        if failure:
            guard(inner, inner.constant(1, INT64), failure.message)
        graph, arguments = ways[1 - way if failure else way]
        results = inner.write(graph, list(map(w.wire, arguments)))
        return inner.subgraph(graph.name, [], results + [all_guards(inner)] * op.guards)

    then, otherwise = written(0), written(1)
    types = [value.type for value in w.results]
    attributes = {"then_branch": then, "else_branch": otherwise}
    results = w.step("If", [condition], types + [_TRUTH] * op.guards, attributes)
    w.guards += results[len(types) :]
    return results[: len(types)]


def _sure_failure(graph: Graph) -> Check | None:
    failing = (n.op for n in graph.nodes if isinstance(n.op, Check) and _is_false(*n.inputs))
    return next(failing, None)


def _is_false(holds: Value) -> bool:
    return holds.constant is not None and not holds.constant.all()


@spells(Scan, While)
def loop(w: Writer, op: Scan | While, *operands: Value) -> tuple[Value, ...]:
    """Both are a Loop, since a Scan cannot carry a sequence or a state that changes its shape."""
    initial, drivers, shapes, captures = op.parts(operands)
    inner, body, states = Writer(w.opset, w), op.body, op.states
    trip, going = (
        source(Input(), TensorType(INT64, ()), name="trip"),
        source(Input(), _TRUTH, name="going"),
    )
    state = [source(Input(), value.type) for value in list(body.inputs.values())[:states]]
    passed = [source(Input(), _TRUTH, name="passed")] if op.guards else []
    inner.guards += passed

    controls: list[Value | None]
    if isinstance(op, Scan):
        items = [
            trip if made_by(x, Iota) else taken(inner, w.wire(x), trip, 0, x.rank) for x in drivers
        ]
        results = [*inner.write(body, [*state, *items, *map(w.wire, captures)]), going]
        controls = [_trip_count(w, drivers[0]), None]
    else:
        results = inner.write(body, [*state, trip, *map(w.wire, captures)])
        condition, limit = drivers
        controls = [None if limit.constant == NO_LIMIT else limit, condition]

    carried = [all_guards(inner)] * op.guards + results[:states]
    written = inner.subgraph(
        body.name, [trip, going, *passed, *state], [results[-1], *carried, *results[states:-1]]
    )
    types: list[Type] = [*[_TRUTH] * op.guards, *(value.type for value in w.results)]
    inputs = [*controls, *[w.constant(True)] * op.guards, *initial]
    outputs = w.step("Loop", inputs, types, {"body": written})
    w.guards += outputs[: op.guards]
    final, stacks = outputs[op.guards :][:states], outputs[op.guards + states :]
    return *final, *map(partial(_shaped_without_trips, w), stacks, shapes)


def _trip_count(w: Writer, scanned: Value) -> Value:
    if isinstance(count := scanned.shape[0], int):
        return w.constant(count, INT64)
    counted = made_by(scanned, Iota)
    return (
        counted[0]
        if counted and counted[0].rank == 0
        else w("Squeeze", length(w, scanned, 0), axes=[0])
    )


def _shaped_without_trips(w: Writer, stack: Value, item_shape: Value) -> Value:
    """A runtime that has made no trip knows only those sizes of an item that are numbers."""
    shape = stack.type.shape
    if shape is None or item_shape.constant is not None or w.sizes.at_least(shape[0], 1):
        return stack
    stack.type = TensorType(stack.dtype, None)
    found = w("Shape", stack, to=INT64)
    no_trips = w("Equal", w("Gather", found, [0]), 0, to=BOOL)
    return reshaped(w, stack, w("Where", no_trips, joined(w, [0, item_shape]), found))
