"""Choosing a kernel for each node, and keeping each graph's plan."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

from ir import kernels
from ir.building.builder import Builder
from ir.graph import Graph, Node
from ir.kernels import Kernel
from ir.ops.base import Composite, ControlFlow
from ir.passes.decompose import expand
from ir.plan.steps import Plan
from ir.types import TensorType, Type

_PLANS: WeakKeyDictionary[Graph, dict[bool, Plan]] = WeakKeyDictionary()
_SHAPES_REMEMBERED = 16


def plan_for(graph: Graph, optimize: bool) -> Plan:
    plans = _PLANS.setdefault(graph, {})
    if optimize not in plans:
        plans[optimize] = Plan(graph, partial(_kernel_for, optimize=optimize))
    return plans[optimize]


def _kernel_for(node: Node, optimize: bool) -> Kernel:
    op = node.op
    if isinstance(op, Composite) and not op.defines("evaluate"):
        return _decomposed(op, node, optimize)
    kernel = kernels.bind(op, [v.type for v in node.inputs], [v.type for v in node.outputs])
    if isinstance(op, ControlFlow):
        plans = {subgraph: plan_for(subgraph, optimize) for subgraph in op.subgraphs}
        return partial(kernel, lambda subgraph, arguments: plans[subgraph](arguments))
    return kernel


def _decomposed(op: Composite, node: Node, optimize: bool) -> Kernel:
    """Run a composite that has no kernel through its decomposition for the shapes at hand."""

    @lru_cache(_SHAPES_REMEMBERED)
    def plan(*types: Type) -> Plan:
        b = Builder(op.name)
        b.origin = node.origin
        inputs = [b.input("operand", type) for type in types]
        operands = [
            fed if value.constant is None else b.constant(value.constant)
            for fed, value in zip(inputs, node.inputs, strict=True)
        ]
        results = expand(b, op, operands)
        return plan_for(b.finish({str(i): value for i, value in enumerate(results)}), optimize)

    def kernel(*operands: Any) -> Sequence[Any]:
        types = (
            TensorType.of(operand) if isinstance(value.type, TensorType) else value.type
            for operand, value in zip(operands, node.inputs, strict=True)
        )
        return plan(*types)(operands)

    return kernel
