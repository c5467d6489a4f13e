"""Choosing a kernel for each node, and keeping each graph's plan."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ir.building.builder import Builder
from ir.core import kernels
from ir.core.graph import Graph, Node
from ir.core.kernels import Kernel
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.quantization import Quantize
from ir.ops.random import RandomUniform
from ir.passes.lowering import expand
from ir.runtime.control import Control
from ir.runtime.hoisting import Staged
from ir.runtime.plan import in_place
from ir.runtime.plan.draft import Draft
from ir.runtime.plan.fusion import fuse_chains
from ir.runtime.plan.memory import recycle_large_arrays
from ir.runtime.plan.rewrites import EXACT_RULES, RULES
from ir.runtime.plan.steps import Plan, Program, Run, WithRun


class _Rewrites(Enum):
    NONE = auto()
    EXACT = auto()
    ALL = auto()


_PLANS: WeakKeyDictionary[Graph, dict[_Rewrites, Plan | Staged]] = WeakKeyDictionary()
_SHAPES_REMEMBERED = 16


def plan_for(graph: Graph, optimize: bool) -> Plan | Staged:
    return _plan(graph, _Rewrites.ALL if optimize else _Rewrites.NONE)


def _plan(graph: Graph, rewrites: _Rewrites) -> Plan | Staged:
    plans = _PLANS.setdefault(graph, {})
    if rewrites not in plans:
        plans[rewrites] = _new_plan(graph, rewrites)
    return plans[rewrites]


def _new_plan(graph: Graph, rewrites: _Rewrites) -> Plan | Staged:
    if rewrites is _Rewrites.ALL and _quantizes_dynamically(graph):
        rewrites = _Rewrites.EXACT
    kernel_for = partial(_kernel_for, rewrites=rewrites)
    if rewrites is _Rewrites.NONE:
        return Plan(Program.of(graph), kernel_for)
    recycle_large_arrays()
    exact = rewrites is _Rewrites.EXACT
    setup, main = Draft(Program.of(graph), EXACT_RULES if exact else RULES).split()
    plan = Plan(fuse_chains(main, in_place.EXACT if exact else in_place.SUPPORTED), kernel_for)
    return Staged(Plan(setup, kernel_for), plan) if setup.outputs else plan


def _quantizes_dynamically(graph: Graph) -> bool:
    """In such a graph one last bit can move a scale or a zero point, and so every later value."""
    return any(type(n.op) is Quantize and n.inputs[1].constant is None for n in graph.walk())


def _kernel_for(node: Node, rewrites: _Rewrites) -> Kernel | WithRun:
    op = node.op
    if isinstance(op, Composite) and not op.defines("evaluate"):
        return _decomposed(op, node, rewrites)
    if op.subgraphs:
        return Control().kernel(node, [_plan(subgraph, rewrites) for subgraph in op.subgraphs])
    if isinstance(op, RandomUniform):
        return WithRun(lambda run, shape: [np.asarray(op.evaluate(shape, run.trips))])
    return kernels.bind(op, [v.type for v in node.inputs], [v.type for v in node.outputs])


def _decomposed(op: Composite, node: Node, rewrites: _Rewrites) -> WithRun:
    """Run a composite that has no kernel through its decomposition for the shapes at hand."""

    @lru_cache(_SHAPES_REMEMBERED)
    def plan(*types: Type) -> Plan | Staged:
        b = Builder(op.name)
        b.origin = node.origin
        inputs = [b.input("operand", type) for type in types]
        operands = [
            fed if value.constant is None else b.constant(value.constant)
            for fed, value in zip(inputs, node.inputs, strict=True)
        ]
        results = expand(b, op, operands)
        return _plan(b.finish({str(i): value for i, value in enumerate(results)}), rewrites)

    def kernel(run: Run, *operands: Any) -> Sequence[Any]:
        types = (
            TensorType.of(operand) if isinstance(value.type, TensorType) else value.type
            for operand, value in zip(operands, node.inputs, strict=True)
        )
        return plan(*types)(run, operands)

    return WithRun(kernel)
