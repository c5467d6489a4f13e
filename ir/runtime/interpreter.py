"""The reference interpreter."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ir.core.errors import EvaluationError
from ir.core.graph import Graph, Node, Origin
from ir.core.op import read_only
from ir.ops.containers.prefix import Prefix
from ir.runtime.feeds import check_feeds
from ir.runtime.plan.chain import Chain
from ir.runtime.plan.planner import plan_for
from ir.runtime.plan.steps import Observer, Run, Timer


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
    plan = plan_for(graph, optimize)
    with np.errstate(all="ignore"):
        return plan(Run(), arguments, observe, timer)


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
