"""Emitting a graph for a whole batch: by rules, by decompositions or, last of all, by a loop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import networkx

from ir.building.builder import Builder
from ir.core import dims
from ir.core.control_flow import ControlFlow
from ir.core.dims import Atom, Size
from ir.core.emitter import Emitter
from ir.core.errors import Hint, TransformError, TypingError
from ir.core.graph import Graph, Node, Value
from ir.core.op import Composite, Input, as_tuple
from ir.core.types import VARYING, TensorType, Type
from ir.ops.batching import Batched, RaggedError, all_shared
from ir.ops.control import scan
from ir.ops.sizes import Sizes
from ir.passes.batching.choosing import GIVE_SHAPES
from ir.passes.lowering import expand
from ir.passes.rewriter import Rewriter, restate_constraints


class Walk:
    """One emission of one graph. ``wanted`` maps the values to return to their names in errors."""

    def __init__(self, b: Builder, graph: Graph, count: Size, wanted: Mapping[Value, str]) -> None:
        self._b, self._graph, self._count, self._wanted = b, graph, count, wanted
        self._new: dict[Value, Batched] = {}
        self._common: set[Atom] = set()
        """The old graph's symbols that are the same in every sample."""
        self._sizes: dict[Atom, Size] = {}
        self._live = {value.producer for value in wanted}
        for node in reversed(graph.nodes):
            if node in self._live or node.op.guards:
                self._live.update([node], (value.producer for value in node.inputs))

    def run(self, arguments: Sequence[Batched]) -> list[Batched]:
        b, outer_origin = self._b, self._b.origin
        self._record(list(self._graph.inputs.values()), arguments)
        nodes = [n for n in self._graph.nodes if n in self._live and not isinstance(n.op, Input)]
        try:
            restate_constraints(b, self._graph, [argument.type for argument in arguments])
            while nodes := [node for node in nodes if not self._emit(node)]:
                region = self._region(nodes)
                self._loop([node for node in nodes if node in region])
                nodes = [node for node in nodes if node not in region]
        except TypingError as error:
            place = b.origin or f"graph {self._graph.name!r}"
            raise TransformError(f"{place}: {error.message}", error.hint) from error
        finally:
            b.origin = outer_origin
        return [self._new[value] for value in self._wanted]

    def _emit(self, node: Node) -> bool:
        """Emit a node, unless it must wait for a loop that spans other nodes too."""
        if any(value not in self._new for value in node.inputs):
            return False
        b, op, operands = self._b, node.op, [self._new[value] for value in node.inputs]
        b.origin = node.origin
        if op.pure and all_shared(*operands):
            values = Rewriter().emit(b, op, [x.value for x in operands])
            self._record(node.outputs, [Batched(value, self._count) for value in values])
        elif (results := self._without_loop(node, operands)) is not None:
            self._record(node.outputs, results)
        elif any(map(self._stays_in_loop, node.outputs)):
            return False
        else:
            self._loop([node])
        return True

    def _without_loop(self, node: Node, operands: list[Batched]) -> Sequence[Batched] | None:
        b, op = self._b, node.op
        if not all(is_ranked(value.type) for value in node.outputs):
            return None
        try:
            if isinstance(op, ControlFlow):
                results = op.batch(b, self._inline, self._count, *operands)
            elif all(is_ranked(x.type) for x in operands):
                results = op.batch(b, *operands)
            else:
                return None
            if results is None and isinstance(op, Composite):
                return self._decomposed(op, operands)
        except RaggedError:
            return None
        return None if results is None else as_tuple(results)

    def _inline(self, b: Emitter, graph: Graph, arguments: Sequence[Batched]) -> list[Batched]:
        assert isinstance(b, Builder)
        wanted = {value: name for name, value in graph.outputs.items()}
        results = dict(zip(wanted, Walk(b, graph, self._count, wanted).run(arguments), strict=True))
        return [results[value] for value in graph.outputs.values()]

    def _decomposed(self, op: Composite, operands: Sequence[Batched]) -> list[Batched] | None:
        one = self._b.nested("sample")
        values = [x.value if x.shared else one.input("sample", x.type) for x in operands]
        types = as_tuple(op.infer(one, *values))
        if type(op).decompose is Composite.decompose or any(VARYING in t.shape for t in types):
            return None
        closure = one.close(expand(one, op, values))
        arguments = [x for x in operands if not x.shared]
        arguments += [Batched(value, self._count) for value in closure.captures]
        return self._inline(self._b, closure.graph, arguments)

    def _record(self, values: Sequence[Value], results: Sequence[Batched]) -> None:
        for old, result in zip(values, results, strict=True):
            new = self._new[old] = result.tidied(self._b)
            new.value.name = new.value.name or old.name
            for was, now in zip(old.type.shape or (), new.type.shape or (), strict=False):
                self._common |= dims.variables_of(was)
                if atom := dims.as_atom(was):
                    self._sizes.setdefault(atom, now)

    def _stacks(self, value: Value) -> bool:
        return is_ranked(value.type) and all(
            dims.variables_of(size) <= self._common for size in value.shape
        )

    def _stays_in_loop(self, value: Value) -> bool:
        """Sizes could be stacked, but their users would no longer see them as formulas."""
        return not self._stacks(value) or isinstance(value.producer.op, Sizes)

    def _region(self, waiting: Sequence[Node]) -> set[Node]:
        """The first waiting node, and what must be in the same loop over the samples."""
        graph, among = self._graph, set(waiting)

        def bound(node: Node) -> list[Node]:
            users = (u for v in node.outputs if self._stays_in_loop(v) for u in graph.users(v))
            return [other for other in (*users, *graph.nx.predecessors(node)) if other in among]

        bonds: networkx.DiGraph[Node] = networkx.DiGraph()
        bonds.add_node(waiting[0])
        bonds.add_edges_from((node, other) for node in waiting for other in bound(node))
        return {waiting[0], *networkx.descendants(bonds, waiting[0])}

    def _loop(self, nodes: Sequence[Node]) -> None:
        """Run nodes on one sample at a time."""
        b, outside = self._b, self._live.difference(nodes)
        made = [value for node in nodes for value in node.outputs]
        kept = [v for v in made if v in self._wanted or outside.intersection(self._graph.users(v))]
        for value in kept:
            if not self._stacks(value):
                raise cannot_join(self._wanted[value], value, self._cause(made, value))
        given = {v: self._new[v] for node in nodes for v in node.inputs if v in self._new}
        scanned = [value for value, x in given.items() if not x.shared]

        def body(inner: Builder, *samples: Value) -> list[Value]:
            new = {value: x.value for value, x in given.items()}
            new.update(zip(scanned, samples, strict=False))
            for node in nodes:
                inner.origin = node.origin
                results = Rewriter().emit(inner, node.op, [new[value] for value in node.inputs])
                for old, value in zip(node.outputs, results, strict=True):
                    new[old] = value
                    if value.name is None and old not in kept:
                        value.name = old.name
            return [self._as_typed(inner, new[value], value) for value in kept]

        b.origin = nodes[0].origin
        stacks = [given[value].stacked(b) for value in scanned] or [b.iota(self._count)]
        self._record(kept, [Batched(x, self._count, 0) for x in scan(b, body, [], stacks)])

    def _as_typed(self, b: Builder, new: Value, old: Value) -> Value:
        """What the old graph knew of a shape, a loop's body may be unable to work out again."""
        if any(dims.variables_of(size) - self._sizes.keys() for size in old.shape):
            return new
        return b.reshape(new, map(partial(dims.substitute, values=self._sizes), old.shape))

    def _cause(self, made: Sequence[Value], value: Value) -> Node:
        """The node that first gave a size of this value that differs between samples."""

        def own_symbols(x: Value) -> set[Atom]:
            return set(dims.variables_in(x.type.shape or ())) - self._common

        return next((x for x in made if own_symbols(x) & own_symbols(value)), value).producer


def is_ranked(type: Type) -> bool:
    return type.shape is not None


def cannot_join(name: str, value: Value, cause: Node | None = None) -> RaggedError:
    """The error for an output whose samples do not fit in one tensor."""
    what, place = f"output {name!r} is {value.type}", (cause or value.producer).place
    one_by_one = "or run the model on one sample at a time."
    if not isinstance(value.type, TensorType):
        message = f"{what}, from {place}, and its samples cannot be joined"
        return RaggedError(message, Hint(f"Make the output a tensor, {one_by_one}"))
    if value.type.shape is None:
        return RaggedError(f"{what}: {place} leaves its rank unknown", GIVE_SHAPES)
    message = f"{what}, and {place} can give it a different size for each sample"
    return RaggedError(
        message, Hint(f"Pad it to a fixed size, cut the model before it, {one_by_one}")
    )
