"""Loop."""

from __future__ import annotations

from functools import partial

from onnx import ValueInfoProto

from ir import Builder, OptionalType, Value
from ir.ops.containers.optionals import OptionalGet, OptionalOf
from ir.ops.control import NO_LIMIT, while_loop
from opsets import Node, translates
from opsets.engine.node import Body
from opsets.engine.ordering import names_needed, parameters
from opsets.errors import InvalidModelError


@translates("Loop", 1, 11, 13, 16, 19, 21, 23, 24, 25)
def loop(b: Builder, node: Node) -> list[Value]:
    """Given only a trip count, the body's condition stops nothing, but is still passed on."""
    body, initial = node.graph("body"), node.inputs
    limit, condition = node.optional("M"), node.optional("cond")
    if len(body.proto.output) <= len(initial):
        raise InvalidModelError(f"the body must return a condition and {len(initial)} states")
    declared = parameters(body.proto, 2 + len(initial))
    only_counts = limit is not None and condition is None
    passed_on = [b.constant(True)] if only_counts and _is_used(declared[1], body) else []
    filled: set[int] = set()  # the optional states for which the body returns an element

    def step(inner: Builder, *arguments: Value) -> list[Value]:
        *state, trip = arguments
        going = state.pop(0) if passed_on else inner.constant(True)
        again, *results = body(
            inner, [*map(partial(_as_declared, inner), (trip, going), declared), *state]
        )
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


def _is_used(condition: ValueInfoProto, body: Body) -> bool:
    """Whether the incoming condition bears on anything but the outgoing one."""
    results = [output.name for output in body.proto.output[1:]]
    return condition.name in names_needed(body.proto, results)


def _as_declared(b: Builder, scalar: Value, declared: ValueInfoProto) -> Value:
    """Some exporters declare the trip number and the condition as vectors of one element."""
    return b.reshape(scalar, [1]) if len(declared.type.tensor_type.shape.dim) == 1 else scalar
