"""What stands in a new graph for the values and sizes of an old one, and whether it may."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Sequence, Set
from typing import Any

from ir.building.builder import Builder
from ir.core import dims
from ir.core.dims import Atom, Size
from ir.core.errors import TransformError
from ir.core.graph import Graph, Node, Origin, Value
from ir.core.types import VARYING, Shape, TensorType, Type, map_sizes


class Counterparts:
    def __init__(
        self, graph: Graph, arguments: Sequence[Value], outer: Counterparts | None, copies: bool
    ) -> None:
        """With ``copies``, rules are shown copies of the nodes, which can take new inputs."""
        self._values: dict[Value, Value] = {}
        self._sizes: ChainMap[Atom, Size] = outer._sizes.new_child() if outer else ChainMap()
        self._shapes: set[Shape] = set()  # those whose symbols are known
        self._known: set[Atom] = outer._known if outer else set()
        self._copies = {node: _copy(node) for node in graph.nodes} if copies else {}
        self.add(graph.inputs.values(), arguments)

    def __getitem__(self, old: Value) -> Value:
        return self._values[old]

    def add(self, olds: Iterable[Value], news: Iterable[Value]) -> None:
        for old, new in zip(olds, news, strict=True):
            self._values[old] = new
            self._inherit(old, new)
            if not (shape := old.type.shape) or shape in self._shapes or not new.type.shape:
                continue
            self._shapes.add(shape)
            for was, now in zip(shape, new.type.shape, strict=False):
                if (atom := dims.as_atom(was)) and not atom.args and atom not in self._sizes:
                    self._sizes[atom] = now
                    self._known |= dims.variables_of(now)

    def shown(self, node: Node) -> Node:
        """The node as it would stand in the new graph."""
        copy = self._copies[node]
        copy.inputs = tuple([self[value] for value in node.inputs])
        for old, new in zip(node.outputs, copy.outputs, strict=True):
            new.type = self._restated(old.type)
            self._inherit(old, new)
        return copy

    def check(self, b: Builder, node: Node, results: Sequence[Value], source: str) -> None:
        expected = [self._restated(value.type) for value in node.outputs]
        require_types(b, expected, results, self._known, node.place, source)

    def _inherit(self, old: Value, new: Value) -> None:
        """Until its graph is finished, a value has the users of those that it stands for."""
        new.name = old.name if new.name is None else new.name
        new.users += [self._copies.get(u, u) for u in old.users] if self._copies else old.users
        new.is_output |= old.is_output

    def _restated(self, type: Type) -> Type:
        def restated(size: Size) -> Size:
            known = all(variable in self._sizes for variable in dims.variables_of(size))
            return dims.substitute(size, self._sizes) if known else VARYING

        return map_sizes(type, restated)


def _copy(node: Node) -> Node:
    copy = Node(node.op, node.inputs, [value.type for value in node.outputs], node.origin)
    for old, new in zip(node.outputs, copy.outputs, strict=True):
        new.name = old.name
    return copy


def as_values(b: Builder, results: object, place: Origin | str, source: str) -> list[Value]:
    values: list[Any] = list(results) if isinstance(results, (list, tuple)) else [results]
    for value in values:
        if not isinstance(value, Value):
            found = type(value).__name__
            raise TransformError(f"{place}: {source} gives a {found}, not an ir.Value")
        b.require_defined(value)
    return values


def require_types(
    b: Builder,
    expected: Sequence[Type],
    results: Sequence[Value],
    known: Set[Atom],
    place: str,
    source: str,
) -> None:
    """A size with variables that are not ``known`` is one that data decides, and fits any."""

    def differ(one: Size, other: Size) -> bool:
        if one == other or not known >= dims.variables_of(one) | dims.variables_of(other):
            return False
        return b.can_fail(dims.equal(one, other))

    def fits(one: Type, other: Type) -> bool:
        if type(one) is not type(other) or one.dtype != other.dtype:
            return False
        if not isinstance(one, TensorType) or one.shape is None or other.shape is None:
            return True
        return len(one.shape) == len(other.shape) and not any(map(differ, one.shape, other.shape))

    found = [value.type for value in results]
    if len(found) != len(expected) or not all(map(fits, expected, found)):
        made, given = (", ".join(map(str, types)) for types in (expected, found))
        raise TransformError(f"{place} makes {made}, but {source} gives {given}")
