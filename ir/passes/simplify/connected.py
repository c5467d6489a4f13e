"""Connected components, in linear time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from ir.core.graph import Node


def connected(
    nodes: Sequence[Node], links: Callable[[Node], Iterable[Hashable]]
) -> list[list[Node]]:
    """The nodes in groups, each in their order. Two that have a link in common are in one group."""
    holders: defaultdict[Hashable, list[Node]] = defaultdict(list)
    for node in nodes:
        for link in links(node):
            holders[link].append(node)
    leaders: dict[Node, Node] = {}
    groups: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        waiting = [node]
        while waiting:
            if (member := waiting.pop()) not in leaders:
                leaders[member] = node
                waiting += [other for link in links(member) for other in holders.pop(link, ())]
        groups[leaders[node]].append(node)
    return list(groups.values())
