"""Finding the chains of elementwise nodes, and the arrays that they may overwrite."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator, Sequence

from ir.core.graph import Node, Value
from ir.core.op import Op
from ir.core.types import VARYING
from ir.ops.conv import Conv, ConvTranspose
from ir.ops.layout import Reshape, Transpose
from ir.ops.matmul import Matmul
from ir.ops.reduce import Mean, Reduce
from ir.ops.sizes import Sizes
from ir.runtime.fast.builder import is_large_float
from ir.runtime.fast.chain import Chain
from ir.runtime.fast.memory import Fused
from ir.runtime.plan import Program, is_source

_LONGEST = 32

_MAKE_NEW_ARRAYS = {Conv, ConvTranspose, Matmul, Mean, Reduce, Sizes}
_KEEP_EVERY_ELEMENT = {Reshape, Transpose}


def fuse_chains(program: Program, ops: Container[type[Op]]) -> Program:
    """A chain overwrites an operand that the run made, if nothing else can see it any more."""
    nodes, inputs, outputs = program
    unread = Counter([*outputs, *(value for node in nodes for value in node.inputs)])
    fused = [node for node in nodes if is_source(node)]
    steps = [node for node in nodes if not is_source(node)]
    unshared: set[Value] = set()
    links = {node for node in steps if type(node.op) in ops and is_large_float(node.outputs[0])}
    for group in reversed([*_groups(steps, links, unread)]):
        for link in group:
            for value in link.inputs:
                unread[value] -= 1
        node = group[-1]
        dying = [v for link in group for v in link.inputs if v in unshared and not unread[v]]
        if node in links:
            node = _chained(group, dying)
        inherits = type(node.op) in _KEEP_EVERY_ELEMENT and node.inputs[0] in dying
        if inherits or isinstance(node.op, Fused) or type(node.op) in _MAKE_NEW_ARRAYS:
            unshared.update(node.outputs)
        else:
            unshared.difference_update(node.inputs)  # a result may be a view of them
        fused.append(node)
    return Program(fused, inputs, outputs)


def _groups(nodes: list[Node], links: set[Node], uses: Counter[Value]) -> Iterator[list[Node]]:
    """From the end: runs of nodes of which only the last has a result that is read elsewhere.

    Only neighbours are joined, so that no array lives longer than it would have.
    """
    while nodes:
        group = [nodes.pop()]
        if group[0] in links and _always_fits(group[0]):
            type, read = group[0].outputs[0].type, Counter(group[0].inputs)
            while nodes and len(group) < _LONGEST and (node := nodes[-1]) in links:
                (value,) = node.outputs
                if value.type != type or read[value] != uses[value] or not _always_fits(node):
                    break
                read.update(node.inputs)
                group.append(nodes.pop())
        yield group[::-1]


def _always_fits(node: Node) -> bool:
    """Whether the operands are sure to broadcast. If not, the node must fail under its own name."""
    shape = node.outputs[0].shape
    return all(
        size in (1, full)
        for operand in node.inputs
        if operand.shape != shape
        for size, full in zip(reversed(operand.shape), reversed(shape), strict=False)
    )


def _chained(links: Sequence[Node], dying: Sequence[Value]) -> Node:
    last, made = links[-1], {link.outputs[0] for link in links}
    operands = [*dict.fromkeys(v for link in links for v in link.inputs if v not in made)]
    type = last.outputs[0].tensor
    fitting = (value for value in dying if value.type == type and VARYING not in value.shape)
    reused = next(fitting, None)
    node = Node(Chain.of(links, operands, reused), operands, (), last.origin)
    node.outputs = last.outputs
    return node
