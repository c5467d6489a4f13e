"""From a graph of ops to a graph of ONNX operators at one opset."""

from __future__ import annotations

import math
from collections.abc import Hashable
from contextlib import suppress

from frontend.export import runtime_limits
from frontend.export.operators import operator_of, source
from frontend.export.schemas import main_operand
from frontend.export.spellings import direct
from frontend.export.spellings.control import all_guards
from frontend.export.table import SPELLINGS, Refusal, need
from frontend.export.writer import Writer
from ir import Graph, MissingOpsError, Node, Target, TensorType, Value, legalize, ops
from ir.core import dtypes
from ir.passes.legalize import lower

_FIRST_OPSETS = {
    "float8e8": 24,
    "float8": 19,
    "int4": 21,
    "float4": 23,
    "int2": 25,
    "float6": 28,
    "bfloat16": 13,
}

_DECIDED_BY_DTYPE = {
    *(*direct.OPERATORS, ops.Add, ops.Div, ops.Cast, ops.Matmul, ops.Conv),
    *(ops.Reshape, ops.Transpose, ops.Slice, ops.Take, ops.Broadcast),
}
"""Their spellings refuse nothing but dtypes, so that one trial serves most nodes of a graph."""


def in_operators(graph: Graph, opset: int) -> Graph:
    """Raises a ``Refusal`` that names the node, if there is one that this opset cannot have."""
    for name, value in (*graph.inputs.items(), *graph.outputs.items()):
        dtype = dtypes.onnx_name(value.dtype)
        since = next((first for part, first in _FIRST_OPSETS.items() if part in dtype), 1)
        problem = f"an input or output cannot be written at opset {opset}: {name!r} is {value.type}"
        need(since <= opset, problem)
    # Most graphs are legal as they stand, and writing one is the quickest way to find that out.
    if all(map(runtime_limits.runs, graph.walk())):
        with suppress(Refusal):
            written = _write(graph, opset)
            if all(_has_kernel(node, opset) for node in written.walk()):
                return written
    onnx, onnxruntime = targets(opset)
    try:
        return _write(legalize(graph, onnxruntime), opset)
    except MissingOpsError:  # other runtimes may do better; else the writer says what is wrong
        return _write(lower(graph, onnx), opset)


def targets(opset: int) -> tuple[Target, Target]:
    """What ONNX can say at an opset, and the part of it that onnxruntime runs."""
    verdicts: dict[Hashable, tuple[bool, bool]] = {}

    def verdict(node: Node) -> tuple[bool, bool]:
        """Whether the node can be spelled, and whether its operators then have kernels."""
        by_dtype = type(node.op) in _DECIDED_BY_DTYPE
        key = node.op, *([x.dtype for x in node.inputs] if by_dtype else node.inputs)
        if (found := verdicts.get(key)) is None:
            w, found = Writer(opset), (False, False)
            with suppress(Refusal):
                w.spell(node)
                found = True, all(_has_kernel(written, opset) for written in w.nodes)
            verdicts[key] = found
        return found

    def is_sayable(node: Node) -> bool:
        return verdict(node)[0]

    def is_runnable(node: Node) -> bool:
        return verdict(node)[1] and runtime_limits.runs(node)

    names = [op.name for op in SPELLINGS]
    return Target(dict.fromkeys(names, is_sayable)), Target(dict.fromkeys(names, is_runnable))


def _has_kernel(node: Node, opset: int) -> bool:
    operator = operator_of(node).type
    main = node.inputs[main_operand(operator) :][:1]
    return not main or runtime_limits.has_kernel(operator, opset, main[0].dtype)


def _write(graph: Graph, opset: int) -> Graph:
    w = Writer(opset)
    inputs = {name: source(ops.Input(), value.type, name) for name, value in graph.inputs.items()}
    results = dict(zip(graph.outputs, w.write(graph, list(inputs.values())), strict=True))
    made = {name: wire for name, wire in results.items() if inputs.get(name) is not wire}
    unread = _tie_guards(w, made)
    nodes, outputs = w.close([*made.values(), *unread])
    results.update(zip(made, outputs, strict=False))
    return Graph(nodes, inputs, results, name=graph.name)


def _tie_guards(w: Writer, outputs: dict[str, Value]) -> list[Value]:
    """Make the smallest output depend on the checks, so that no runtime drops them as dead code.

    Returns what must be kept although no output depends on it.
    """
    if not w.guards:
        return []
    passed = all_guards(w)
    sizes = {
        name: wire.type.static_size or math.inf
        for name, wire in outputs.items()
        if isinstance(wire.type, TensorType) and wire.dtype.kind != "c"
    }
    if not sizes:
        return [passed]
    name = min(sizes, key=sizes.__getitem__)
    plain = outputs[name]
    outputs[name] = w("Where", passed, plain, plain)
    outputs[name].type = plain.type
    return []
