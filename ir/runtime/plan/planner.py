"""Choosing a kernel for each node, and keeping each graph's plan."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

from ir.building.builder import Builder
from ir.core import kernels
from ir.core.control_flow import ControlFlow
from ir.core.dtypes import Array
from ir.core.graph import Graph, Node
from ir.core.kernels import Kernel
from ir.core.op import Composite, read_only
from ir.core.types import TensorType, Type
from ir.ops.quantization import Quantize
from ir.passes.lowering import expand
from ir.runtime.plan import in_place
from ir.runtime.plan.draft import Draft
from ir.runtime.plan.fusion import fuse_chains
from ir.runtime.plan.memory import recycle_large_arrays
from ir.runtime.plan.rewrites import EXACT_RULES, RULES
from ir.runtime.plan.steps import Observer, Plan, Program, Timer


class _Rewrites(Enum):
    NONE = auto()
    EXACT = auto()
    ALL = auto()


_PLANS: WeakKeyDictionary[Graph, dict[_Rewrites, Plan | _Staged]] = WeakKeyDictionary()
_SHAPES_REMEMBERED = 16


class _Staged:
    """A plan whose last arguments depend on weights alone, and are made on its first run."""

    def __init__(self, setup: Plan, main: Plan) -> None:
        self._setup, self._main = setup, main
        self._kept: list[Array] | None = None

    def __call__(
        self, arguments: Sequence[Any], observe: Observer | None = None, timer: Timer | None = None
    ) -> list[Any]:
        # Threads that race here do the same work twice. A lock could be held across a fork.
        if self._kept is None:
            self._kept = [read_only(array) for array in self._setup(())]
        return self._main([*arguments, *self._kept], observe, timer)


def plan_for(graph: Graph, optimize: bool) -> Plan | _Staged:
    return _plan(graph, _Rewrites.ALL if optimize else _Rewrites.NONE)


def _plan(graph: Graph, rewrites: _Rewrites) -> Plan | _Staged:
    plans = _PLANS.setdefault(graph, {})
    if rewrites not in plans:
        plans[rewrites] = _new_plan(graph, rewrites)
    return plans[rewrites]


def _new_plan(graph: Graph, rewrites: _Rewrites) -> Plan | _Staged:
    if rewrites is _Rewrites.ALL and _quantizes_dynamically(graph):
        rewrites = _Rewrites.EXACT
    kernel_for = partial(_kernel_for, rewrites=rewrites)
    if rewrites is _Rewrites.NONE:
        return Plan(graph, kernel_for)
    recycle_large_arrays()
    exact = rewrites is _Rewrites.EXACT
    setup, main = Draft(Program.of(graph), EXACT_RULES if exact else RULES).split()
    plan = Plan(fuse_chains(main, in_place.EXACT if exact else in_place.SUPPORTED), kernel_for)
    return _Staged(Plan(setup, kernel_for), plan) if setup.outputs else plan


def _quantizes_dynamically(graph: Graph) -> bool:
    """In such a graph one last bit can move a scale or a zero point, and so every later value."""
    return any(type(n.op) is Quantize and n.inputs[1].constant is None for n in graph.walk())


def _kernel_for(node: Node, rewrites: _Rewrites) -> Kernel:
    op = node.op
    if isinstance(op, Composite) and not op.defines("evaluate"):
        return _decomposed(op, node, rewrites)
    kernel = kernels.bind(op, [v.type for v in node.inputs], [v.type for v in node.outputs])
    if isinstance(op, ControlFlow):
        plans = {subgraph: _plan(subgraph, rewrites) for subgraph in op.subgraphs}
        return partial(kernel, lambda subgraph, arguments: plans[subgraph](arguments))
    return kernel


def _decomposed(op: Composite, node: Node, rewrites: _Rewrites) -> Kernel:
    """Run a composite that has no kernel through its decomposition for the shapes at hand."""

    @lru_cache(_SHAPES_REMEMBERED)
    def plan(*types: Type) -> Plan | _Staged:
        b = Builder(op.name)
        b.origin = node.origin
        inputs = [b.input("operand", type) for type in types]
        operands = [
            fed if value.constant is None else b.constant(value.constant)
            for fed, value in zip(inputs, node.inputs, strict=True)
        ]
        results = expand(b, op, operands)
        return _plan(b.finish({str(i): value for i, value in enumerate(results)}), rewrites)

    def kernel(*operands: Any) -> Sequence[Any]:
        types = (
            TensorType.of(operand) if isinstance(value.type, TensorType) else value.type
            for operand, value in zip(operands, node.inputs, strict=True)
        )
        return plan(*types)(operands)

    return kernel
