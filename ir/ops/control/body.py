"""Tracing a loop's body, with types for its state that are true on every trip."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve, frozen

from ir.core import dims
from ir.core.dims import Size
from ir.core.emitter import Emitter
from ir.core.emitter.essentials import Closure
from ir.core.errors import TypingError
from ir.core.graph import Graph, Value
from ir.core.types import VARYING, RankCase, SequenceType, TensorType, Type, map_sizes
from ir.ops.containers.sequences import SequenceErase, SequenceInsert
from ir.ops.control.branching import If
from ir.ops.control.subgraphs import Traceable, trace
from ir.ops.joining import cases_of, join

_MOST_RANKS = 8  # a state that has had more is taken to gain axes without end


@frozen
class Body:
    """A traced body that is not yet closed."""

    builder: Emitter
    state_types: Sequence[Type]
    before: Sequence[Value]
    slices: Sequence[Value]
    after: Sequence[Value]
    rest: Sequence[Value]
    """The results that follow the state."""

    def close(self, results: Sequence[Value]) -> Closure:
        """The subgraph. It takes the state first, whenever that was declared."""
        closure = self.builder.close(results)
        graph, state = closure.graph, set(self.before)
        inputs = dict(sorted(graph.inputs.items(), key=lambda entry: entry[1] not in state))
        if list(inputs) == list(graph.inputs):
            return closure
        return evolve(closure, graph=Graph(graph.nodes, inputs, graph.outputs, name=graph.name))


def trace_body(
    b: Emitter, function: Traceable, initial: Sequence[Value], slices: Sequence[Type]
) -> Body:
    """Trace ``function(builder, *state, *slices)``, loosening the state's types until they hold.

    A loop in a body that is traced again starts from what it found the last time. Otherwise
    nested loops would take a number of traces that is exponential in their depth.
    """
    site = b.next_site()
    types = [value.type for value in initial]
    if len(site.state_types) == len(types):
        types = list(map(_as_loose_as, types, site.state_types))
        types = [known_to(b, type) for type in types]
    while True:
        inner = b.nested("body", site)
        before = [inner.input("state", type) for type in types]
        items = [inner.input("item", type) for type in slices]
        results = trace(function, inner, *before, *items)
        if len(results) < len(initial):
            raise TypingError(f"the body takes {len(initial)} states, but returns {len(results)}")
        after, rest = results[: len(initial)], results[len(initial) :]
        loosened = [_admitting(b, inner, *pair) for pair in zip(types, after, strict=True)]
        if loosened == types and list(map(_cases, loosened)) == list(map(_cases, types)):
            site.state_types = types
            return Body(inner, types, before, items, after, rest)
        types = loosened


def _admitting(b: Emitter, inner: Emitter, type: Type, result: Value) -> Type:
    """``type``, loosened so that it is true of what a trip returns as well."""

    def unify(one: Size, other: Size) -> Size:
        return one if inner.decide(dims.equal(one, other)) else VARYING

    joined = join(type, result.type, "a loop's state", unify)
    return known_to(b, joined if len(_cases(joined)) <= _MOST_RANKS else _of_any_rank(joined))


def known_to(b: Emitter, type: Type) -> Type:
    """The type without the sizes that only a subgraph of ``b`` knows."""
    return map_sizes(type, lambda size: size if b.knows(size) else VARYING)


def _cases(type: Type) -> tuple[RankCase, ...]:
    return cases_of(type) if isinstance(type, TensorType) else _cases(type.element)


def _of_any_rank(type: Type) -> Type:
    if isinstance(type, TensorType):
        return TensorType(type.dtype, None)
    return evolve(type, element=_of_any_rank(type.element))


def _as_loose_as(type: Type, earlier: Type) -> Type:
    """``type``, less whatever was found to vary in an earlier trace."""
    if type.__class__ is not earlier.__class__ or type.dtype != earlier.dtype:
        return type
    if isinstance(type, TensorType) or isinstance(earlier, TensorType):
        if type.shape is None or earlier.shape is None:
            return join(type, earlier, "a loop's state")
        if len(type.shape) != len(earlier.shape):
            return type
        pairs = zip(type.shape, earlier.shape, strict=True)
        return TensorType(type.dtype, [VARYING if was == VARYING else now for now, was in pairs])
    if isinstance(type, SequenceType) and isinstance(earlier, SequenceType):
        if type.length == 0:
            return evolve(earlier, length=0 if earlier.length == 0 else VARYING)
        if earlier.length == VARYING:
            type = evolve(type, length=VARYING)
    return evolve(type, element=_as_loose_as(type.element, earlier.element))


def final_types(b: Emitter, body: Body, initial: Sequence[Value], trips: Size) -> list[Type]:
    """The state's types after so many trips: what grows by a fixed amount has a formula."""

    def grown(start: Size, step: Size) -> Size:
        return start + trips * step if b.knows(step) else VARYING

    def final(type: Type, first: Value, before: Value, after: Value) -> Type:
        if isinstance(type, SequenceType) and isinstance(first.type, SequenceType):
            source, added = _made_from(after)
            length = grown(first.type.length, added if source is before else VARYING)
            return evolve(type, length=length) if type.length == VARYING else type
        if type.shape is None:
            return type
        sizes = zip(type.shape, first.shape, before.shape, after.shape, strict=True)
        shape = [grown(start, new - old) if s == VARYING else s for s, start, old, new in sizes]
        return TensorType(type.dtype, shape)

    return list(map(final, body.state_types, initial, body.before, body.after))


def _made_from(sequence: Value) -> tuple[Value, int]:
    """The earliest sequence than which this one is longer by a fixed count, and that count."""
    added = 0
    while True:
        node = sequence.producer
        if isinstance(node.op, SequenceInsert | SequenceErase):
            source, step = node.inputs[0], 1 if isinstance(node.op, SequenceInsert) else -1
        elif isinstance(node.op, If) and (shared := _in_both_branches(node.op, sequence)):
            source, step = shared
        else:
            return sequence, added
        sequence, added = source, added + step


def _in_both_branches(op: If, result: Value) -> tuple[Value, int] | None:
    node, found = result.producer, []
    for graph, arguments in zip(op.subgraphs, op.arguments(node.inputs[1:]), strict=True):
        source, added = _made_from(list(graph.outputs.values())[node.outputs.index(result)])
        outer = dict(zip(graph.inputs.values(), arguments, strict=True))
        found.append((outer[source], added) if source in outer else None)
    return found[0] if found[0] == found[1] else None
