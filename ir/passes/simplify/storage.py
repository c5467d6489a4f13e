"""What a graph stores, and who reads it."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from attrs import frozen

from ir.building.builder import Builder
from ir.building.folding import SMALL
from ir.core.dtypes import STRING
from ir.core.graph import Graph, Node, Value
from ir.core.op import Constant, Op
from ir.passes.rewriter import Rewriter

NODE_BYTES = 64
"""About what a node takes in a file, with the names that it reads and writes."""

_SLACK = 0.02
_LEAST_SLACK = 4 * SMALL


@frozen
class Weights:
    """How often each constant is read. A subgraph's node for one has the same op."""

    reads: Mapping[Op, int]

    @classmethod
    def of(cls, graph: Graph) -> Weights:
        reads: Counter[Op] = Counter()
        for node in graph.walk():
            if isinstance(node.op, Constant):
                reads[node.op] += len(node.outputs[0].users) + node.outputs[0].is_output
        return cls(reads)

    def may_change(self, value: Value) -> bool:
        """Whether it is a constant whose changed copy would take its place, or be small."""
        array = value.constant
        return array is not None and (array.size <= SMALL or self.reads.get(value.producer.op) == 1)


def stored_bytes(graph: Graph) -> int:
    nodes = list(graph.walk())
    constants = {node.op for node in nodes if isinstance(node.op, Constant)}
    return sum(op.array.nbytes for op in constants) + NODE_BYTES * sum(
        bool(n.inputs) for n in nodes
    )


def room_for(graph: Graph) -> int:
    """The most that the graph may store once it is simplified."""
    size = stored_bytes(graph)
    return size + max(int(size * _SLACK), _LEAST_SLACK)


def share_equal_weights(graph: Graph) -> Graph:
    """One constant for all that have the same bits; the graph itself, if no two have."""
    alike: defaultdict[Hashable, list[Constant]] = defaultdict(list)
    for op in dict.fromkeys(node.op for node in graph.walk() if isinstance(node.op, Constant)):
        if op.array.dtype != STRING and op.array.size:
            first = op.array[(0,) * op.array.ndim]  # spares reading nearly every trained weight
            alike[op.array.dtype, op.array.shape, first.tobytes()].append(op)
    firsts: dict[Hashable, Constant] = {}
    shared: dict[Op, Constant] = {
        op: firsts.setdefault((key, _digest(op)), op)
        for key, group in alike.items()
        if len(group) > 1
        for op in group
    }
    made: dict[tuple[Builder, Constant], Value] = {}

    def share(b: Builder, node: Node, _: Sequence[Value]) -> Value | None:
        if not isinstance(node.op, Constant) or node.op not in shared:
            return None
        if (key := (b, shared[node.op])) not in made:
            made[key] = b.emit(shared[node.op])
        return made[key]

    return Rewriter([share]).apply(graph) if len(firsts) < len(shared) else graph


def _digest(op: Constant) -> bytes:
    return hashlib.sha256(np.ravel(op.array).view(np.uint8).data).digest()
