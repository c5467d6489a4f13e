"""From a graph to a draft at one opset: what cannot be written is expanded, until all can be."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import partial

from frontend.export import spellings
from frontend.export.draft import Draft, Wire
from frontend.export.table import EXPANSIONS, Refusal, can_expand, need
from frontend.export.writer import Writer
from ir import Builder, Composite, Graph, Node, TensorType, Value
from ir.core import dtypes
from ir.passes.lowering import expand
from ir.passes.rewriter import Rewriter


def draft_at(graph: Graph, opset: int) -> Draft:
    """Raises a ``Refusal`` that names the node, if there is one that this opset cannot have."""
    while True:
        draft = _attempt(graph, opset)
        refusals = dict(step.refusal for step in draft.walk() if step.refusal)
        if not refusals:
            return draft
        for node, reason in refusals.items():
            what = f"{node.place}, as the op {node.op.name!r}," if node.origin else node.place
            need(can_expand(node.op), f"{what} cannot be written at opset {opset}: {reason}")
        graph = Rewriter([partial(_expand, refusals)]).apply(graph)


def _expand(
    refused: Collection[Node], b: Builder, node: Node, operands: Sequence[Value]
) -> Sequence[Value] | None:
    if node not in refused:
        return None
    if isinstance(node.op, Composite):
        return expand(b, node.op, operands)
    widened = map(b.widen, operands) if node.op.widens else operands
    return [b.cast(EXPANSIONS[type(node.op)](b, node.op, *widened), node.outputs[0].dtype)]


def _attempt(graph: Graph, opset: int) -> Draft:
    w = Writer(opset)
    inputs = {name: Wire(value.type, name=name) for name, value in graph.inputs.items()}
    results = dict(zip(graph.outputs, w.write(graph, list(inputs.values())), strict=True))
    made = {name: wire for name, wire in results.items() if inputs.get(name) is not wire}
    try:
        for name, value in (*graph.inputs.items(), *graph.outputs.items()):
            need(_since(value) <= opset, f"{name!r} is {value.type}")
        unread = _tie_guards(w, made)
        draft = w.close(graph.name, list(inputs.values()), [*made.values(), *unread])
    except Refusal as refusal:
        raise Refusal(f"an input or output cannot be written at opset {opset}: {refusal}") from None
    draft.prune()
    results.update(zip(made, draft.outputs, strict=False))
    draft.outputs = list(results.values())
    return draft


def _tie_guards(w: Writer, outputs: dict[str, Wire]) -> list[Wire]:
    """Make the smallest output depend on the checks, so that no runtime drops them as dead code.

    Returns what must be kept although no output depends on it.
    """
    if not w.guards:
        return []
    passed = spellings.control.all_guards(w)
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


_FIRST_OPSETS = {"float8e8": 24, "float8": 19, "int4": 21, "float4": 23, "int2": 25, "float6": 28}


def _since(value: Value) -> int:
    """The first opset that has a value's dtype."""
    name = dtypes.spell(value.dtype)
    return next((opset for part, opset in _FIRST_OPSETS.items() if part in name), 1)
