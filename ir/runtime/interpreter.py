"""The reference interpreter: a plan whose kernels are the ops' own, on NumPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ir.building.stand_ins import StandInBuilder
from ir.core import kernels
from ir.core.collector import rare_collections
from ir.core.dtypes import INT64, DType
from ir.core.errors import EvaluationError
from ir.core.graph import Graph, Node, Origin
from ir.core.kernels import Kernel
from ir.core.op import Composite, read_only
from ir.core.types import TensorType, Type
from ir.ops import Quantize, RandomUniform
from ir.ops.containers.prefix import Prefix
from ir.passes.lowering import expand
from ir.runtime.control import Control
from ir.runtime.fast import rules
from ir.runtime.fast.chain import Chain
from ir.runtime.fast.memory import recycle_large_arrays
from ir.runtime.feeds import check_feeds
from ir.runtime.hoisting import Staged
from ir.runtime.plan import Observer, Plan, Program, Run, Timer, WithRun


class _Rewrites(Enum):
    NONE = auto()
    EXACT = auto()
    ALL = auto()


_PLANS: WeakKeyDictionary[Graph, dict[_Rewrites, Plan | Staged]] = WeakKeyDictionary()
_SHAPES_REMEMBERED = 16


def run(
    graph: Graph,
    feeds: Mapping[str, Any] | None = None,
    *,
    observe: Observer | None = None,
    optimize: bool = True,
) -> dict[str, Any]:
    """Evaluate the graph, and return its outputs by name.

    ``observe(value, result)`` sees every value of the top graph, op by op. With it, or with
    ``optimize=False``, each op runs by its plain definition.
    """
    results = _evaluate(graph, feeds, optimize and observe is None, observe and _shielded(observe))
    seen: set[int] = set()
    outputs = dict(zip(graph.outputs, results, strict=True))
    for name, value in graph.outputs.items():
        try:
            outputs[name] = _owned(outputs[name], seen)
        except (MemoryError, ValueError) as error:  # until now, a broadcast took no memory
            raise EvaluationError(f"{value.producer.place}: {error}") from error
    return outputs


def run_intercepted(
    graph: Graph,
    feeds: Mapping[str, Any],
    intercept: Callable[[Node, Kernel, Sequence[Any]], Sequence[Any]],
) -> dict[str, Any]:
    """Evaluate each op, in subgraphs too, by ``intercept(node, kernel, operands)``."""

    def plan(graph: Graph) -> Plan:
        return Plan(Program.of(graph), kernel_for)

    def kernel_for(node: Node) -> Kernel | WithRun:
        own = (
            Control().kernel(node, list(map(plan, node.op.subgraphs)))
            if node.op.subgraphs
            else _kernel_for(node, _Rewrites.NONE, graph.index_dtype)
        )
        if isinstance(own, WithRun):
            return WithRun(lambda run, *given: intercept(node, partial(own.kernel, run), given))
        return lambda *given: intercept(node, own, given)

    with np.errstate(all="ignore"):
        results = plan(graph)(Run(), check_feeds(graph, feeds))
    return dict(zip(graph.outputs, map(_shown, results), strict=True))


class Timing(NamedTuple):
    """One step of a run. A fused step has several origins, and a loop's time includes its body."""

    op: str
    origins: tuple[Origin, ...]
    seconds: float


def profile(graph: Graph, feeds: Mapping[str, Any] | None = None) -> list[Timing]:
    """Run the graph as ``run`` does, and time each step."""
    timings = []

    def record(node: Node, seconds: float) -> None:
        parts = node.op.links if isinstance(node.op, Chain) else [node]
        names = "+".join(dict.fromkeys(part.op.name for part in parts))
        origins = tuple(dict.fromkeys(part.origin for part in parts if part.origin))
        timings.append(Timing(names, origins, seconds))

    _evaluate(graph, feeds, optimize=True, timer=record)
    return timings


def _evaluate(
    graph: Graph,
    feeds: Mapping[str, Any] | None,
    optimize: bool,
    observe: Observer | None = None,
    timer: Timer | None = None,
) -> list[Any]:
    arguments = check_feeds(graph, {} if feeds is None else feeds)
    plan = _plan(graph, _Rewrites.ALL if optimize else _Rewrites.NONE)
    with np.errstate(all="ignore"):
        return plan(Run(), arguments, observe, timer)


def _plan(graph: Graph, rewrites: _Rewrites) -> Plan | Staged:
    plans = _PLANS.setdefault(graph, {})
    if rewrites not in plans:
        plans[rewrites] = _new_plan(graph, rewrites)
    return plans[rewrites]


@rare_collections()
def _new_plan(graph: Graph, rewrites: _Rewrites) -> Plan | Staged:
    if rewrites is _Rewrites.ALL and _quantizes_dynamically(graph):
        rewrites = _Rewrites.EXACT
    kernel_for = partial(_kernel_for, rewrites=rewrites, indices=graph.index_dtype)
    if rewrites is _Rewrites.NONE:
        return Plan(Program.of(graph), kernel_for)
    recycle_large_arrays()
    setup, main = rules.optimize(graph, exact=rewrites is _Rewrites.EXACT)
    plan = Plan(main, kernel_for)
    return Staged(Plan(setup, kernel_for), plan) if setup.outputs else plan


def _quantizes_dynamically(graph: Graph) -> bool:
    """In such a graph one last bit can move a scale or a zero point, and so every later value."""
    return any(type(n.op) is Quantize and n.inputs[1].constant is None for n in graph.walk())


def _kernel_for(node: Node, rewrites: _Rewrites, indices: DType) -> Kernel | WithRun:
    op = node.op
    if isinstance(op, Composite) and not op.defines("evaluate"):
        return _decomposed(op, node, rewrites, indices)
    if op.subgraphs:
        return Control().kernel(node, [_plan(subgraph, rewrites) for subgraph in op.subgraphs])
    if isinstance(op, RandomUniform):
        return WithRun(lambda run, shape: [np.asarray(op.evaluate(shape, run.trips))])
    return kernels.bind(op, [v.type for v in node.inputs], [v.type for v in node.outputs])


def _decomposed(op: Composite, node: Node, rewrites: _Rewrites, indices: DType) -> WithRun:
    """Run a composite that has no kernel through its decomposition for the shapes at hand."""

    @lru_cache(_SHAPES_REMEMBERED)
    def plan(*types: Type) -> Plan | Staged:
        b = StandInBuilder(op.name, stand_ins={INT64: indices})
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


def _shielded(observe: Observer) -> Observer:
    return lambda value, x: observe(value, _shown(x))


def _shown(result: Any) -> Any:
    if isinstance(result, Prefix):
        return list(result)
    return read_only(result) if isinstance(result, np.ndarray) else result


def _owned(result: Any, seen: set[int]) -> Any:
    """A result that shares memory with no feed, no constant and no other result."""
    if isinstance(result, list | Prefix):
        return [_owned(item, seen) for item in result]
    if isinstance(result, dict):
        return {key: _owned(item, seen) for key, item in result.items()}
    if not isinstance(result, np.ndarray):
        return result
    owner = id(result if result.base is None else result.base)
    if owner in seen or not (result.flags.writeable and result.flags.c_contiguous):
        return result.copy()
    seen.add(owner)
    return result
