"""networkx on a model: its critical path, and the nodes at which it can be cut into stages.

Usage: python examples/graph_structure.py MODEL
"""

import sys

import networkx

import frontend
import ir


def critical_path(graph: ir.Graph) -> list[ir.Node]:
    return networkx.dag_longest_path(graph.nx)


def cut_points(graph: ir.Graph) -> list[ir.Node]:
    """The nodes that every path from the first input to the first output goes through.

    Reading a tensor's shape moves no data, so paths through ``sizes`` do not count.
    """
    data = networkx.subgraph_view(graph.nx, filter_node=lambda node: node.op.name != "sizes")
    start, node = (next(iter(ports.values())).producer for ports in (graph.inputs, graph.outputs))
    dominators = networkx.immediate_dominators(data, start)
    points = []
    while node is not start:
        points.append(node)
        node = dominators[node]
    return points[::-1]


if __name__ == "__main__":
    graph = frontend.convert(sys.argv[1])
    print(f"{len(critical_path(graph))} of {len(graph.nodes)} nodes are on the critical path")
    for node in cut_points(graph):
        print(f"cut after {node.op.name} from {node.origin}")
