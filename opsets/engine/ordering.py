"""The nodes that a graph's outputs need, in an order in which they can run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import networkx
from onnx import GraphProto, NodeProto, ValueInfoProto

from opsets.errors import InvalidModelError


def subgraphs_of(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute[:]:  # protobuf slices a field in half the time that it iterates
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs[:]


def live_nodes(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    """The model's own order is kept wherever it is valid."""
    nodes = list(nodes)
    maker: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output[:]):
            if name in maker:
                raise InvalidModelError(f"value {name!r} is defined twice")
            maker[name] = index
    needs: dict[int, list[int]] = {}
    pending = [maker[name] for name in outputs if name in maker]
    while pending:
        if (index := pending.pop()) not in needs:
            needs[index] = [maker[name] for name in reads(nodes[index]) if name in maker]
            pending += needs[index]
    if all(need < index for index, needed in needs.items() for need in needed):
        return [nodes[index] for index in sorted(needs)]
    flow: networkx.DiGraph[int] = networkx.DiGraph()
    flow.add_nodes_from(needs)
    flow.add_edges_from((need, index) for index, needed in needs.items() for need in needed)
    try:
        return [nodes[index] for index in networkx.lexicographical_topological_sort(flow)]
    except networkx.NetworkXUnfeasible:
        cycle = ", ".join(repr(nodes[index].output[0]) for index, _ in networkx.find_cycle(flow))
        raise InvalidModelError(f"there is a cycle through {cycle}") from None


def names_needed(graph: GraphProto, outputs: Sequence[str]) -> set[str]:
    """Every name on which these outputs of a graph depend."""
    return {*outputs, *(name for node in live_nodes(graph.node, outputs) for name in reads(node))}


def reads(node: NodeProto) -> Iterator[str]:
    """A node's inputs, and what its subgraphs take from outside."""
    yield from node.input[:]
    for graph in subgraphs_of(node):
        yield from captures(graph)


def captures(graph: GraphProto) -> set[str]:
    """The names that a subgraph takes from outside."""
    own = {item.name for item in graph.input} | _initializer_names(graph)
    own.update(name for inner in graph.node for name in inner.output)
    used = {name for inner in graph.node for name in reads(inner)}
    return (used | {output.name for output in graph.output}) - own


def parameters(graph: GraphProto, count: int) -> list[ValueInfoProto]:
    """The inputs to which a subgraph's ``count`` arguments go.

    Up to IR version 3 its initializers had to be listed as inputs too, and may stand anywhere.
    """
    constants = _initializer_names(graph)
    required = [item for item in graph.input if item.name not in constants]
    if len(required) == count:
        return required
    if count > len(graph.input) or any(item.name not in constants for item in graph.input[count:]):
        raise InvalidModelError(
            f"subgraph {graph.name!r} has {len(graph.input)} inputs, but is given {count}"
        )
    return graph.input[:count]


def _initializer_names(graph: GraphProto) -> set[str]:
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    return {tensor.name for tensor in (*graph.initializer, *sparse)}


def place_of(node: NodeProto) -> str:
    """How a list of problems refers to a node."""
    return f"node {node.name or next(filter(None, node.output), node.op_type)!r}"
