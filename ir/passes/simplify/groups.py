"""The nodes of quantized groups, which a backend finds by their spelling, and no rule changes."""

from __future__ import annotations

from collections.abc import Sequence

from ir import ops
from ir.core.graph import Graph, Node

_UNPACKING = (ops.Dequantize, ops.DequantizePacked)
_INTEGER = (ops.IntegerConv, ops.IntegerMatmul)
_RESCALING = (ops.Cast, ops.Add, ops.Mul, ops.Div)


def quantized_nodes(graph: Graph) -> set[Node]:
    nodes = list(graph.walk())
    found = {node for node in nodes if isinstance(node.op, (*_UNPACKING, *_INTEGER, ops.Quantize))}
    if not found:
        return found
    fixed: set[Node] = set()
    for node in nodes:
        is_source = isinstance(node.op, ops.Input)
        if (
            not is_source
            and not node.op.subgraphs
            and all(x.producer in fixed for x in node.inputs)
        ):
            fixed.add(node)
    readers = _readers(nodes, fixed)
    found |= readers | {node for node in nodes if _is_activation(node, readers)} | _rescaling(nodes)
    found |= _parameters(nodes, found, fixed)
    # A weight that is quantized in the graph may as well be stored so.
    return {
        node
        for node in found
        if node.inputs and not node.op.subgraphs
        if not (node in fixed and isinstance(node.op, ops.Quantize))
    }


def _readers(nodes: Sequence[Node], fixed: set[Node]) -> set[Node]:
    """Those that read what is dequantized, or a weight that is rearranged after that."""
    unpacked, readers = set[Node](), set[Node]()
    for node in nodes:
        if any(x.producer in unpacked for x in node.inputs):
            readers.add(node)
        if isinstance(node.op, _UNPACKING) or (node in readers and node in fixed):
            unpacked.add(node)
    return readers


def _is_activation(node: Node, readers: set[Node]) -> bool:
    """Whether it is the clamp between a quantized op and its ``quantize``."""
    if not isinstance(node.op, ops.Relu | ops.Clip) or node.inputs[0].producer not in readers:
        return False
    return any(isinstance(user.op, ops.Quantize) for user in node.outputs[0].users)


def _rescaling(nodes: Sequence[Node]) -> set[Node]:
    """The arithmetic that leads from an integer product to a ``quantize``."""
    after, between = set[Node](), set[Node]()
    for node in nodes:
        goes_on = isinstance(node.op, _RESCALING) and any(x.producer in after for x in node.inputs)
        if goes_on or isinstance(node.op, _INTEGER):
            after.add(node)
    for node in reversed(nodes):
        if node in between or isinstance(node.op, ops.Quantize):
            between.update(x.producer for x in node.inputs if x.producer in after)
    return between


def _parameters(nodes: Sequence[Node], group: set[Node], fixed: set[Node]) -> set[Node]:
    """What makes the weights, the scales and the zero points, measured ones too."""
    found: set[Node] = set()
    for node in reversed(nodes):
        if node in found or node in group:
            is_quantize = isinstance(node.op, ops.Quantize)
            for x in node.inputs[is_quantize:]:
                is_scale = x.type.shape == () and (is_quantize or node in found)
                if is_scale or x.producer in fixed:
                    found.add(x.producer)
    return found
