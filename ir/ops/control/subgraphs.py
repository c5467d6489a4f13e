"""What branches and loops have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from attrs import field, frozen

from ir.core import dims
from ir.core.control_flow import ControlFlow, Inliner
from ir.core.dims import Size
from ir.core.dtypes import BOOL
from ir.core.emitter import Emitter
from ir.core.graph import Graph, Value
from ir.core.types import Type
from ir.ops.rules import common_dtype

Traceable: TypeAlias = Callable[..., Value | Sequence[Value]]
"""``(builder, *values) -> values``."""


@frozen
class Traced(ControlFlow):
    """Its result types were found while tracing, so new operands need ``rebuild``."""

    types: tuple[Type, ...] = field(repr=False, kw_only=True)

    def infer(self, b: Emitter, *operands: Value) -> tuple[Type, ...]:
        return self.types


def trace(function: Traceable, b: Emitter, *arguments: Value) -> list[Value]:
    results = function(b, *arguments)
    return [results] if isinstance(results, Value) else list(results)


def traceable(inline: Inliner, graph: Graph, captures: Sequence[Value]) -> Traceable:
    """A subgraph as a function again."""
    return lambda b, *arguments: inline(b, graph, [*arguments, *captures])


def as_condition(b: Emitter, value: Value) -> Value:
    """A bool tensor of one element, as a scalar."""
    common_dtype(value, among=[BOOL])
    return b.reshape(value, [])


def stated_sizes(b: Emitter, value: Value) -> tuple[Size, ...] | None:
    """The elements of an integer or bool tensor that is a constant or holds formulas."""
    return b.sizes(value) if value.constant is not None or b.is_symbolic(value) else None


def flops_of(graph: Graph) -> Size:
    return dims.total(node.op.flops(node.inputs, node.outputs) for node in graph.nodes)
