"""The graph of one row, with its inputs and outputs."""

from __future__ import annotations

from collections.abc import Mapping

from ir import ops
from ir.building.stand_ins import builder_for
from ir.core import dims
from ir.core.errors import TransformError, TypingError
from ir.core.graph import Graph, Node, Value
from ir.core.op import Composite, derived_from
from ir.core.types import TensorType
from ir.ops.rules import replaced
from ir.passes.batching.rows.coordinates import count_as_size
from ir.passes.batching.rows.layout import Layout, MixedRowsError
from ir.passes.batching.rows.part import Part
from ir.passes.batching.rows.refusals import Refusal
from ir.passes.batching.rows.spans import counts_rows
from ir.passes.batching.rows.walk import RowWalk
from ir.passes.legalize import decompose
from ir.passes.rewriter import Rewriter, declare_input, restate_constraints


def single_row(
    graph: Graph, axes: Mapping[str, int], count: int
) -> tuple[Graph, dict[str, int | None]]:
    """The graph that makes any one row of the outputs from that row of the inputs.

    ``axes`` says where the inputs hold ``count`` rows. The second result gives, for each output,
    the axis along which the rows' results are joined, or None if the rows share it.
    """
    if any(isinstance(n.op, Composite) and not n.op.is_built_in() for n in graph.walk()):
        built_in = (op for op in derived_from(Composite) if op.is_built_in())
        graph = decompose(graph, [op.name for op in built_in])
    if any(isinstance(node.op, ops.Nonzero) for node in graph.walk()):
        graph = Rewriter([count_as_size]).apply(graph)
    b = builder_for(graph)

    def argument(name: str, old: Value) -> Part:
        if name not in axes:
            return Part(declare_input(b, name, old, old.type))
        type = TensorType(old.dtype, replaced(old.shape, axes[name], 1))
        return Part(b.input(name, type), Layout(axes[name], 1))

    arguments = [argument(name, value) for name, value in graph.inputs.items()]
    walk = RowWalk(b, count)
    try:
        restate_constraints(b, graph, [argument.value.type for argument in arguments])
        walk.run(graph, arguments)
        parts = {name: _output(walk, name, value) for name, value in graph.outputs.items()}
    except TypingError as error:
        raise TransformError(f"{b.origin or graph.name}: {error.message}", error.hint) from error
    single = b.finish({name: part.value for name, part in parts.items()}, graph.metadata)
    return single, {name: x.layout.axis if x.layout else None for name, x in parts.items()}


def _output(walk: RowWalk, name: str, value: Value) -> Part:
    """One that no row decides is taken to hold the rows if its first axis is as long as theirs."""
    layout, node = walk.layout_of(value), value.producer
    if layout is None and (value.type.shape or ())[:1] == (walk.count,):
        layout = Layout(0, 1)
    part = walk.part(value, layout, node)
    if counts_rows(part.spans):
        raise Refusal(node).numbers_the_rows()
    if layout and layout.is_ragged:
        raise MixedRowsError(
            f"output {name!r} is {value.type}, and {node.place} can give it a different size for "
            "each row of the batch"
        )
    if layout and not _is_joined(walk, value):
        raise Refusal(_first_to_interleave(walk, node)).interleaves(name, layout)
    return part


def _is_joined(walk: RowWalk, value: Value) -> bool:
    """Whether the rows have an axis to themselves, or else come one after another in memory."""
    layout = walk.layout_of(value)
    if layout is None:
        return True
    leads = dims.product(value.shape[: layout.axis]) == 1
    return layout.turns(value.shape[layout.axis], walk.count) == 1 and (layout.run == 1 or leads)


def _first_to_interleave(walk: RowWalk, node: Node) -> Node:
    while earlier := [x for x in node.inputs if not _is_joined(walk, x)]:
        node = earlier[0].producer
    return node
