"""``partition``: a graph in parts for a device, and parts for its host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import NamedTuple

from ir.core.collector import rare_collections
from ir.core.graph import Graph, Node, Value
from ir.ops import Constant, Input, Sizes
from ir.ops.structural import STRUCTURAL
from ir.passes.cutting.cutter import Cutter
from ir.passes.legalize import lower, require_known
from ir.passes.target import Target


class Part(NamedTuple):
    graph: Graph
    supported: bool
    """Whether it is the target's, in which case the graph is legal for the target."""


@rare_collections()
def partition(graph: Graph, target: Target) -> list[Part]:
    """The fewest parts, in run order, that give the target every op that it can run.

    A part's inputs are named as the graph's inputs or as outputs of earlier parts.
    """
    require_known(target)
    graph = lower(graph, target, whole=True)
    sides = {node: _side(node, target) for node in graph.nodes}
    first, stages = min(
        ((first, _stages(graph, sides, first)) for first in (True, False)),
        key=lambda option: len({s for n, s in option[1].items() if sides[n] is not None}),
    )
    numbers = sorted({stages[node] for node in graph.nodes if sides[node] is not None}) or [0]
    stages = {node: max(stage, numbers[0]) for node, stage in stages.items()}
    names, cutter = _names(graph), Cutter(graph)
    outputs: dict[int, dict[str, Value]] = defaultdict(dict)
    guards: dict[int, list[Node]] = defaultdict(list)
    for name, value in graph.outputs.items():
        outputs[stages[value.producer]][name] = value
    for node in graph.nodes:
        guards[stages[node]] += [node] if node.op.guards else []

    def boundary(stage: int, value: Value) -> str | None:
        op, made_at = value.producer.op, stages[value.producer]
        if isinstance(op, Constant | Sizes) or (made_at == stage and not isinstance(op, Input)):
            return None
        if not isinstance(op, Input):
            outputs[made_at][names[value]] = value
        return names[value]

    parts = []
    for stage in reversed(numbers):  # a part gives what the later ones turn out to need
        wanted: list[Value | Node] = [*outputs[stage].values(), *guards[stage]]
        region = cutter.region({}, wanted, partial(boundary, stage))
        parts.append(Part(cutter.cut(region, outputs[stage]), _is_device(stage, first)))
    return parts[::-1]


def _side(node: Node, target: Target) -> bool | None:
    """True for the device, False for the host, and None if either will do."""
    nodes = [node, *chain.from_iterable(graph.walk() for graph in node.op.subgraphs)]
    if isinstance(node.op, Input | Constant | Sizes):
        return None
    if not all(map(target.accepts, nodes)):
        return False
    return None if all(isinstance(each.op, STRUCTURAL) for each in nodes) else True


def _is_device(stage: int, first: bool) -> bool:
    return first == (stage % 2 == 0)


def _stages(graph: Graph, sides: Mapping[Node, bool | None], first: bool) -> dict[Node, int]:
    """The sides take turns. No order has fewer than that in which each node runs when it can."""
    import networkx

    stages: dict[Node, int] = {}
    for node in graph.nodes:
        stage = max(map(stages.__getitem__, graph.nx.predecessors(node)), default=0)
        stages[node] = stage + (sides[node] not in (None, _is_device(stage, first)))
    fed = [value.producer for value in graph.inputs.values()]
    from_feeds = set(chain.from_iterable(networkx.bfs_layers(graph.nx, fed)))
    for node in reversed(graph.nodes):  # work on weights alone waits, so as not to cross
        if node not in from_feeds and (users := list(graph.nx.successors(node))):
            stage = min(map(stages.__getitem__, users))
            stages[node] = stage - (sides[node] not in (None, _is_device(stage, first)))
    return stages


def _names(graph: Graph) -> dict[Value, str]:
    names = {value: name for name, value in chain(graph.outputs.items(), graph.inputs.items())}
    taken = {*graph.inputs, *graph.outputs}
    for value in (value for node in graph.nodes for value in node.outputs if value not in names):
        name = value.name or value.producer.op.name
        while name in taken:
            name = f"{name}.{len(taken)}"
        names[value] = name
        taken.add(name)
    return names
