"""The graph: values, the nodes that make them, and their order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar

from attrs import frozen

from ir.core.dims import Condition
from ir.core.dtypes import INT64, Array, DType
from ir.core.errors import TypingError, UnknownRankError
from ir.core.op import Constant, Op
from ir.core.types import Shape, TensorType, Type

if TYPE_CHECKING:
    import networkx


@frozen
class Origin:
    """The node of the source model that an IR node came from."""

    name: str
    operator: str
    version: int | None = None
    outputs: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """The node's name or, failing that, the name of what it makes."""
        return self.name or next(filter(None, self.outputs), self.operator)

    def __str__(self) -> str:
        operator = self.operator if self.version is None else f"{self.operator}-{self.version}"
        return f"{'node' if self.name else 'the node that makes'} {self.label!r} ({operator})"


FITS_INT32 = "a size that passes through int32 must fit in it"


@frozen
class Constraint:
    """Something that the model demands of its input sizes."""

    condition: Condition
    reason: str
    origin: Origin | None

    @property
    def is_routine(self) -> bool:
        """Whether it is checked but not shown, as too common to tell a reader anything."""
        return self.reason == FITS_INT32

    def __str__(self) -> str:
        return str(self.condition)


class Value:
    """One result of one node. ``name`` is the source model's name for it, if it has one.

    ``users`` lists the nodes that read it, once for each use. Inside a rule, it and ``is_output``
    tell how the graph that is being rewritten uses the value.
    """

    __slots__ = ("is_output", "name", "producer", "type", "users")

    def __init__(self, producer: Node, type: Type) -> None:
        self.producer = producer
        self.type = type
        self.name: str | None = None
        self.users: list[Node] = []
        self.is_output = False

    @property
    def tensor(self) -> TensorType:
        """The type, which must be a tensor's."""
        if not isinstance(self.type, TensorType):
            raise TypingError(f"{self._label} is {self.type}, where a tensor is needed")
        return self.type

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        """The shape, for code that cannot work without a rank. Others read ``type.shape``."""
        shape = self.tensor.shape
        if shape is None:
            raise UnknownRankError(f"the rank of {self._label} is needed, but is not known")
        return shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def constant(self) -> Array | None:
        """The read-only array, if the value is a constant."""
        op = self.producer.op
        return op.array if isinstance(op, Constant) else None

    @property
    def _label(self) -> str:
        return "an operand" if self.name is None else repr(self.name)

    def __repr__(self) -> str:
        return f"<{self.name or self.producer.op.name}: {self.type}>"


class Node:
    """One application of an op."""

    __slots__ = ("inputs", "op", "origin", "outputs")

    def __init__(
        self, op: Op, inputs: Iterable[Value], types: Iterable[Type], origin: Origin | None
    ) -> None:
        self.op = op
        self.inputs = tuple(inputs)
        self.outputs = tuple([Value(self, type) for type in types])
        self.origin = origin

    @property
    def place(self) -> str:
        """How a message refers to the node."""
        return str(self.origin) if self.origin else f"op {self.op.name!r}"

    def __repr__(self) -> str:
        return f"<{self.op.name} from {self.origin}>" if self.origin else f"<{self.op.name}>"


class Graph:
    """An immutable typed dataflow graph. A ``Builder`` makes one."""

    views: ClassVar[dict[str, Callable[[Graph], Any]]] = {}
    """How a graph shows itself, which ``ir.formats`` knows."""

    index_dtype: DType = INT64
    """What sizes and indices are. Where an op's definition says int64, it means this."""

    def __init__(
        self,
        nodes: Iterable[Node],
        inputs: Mapping[str, Value],
        outputs: Mapping[str, Value],
        constraints: Iterable[Constraint] = (),
        name: str = "main",
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self.nodes: Sequence[Node] = tuple(nodes)
        self.inputs: Mapping[str, Value] = MappingProxyType(dict(inputs))
        self.outputs: Mapping[str, Value] = MappingProxyType(dict(outputs))
        self.constraints: Sequence[Constraint] = tuple(constraints)
        self.name = name
        self.metadata: Mapping[str, Any] = MappingProxyType(dict(metadata or {}))
        self._users: dict[Value, list[Node]] = {}
        returned = set(self.outputs.values())
        for node in self.nodes:
            for value in node.inputs:
                self._users.get(value, []).append(node)
            for value in node.outputs:
                value.users = self._users[value] = []
                value.is_output = value in returned

    @cached_property
    def nx(self) -> networkx.MultiDiGraph[Node]:
        """A frozen view for networkx's algorithms, made on first use.

        It has a node for each of ``nodes``, and an edge for each use of a value, keyed by operand
        slot, with the value as its ``value`` attribute.
        """
        import networkx  # takes longer than converting most models

        view: networkx.MultiDiGraph[Node] = networkx.MultiDiGraph()
        view.add_nodes_from(self.nodes)
        for node in self.nodes:
            for slot, value in enumerate(node.inputs):
                view.add_edge(value.producer, node, slot, value=value)
        networkx.freeze(view)
        return view

    def users(self, value: Value) -> list[Node]:
        """The nodes that read ``value``, once for each use."""
        return list(self._users.get(value, value.users))

    def walk(self) -> Iterator[Node]:
        """Every node, those of subgraphs included."""
        for node in self.nodes:
            yield node
            for subgraph in node.op.subgraphs:
                yield from subgraph.walk()

    def __str__(self) -> str:
        return str(self.views["text"](self))

    def __repr__(self) -> str:
        return f"<Graph {self.name!r} of {len(self.nodes)} nodes>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return dict(self.views["notebook"](self))

    def __reduce__(self) -> tuple[Any, ...]:
        # Flat, since pickle would otherwise recurse from each value to its producer.
        values = (value for node in self.nodes for value in node.outputs)
        number = {value: index for index, value in enumerate(values)}
        rows = [
            (n.op, [number[v] for v in n.inputs], [(v.type, v.name) for v in n.outputs], n.origin)
            for n in self.nodes
        ]
        ports = [{k: number[v] for k, v in port.items()} for port in (self.inputs, self.outputs)]
        arguments = (rows, ports, self.constraints, self.name, dict(self.metadata))
        return _unpickle, arguments, {"index_dtype": self.index_dtype}


def _unpickle(rows: list[Any], ports: list[dict[str, int]], *rest: Any) -> Graph:
    nodes: list[Node] = []
    values: list[Value] = []
    for op, operands, results, origin in rows:
        node = Node(op, (values[i] for i in operands), (type for type, _ in results), origin)
        for value, (_, name) in zip(node.outputs, results, strict=True):
            value.name = name
        nodes.append(node)
        values.extend(node.outputs)
    inputs, outputs = ({name: values[i] for name, i in port.items()} for port in ports)
    return Graph(nodes, inputs, outputs, *rest)
