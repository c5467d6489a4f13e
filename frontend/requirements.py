"""What a graph asks of a backend: ops, dtypes, sizes, memory and arithmetic."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

from attrs import frozen

import ir
from ir.core import dims, dtypes
from ir.core.control_flow import ControlFlow
from ir.core.dims import Size
from ir.core.dtypes import Array
from ir.core.errors import UnknownRankError
from ir.core.op import Composite, Constant, Input
from ir.core.types import VARYING


@frozen
class OpUse:
    op: str
    kind: str
    count: int
    dtypes: list[str]
    """Those of its operands and results."""


@frozen
class Requirements:
    ops: list[OpUse]
    primitives: list[OpUse]
    """The ops after decomposition."""
    dtypes: list[str]
    symbols: dict[str, str]
    """Each symbol, and where it gets its number."""
    parameters: int
    parameter_bytes: int
    flops: Size
    uncounted: list[str]
    """The ops that ``flops`` leaves out: loops that data ends, and ops of unknown rank."""


def requirements_of(graph: ir.Graph, keep: Collection[str] = ()) -> Requirements:
    """``keep`` names the composites that the backend runs whole."""
    decomposed = ir.decompose(graph, keep)
    values = [value for g in (graph, decomposed) for node in g.walk() for value in node.outputs]
    weights = _weights(graph)
    flops, uncounted = flops_of(graph)
    return Requirements(
        ops=_op_uses(graph),
        primitives=_op_uses(decomposed),
        dtypes=sorted({dtypes.onnx_name(value.dtype) for value in values}),
        symbols=_symbols(graph),
        parameters=sum(array.size for array in weights),
        parameter_bytes=sum(array.nbytes for array in weights),
        flops=flops,
        uncounted=sorted(uncounted),
    )


def flops_of(graph: ir.Graph) -> tuple[Size, set[str]]:
    counts = []
    uncounted = {n.op.name for n in graph.walk() if n.op.subgraphs and not n.op.defines("flops")}
    for node in graph.nodes:
        try:
            counts.append(node.op.flops(node.inputs, node.outputs))
        except UnknownRankError:
            uncounted.add(node.op.name)
    return dims.total(counts), uncounted


def input_symbols(graph: ir.Graph) -> dict[str, str]:
    """Each symbol of the inputs, and the first axis that has it."""
    found: dict[str, str] = {}
    for name, value in graph.inputs.items():
        for axis, symbol in _symbols_in(value.type):
            found.setdefault(symbol, f"axis {axis} of input {name!r}")
    return found


def _symbols(graph: ir.Graph) -> dict[str, str]:
    found = input_symbols(graph)
    for node in graph.nodes:
        for value in node.outputs:
            for _, symbol in _symbols_in(value.type):
                found.setdefault(symbol, f"the data, at {node.place}")
    return found


def _symbols_in(type: ir.Type) -> Iterator[tuple[int, str]]:
    while not isinstance(type, ir.TensorType):
        type = type.element
    for axis, size in enumerate(type.shape or ()):
        if isinstance(size, ir.Dim) and size != VARYING:
            yield from ((axis, symbol) for symbol in sorted(size.symbols))


def _op_uses(graph: ir.Graph) -> list[OpUse]:
    by_name = defaultdict(list)
    for node in graph.walk():
        if not isinstance(node.op, Input | Constant):
            by_name[node.op.name].append(node)
    uses = []
    for name, nodes in sorted(by_name.items()):
        spelled = {
            dtypes.onnx_name(v.dtype) for node in nodes for v in (*node.inputs, *node.outputs)
        }
        uses.append(OpUse(name, _kind(nodes[0]), len(nodes), sorted(spelled)))
    return uses


def _kind(node: ir.Node) -> str:
    if isinstance(node.op, Composite):
        return "composite"
    return "control flow" if isinstance(node.op, ControlFlow) else "primitive"


def _weights(graph: ir.Graph) -> list[Array]:
    """Constants and input defaults, but not scalars, nor what holds shapes, indices or masks."""
    arrays = (
        node.op.default if isinstance(node.op, Input) else node.op.array
        for node in graph.walk()
        if isinstance(node.op, Input | Constant)
    )
    numeric = dtypes.NUMBERS - {dtypes.INT64}
    return [
        array for array in arrays if array is not None and array.ndim and array.dtype in numeric
    ]
