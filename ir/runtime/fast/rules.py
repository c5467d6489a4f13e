"""Rewriting a graph for speed on NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import ir.ops as ops
from ir.core.graph import Graph, Node, Value
from ir.core.op import Op
from ir.passes.rewriter import Replacement, Rewriter
from ir.runtime.fast import (
    arithmetic,
    attention,
    convolution,
    in_place,
    narrowing,
    pooling,
    quantized,
    recurrent,
    rows,
    weights,
)
from ir.runtime.fast.builder import PlanBuilder
from ir.runtime.fast.fusion import fuse_chains
from ir.runtime.plan import Program

_Rules: TypeAlias = dict[type[Op], list[Callable[[PlanBuilder, Node], Replacement]]]

_EXACT: _Rules = {
    ops.BatchNorm: [arithmetic.batch_norm_as_chain],
    ops.Cast: [quantized.product_as_float],
    ops.Conv: [weights.prepare],
    ops.ConvTranspose: [weights.prepare],
    ops.Dequantize: [quantized.round_trip],
    ops.Erf: [arithmetic.erf_by_table],
    ops.IntegerConv: [quantized.convolve_as_float],
    ops.IntegerMatmul: [quantized.product_as_integer],
    ops.Matmul: [weights.product_with_matrix, weights.prepare],
    ops.Pow: [arithmetic.square_as_product],
}
"""These round just as the ops' definitions do."""

_ALL: _Rules = _EXACT | {
    ops.Attention: [attention.whole],
    ops.AvgPool: [pooling.pool],
    ops.Conv: [convolution.by_winograd, convolution.convolve, *_EXACT[ops.Conv]],
    ops.Erf: [],  # a chain has a faster kernel
    ops.Gru: [recurrent.in_lockstep],
    ops.Lstm: [recurrent.in_lockstep],
    ops.Matmul: [attention.spelled_out, *_EXACT[ops.Matmul]],
    ops.MaxPool: [pooling.pool],
    ops.Mean: [rows.mean],
    ops.Normalize: [rows.normalize],
    ops.Pad: [pooling.pad],
    ops.Pow: [arithmetic.cube_as_product, *_EXACT[ops.Pow]],
    ops.RmsNorm: [rows.normalize],
    ops.Select: [rows.softmax_without_nan],
    ops.Slice: [narrowing.slice_early],
    ops.Softmax: [rows.softmax],
    ops.Take: [narrowing.take_early],
}


def optimize(graph: Graph, exact: bool) -> tuple[Program, Program]:
    """What runs once, and what runs every time. Each subgraph is left to a plan of its own."""
    b, rules = PlanBuilder(graph.name), _EXACT if exact else _ALL

    def fastest(_: object, old: Node, operands: Sequence[Value]) -> Replacement:
        node = Node(old.op, operands, [value.type for value in old.outputs], old.origin)
        for rule in rules.get(type(node.op), ()):
            if (result := rule(b, node)) is not None:
                return result
        return b.keep(node)

    setup, main = b.hoisting.split(Program.of(Rewriter([fastest]).apply(graph, b=b)))
    return setup, fuse_chains(main, in_place.EXACT if exact else in_place.SUPPORTED)
