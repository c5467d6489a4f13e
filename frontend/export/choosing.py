"""Which opset a graph is written at."""

from __future__ import annotations

from contextlib import suppress

from onnx import defs

from frontend.export.lowering import in_operators
from frontend.export.runtime_limits import last_opset
from frontend.export.table import Refusal
from ir import Graph, Node, TransformError, ops
from ir.core.dtypes import FLOAT16, FLOATS
from ir.core.errors import Hint, Option

OLDEST_OPSET = 11
DEFAULT_OPSET = 21


def at_some_opset(graph: Graph, asked: int | None) -> tuple[int, Graph]:
    """The opset, and the graph in its operators."""
    newest = defs.onnx_opset_version()
    if asked is not None and not (isinstance(asked, int) and OLDEST_OPSET <= asked <= newest):
        raise TransformError(
            f"opset {asked!r} cannot be written: the opsets are {OLDEST_OPSET} to {newest}",
            Hint("Pass one of those as {}, or leave it out.", (Option("opset"),)),
        )
    first = asked or preferred_opset(graph)
    try:
        return first, in_operators(graph, first)
    except Refusal as refusal:
        problem = str(refusal)
    for later in range(first + 1, newest + 1):
        with suppress(Refusal):
            written = in_operators(graph, later)
            if asked is None:
                return later, written
            raise TransformError(problem, Hint("Pass {} or later.", (Option("opset", later),)))
    raise TransformError(problem)


def preferred_opset(graph: Graph) -> int:
    """The source's if it can be written, within what keeps the meaning and onnxruntime loads."""
    nodes, wanted = list(graph.walk()), graph.metadata.get("opset")
    if not (isinstance(wanted, int) and wanted >= OLDEST_OPSET):
        has_late_composite = any(
            type(n.op) in (ops.Attention, ops.RmsNorm, ops.Rotary) for n in nodes
        )
        wanted = 23 if has_late_composite else DEFAULT_OPSET
    wanted = max([wanted, *map(_first_faithful_opset, nodes)])
    return min([wanted, defs.onnx_opset_version(), *map(last_opset, nodes)])


def _first_faithful_opset(node: Node) -> int:
    if isinstance(node.op, ops.Bitcast) and node.inputs[0].dtype in FLOATS:
        return 26  # only BitCast itself can keep the bits of a NaN
    if isinstance(node.op, ops.Quantize) and node.inputs[0].dtype == FLOAT16:
        return 23  # before it, the group would have to be spelled out
    if isinstance(node.op, ops.Quantize | ops.Dequantize) and node.op.block is not None:
        return 21  # likewise, and runtimes would fold the weights into floats
    return OLDEST_OPSET
