"""Loop."""

from __future__ import annotations

from collections.abc import Sequence

from ir import Builder, OptionalType, Value
from ir.ops.containers.optionals import OptionalGet, OptionalOf
from ir.ops.control import NO_LIMIT, while_loop
from opsets import Node, translates
from opsets.engine.node import Body
from opsets.engine.ordering import names_needed
from opsets.errors import InvalidModelError


@translates("Loop", 1, 11, 13, 16, 19, 21, 23, 24, 25)
def loop(b: Builder, node: Node) -> list[Value]:
    """Given only a trip count, the body's condition stops nothing, but is still passed on."""
    body, initial = node.graph("body"), node.inputs
    limit, condition = node.optional("M"), node.optional("cond")
    if len(body.proto.output) <= len(initial):
        raise InvalidModelError(f"the body must return a condition and {len(initial)} states")
    only_counts = limit is not None and condition is None
    passed_on = [b.constant(True)] if only_counts and _uses_condition(body) else []
    filled: set[int] = set()  # the optional states for which the body returns an element

    def step(inner: Builder, *arguments: Value) -> list[Value]:
        *state, trip = arguments
        going = state.pop(0) if passed_on else inner.constant(True)
        again, *results = body(inner, [*_as_declared(inner, body, [trip, going]), *state])
        for index, (old, new) in enumerate(zip(state, results, strict=False)):
            if isinstance(old.type, OptionalType) and not isinstance(new.type, OptionalType):
                results[index] = inner.emit(OptionalOf(), new)
                filled.add(index)
        passed = [inner.reshape(again, [])] if passed_on else []
        return [*passed, *results, inner.constant(True) if only_counts else again]

    first = condition or b.constant(True)
    results = while_loop(b, step, [*passed_on, *initial], first, limit or NO_LIMIT)
    return [
        b.emit(OptionalGet(), result) if index in filled else result
        for index, result in enumerate(results[len(passed_on) :])
    ]


def _uses_condition(body: Body) -> bool:
    """Whether the incoming condition bears on anything but the outgoing one."""
    needed = names_needed(body.proto, [output.name for output in body.proto.output[1:]])
    return any(item.name in needed for item in body.proto.input[1:2])


def _as_declared(b: Builder, body: Body, scalars: Sequence[Value]) -> list[Value]:
    """Some exporters declare the trip number and the condition as vectors of one element."""
    ranks = [len(item.type.tensor_type.shape.dim) for item in body.proto.input]
    return [b.reshape(x, [1]) if ranks[i : i + 1] == [1] else x for i, x in enumerate(scalars)]
