"""Checking a graph's invariants."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ir.building.builder import Builder
from ir.core import dims
from ir.core.errors import TypingError, VerificationError
from ir.core.graph import Graph, Node, Value
from ir.core.op import Input, as_tuple
from ir.core.types import TensorType, Type


def verify(graph: Graph) -> None:
    """Raise ``VerificationError`` unless the graph and its subgraphs are well formed."""
    for fault in _faults(graph):
        raise VerificationError(f"graph {graph.name!r}: {fault}")


def _faults(graph: Graph) -> Iterator[str]:
    defined: set[Value] = set()
    for node in graph.nodes:
        if not defined.issuperset(node.inputs):
            yield f"{node.place} reads a value that no earlier node of this graph makes"
        if any(value.producer is not node for value in node.outputs):
            yield f"a result of {node.place} names another producer"
        yield from _type_faults(node)
        for subgraph in node.op.subgraphs:
            yield from _faults(subgraph)
        defined.update(node.outputs)
    fed = {node.outputs[0] for node in graph.nodes if isinstance(node.op, Input)}
    if fed != set(graph.inputs.values()):
        yield "its input nodes and its named inputs differ"
    yield from (f"no node makes output {n!r}" for n, v in graph.outputs.items() if v not in defined)


def _type_faults(node: Node) -> Iterator[str]:
    if isinstance(node.op, Input):
        return
    b = _Unconstrained()
    operands = [
        b.input("operand", value.type) if value.constant is None else b.constant(value.constant)
        for value in node.inputs
    ]
    try:
        expected = as_tuple(node.op.infer(b, *operands))
    except TypingError as error:
        yield f"{node.place} is ill-typed: {error.message}"
        return
    if mismatch := type_mismatch(node, expected):
        yield f"{node.place} makes {mismatch[0]}, but its type rule gives {mismatch[1]}"


def type_mismatch(node: Node, types: Sequence[Type]) -> tuple[str, str] | None:
    """The node's result types and these, spelled out, if they cannot describe the same values."""
    own = [value.type for value in node.outputs]
    if len(own) == len(types) and all(map(_compatible, own, types)):
        return None
    return ", ".join(map(str, own)), ", ".join(map(str, types))


class _Unconstrained(Builder):
    """Types one node alone, without the facts that its graph had gathered."""

    def require(self, condition: dims.Condition, reason: str) -> None:
        pass


def _compatible(one: Type, other: Type) -> bool:
    if type(one) is not type(other) or one.dtype != other.dtype:
        return False
    if not isinstance(one, TensorType) or one.shape is None or other.shape is None:
        return True
    return len(one.shape) == len(other.shape) and not any(
        isinstance(a, int) and isinstance(b, int) and a != b
        for a, b in zip(one.shape, other.shape, strict=True)
    )
