"""A graph as JSON. Its values are numbered in the order in which its nodes make them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from attrs import frozen

from ir import ops
from ir.core.dims import Condition
from ir.core.dtypes import INT64, INTEGERS, Array, DType
from ir.core.graph import Constraint, Graph, Node, Origin, Value
from ir.core.op import BUILT_IN, Constant, Op, derived_from
from ir.core.types import Type
from ir.formats.stored.codec import Json
from ir.formats.stored.compounds import UNTYPED, Record, Verbatim, at
from ir.formats.stored.errors import MisfitError
from ir.formats.stored.tensors import Reference, TensorReader, TensorWriter

T = TypeVar("T")

OPS: dict[str, type[Op]] = {
    op.name: op
    for op in (getattr(ops, name) for name in ops.__all__)
    if isinstance(op, type) and issubclass(op, Op)
}


@frozen
class _Result:
    type: Type
    name: str | None = None


@frozen
class _Node:
    op: str
    attributes: Verbatim
    inputs: tuple[int, ...]
    outputs: tuple[_Result, ...]
    origin: int | None = None


@frozen
class _Port:
    name: str
    value: int


@frozen
class _Constraint:
    condition: Condition
    reason: str
    origin: int | None = None


@frozen
class _Graph:
    name: str
    inputs: tuple[_Port, ...]
    outputs: tuple[_Port, ...]
    constraints: tuple[_Constraint, ...]
    metadata: Verbatim
    nodes: tuple[_Node, ...]
    index_dtype: DType = INT64


GRAPH, REFERENCE = Record(_Graph, name="graph"), Record(Reference, name="tensor")
attributes_of: Callable[[type], Record] = cache(Record)


class GraphWriter:
    """Gathers, beside the JSON, the tensors, the origins and the classes of users' ops."""

    def __init__(self) -> None:
        self.tensors = TensorWriter()
        self.origins: list[Origin] = []
        self.custom_ops: dict[str, str] = {}
        self._origin_numbers: dict[int, int] = {}
        self._label = ""

    def graph(self, graph: Graph) -> Json:
        numbers: dict[Value, int] = {}
        nodes = []
        for node in graph.nodes:
            nodes.append(self._node(node, [_number(numbers, value) for value in node.inputs]))
            numbers.update((value, len(numbers)) for value in node.outputs)
        inputs, outputs = (
            tuple(_Port(name, _number(numbers, value)) for name, value in ports.items())
            for ports in (graph.inputs, graph.outputs)
        )
        constraints = tuple(
            _Constraint(c.condition, c.reason, self._origin(c.origin)) for c in graph.constraints
        )
        if set(map(type, graph.metadata)) - {str}:
            raise MisfitError("the keys of a graph's metadata must be strings")
        metadata = {
            k: at(f"metadata.{k}", UNTYPED.write, x, self) for k, x in graph.metadata.items()
        }
        stored = _Graph(
            graph.name,
            inputs,
            outputs,
            constraints,
            Verbatim(metadata),
            tuple(nodes),
            graph.index_dtype,
        )
        return GRAPH.write(stored, self)

    def tensor(self, array: Array) -> Json:
        return REFERENCE.write(self.tensors.add(array, self._label), self)

    def _node(self, node: Node, operands: Sequence[int]) -> _Node:
        op = type(node.op)
        if OPS.get(op.name) is not op:
            if op.is_built_in():
                raise MisfitError(f"{node.place}: the op {op.name!r} is internal")
            if self.custom_ops.setdefault(op.name, _path_of(op)) != _path_of(op):
                raise MisfitError(f"two of its ops' classes share the name {op.name!r}")
        self._label = next((value.name for value in node.outputs if value.name), op.name)
        attributes = at(op.name, attributes_of(op).write, node.op, self)
        results = tuple([_Result(value.type, value.name) for value in node.outputs])
        return _Node(op.name, attributes, tuple(operands), results, self._origin(node.origin))

    def _origin(self, origin: Origin | None) -> int | None:
        if origin is None:
            return None
        # By identity, since to hash the origin of a node with many results takes long.
        if id(origin) not in self._origin_numbers:
            self._origin_numbers[id(origin)] = len(self.origins)
            self.origins.append(origin)
        return self._origin_numbers[id(origin)]


class GraphReader:
    def __init__(
        self, tensors: TensorReader, origins: Sequence[Origin], custom_ops: dict[str, Any]
    ) -> None:
        self._tensors, self._origins, self._custom_ops = tensors, origins, custom_ops
        self._classes = dict(OPS)
        self._constants: dict[str, Op] = {}

    def graph(self, json: Json) -> Graph:
        stored: _Graph = GRAPH.read(json, self)
        nodes, values = [], list[Value]()
        for index, row in enumerate(stored.nodes):
            nodes.append(at(f"nodes[{index}]", self._node, row, values))
            values.extend(nodes[-1].outputs)
        inputs = at("inputs", _by_name, stored.inputs, values)
        outputs = at("outputs", _by_name, stored.outputs, values)
        constraints = [
            Constraint(c.condition, c.reason, self._origin(c.origin)) for c in stored.constraints
        ]
        metadata = {k: at("metadata", UNTYPED.read, x, self) for k, x in stored.metadata.items()}
        if stored.index_dtype not in INTEGERS:
            raise MisfitError("its index_dtype is not an integer dtype")
        graph = Graph(nodes, inputs, outputs, constraints, stored.name, metadata)
        graph.index_dtype = stored.index_dtype
        return graph

    def tensor(self, json: Json) -> Array:
        return self._tensors.get(REFERENCE.read(json, self))

    def _node(self, row: _Node, values: Sequence[Value]) -> Node:
        if row.op not in self._classes:
            self._classes[row.op] = _custom_op(row.op, self._custom_ops.get(row.op))
        op = at("attributes", attributes_of(self._classes[row.op]).read, row.attributes, self)
        if isinstance(op, Constant):  # passes know a shared weight by its op
            op = self._constants.setdefault(row.attributes["array"]["tensor"], op)
        operands = [_item(values, number, "earlier value") for number in row.inputs]
        node = Node(op, operands, [result.type for result in row.outputs], self._origin(row.origin))
        for value, result in zip(node.outputs, row.outputs, strict=True):
            value.name = result.name
        return node

    def _origin(self, number: int | None) -> Origin | None:
        return None if number is None else _item(self._origins, number, "origin")


def _number(numbers: dict[Value, int], value: Value) -> int:
    if value not in numbers:
        raise MisfitError(f"{value!r} is used before any node makes it")
    return numbers[value]


def _item(items: Sequence[T], number: int, what: str) -> T:
    if not 0 <= number < len(items):
        raise MisfitError(f"there is no {what} with the number {number}")
    return items[number]


def _by_name(ports: Sequence[_Port], values: Sequence[Value]) -> dict[str, Value]:
    named = {}
    for port in ports:
        if port.name in named:
            raise MisfitError(f"{port.name!r} is listed twice")
        named[port.name] = _item(values, port.value, "value")
    return named


def _path_of(op: type[Op]) -> str:
    return f"{op.__module__}.{op.__qualname__}"


def _custom_op(name: str, path: object) -> type[Op]:
    """A class that this process has defined. ``path`` only chooses among namesakes."""
    # Of two classes with one path, the later is the one in use: attrs makes a class twice.
    found = {_path_of(op): op for op in derived_from(Op) if op.name == name}
    if name in BUILT_IN or not isinstance(path, str):
        raise MisfitError(f"there is no op {name!r}; a newer release may have written it")
    found = {where: op for where, op in found.items() if not op.is_built_in()}
    if path in found or len(found) == 1:
        return found.get(path) or next(iter(found.values()))
    if found:
        raise MisfitError(f"the op {name!r} could be any of {', '.join(found)}")
    raise MisfitError(f"the op {name!r} is not built in; import its class, {path!r}, first")
