"""Runs that measure: how large each value is, what rounding does to it, and the outputs' error."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from attrs import evolve

from ir import ops
from ir.core.deviation import relative_errors, unequal_places
from ir.core.dtypes import FLOAT16, FLOAT32, FLOATS
from ir.core.graph import Graph, Node, Value
from ir.core.kernels import Kernel, bind
from ir.precision.flow import Flow, floats
from ir.precision.narrowing import LARGEST, LEAST_NORMAL, MOVES, Reason, peak
from ir.runtime.interpreter import run_intercepted

Feeds: TypeAlias = Mapping[str, Any]
Watcher: TypeAlias = Callable[[Node, Kernel, Sequence[Any], Sequence[Any]], None]

HEADROOM = 8
_EXAGGERATION = 8
"""Errors add up along a graph, so a tie that one rounding does not tip may still be tipped."""


def evaluate(graph: Graph, feeds: Feeds, watch: Watcher | None = None) -> dict[str, Any]:
    """Every run makes the same random draws, so that two runs can be compared."""
    seeds = count()

    def intercept(node: Node, kernel: Kernel, operands: Sequence[Any]) -> Sequence[Any]:
        if isinstance(node.op, ops.RandomUniform) and node.op.seed is None:
            kernel = bind(evolve(node.op, seed=next(seeds)), [], [node.outputs[0].type])
        results = kernel(*operands)
        if watch:
            watch(node, kernel, operands, results)
        return results

    return run_intercepted(graph, feeds, intercept)


def error_of(expected: Any, found: Any) -> float:
    """Relative to the largest float; for other dtypes, the share of the elements that differ."""
    if isinstance(expected, dict):
        if expected.keys() != found.keys():
            return math.inf
        expected, found = list(expected.values()), [found[key] for key in expected]
    if expected is None or found is None:
        return 0.0 if expected is found else math.inf
    if isinstance(expected, list):
        errors = map(error_of, expected, found) if len(expected) == len(found) else [math.inf]
        return max(errors, default=0.0)
    expected, found = np.asarray(expected), np.asarray(found)
    if expected.shape != found.shape:
        return math.inf
    if not (unequal := unequal_places(expected, found)).size:
        return 0.0
    if expected.dtype in FLOATS:
        return float(relative_errors(expected, found, unequal).max())
    return float(unequal.size / expected.size)


class Ranges:
    """A watcher that notes the largest magnitude of each float, on each run and trip."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._reached: set[Node] = set()
        self._faults: dict[Value, Reason] = {}

    def __call__(
        self, node: Node, _: Kernel, operands: Sequence[Any], results: Sequence[Any]
    ) -> None:
        self._reached.add(node)
        arrays = dict(zip((*node.inputs, *node.outputs), (*operands, *results), strict=True))
        for value in floats(arrays):
            if value.producer is node or isinstance(value.producer.op, ops.Input):
                self._note(value, peak(arrays[value]))

    def _note(self, value: Value, size: float) -> None:
        # An exponential needs the room to have its argument doubled.
        room = max(HEADROOM, size) if isinstance(value.producer.op, ops.Exp) else HEADROOM
        if size * room > LARGEST:
            self._faults[value] = Reason.OVERFLOW
        elif 0 < size < LEAST_NORMAL:
            self._faults.setdefault(value, Reason.UNDERFLOW)

    def kept(self) -> dict[Node, Reason]:
        flow = self._flow
        kept = {node: Reason.UNREACHED for node in flow.nodes if node not in self._reached}
        for value, reason in self._faults.items():
            kept |= dict.fromkeys([*flow.makers(value), *flow.readers(value)], reason)
        return kept


class Sensitivities:
    """A watcher that runs each node again on rounded operands, and notes how far it moves."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._probed = {n for n in flow.nodes if n.op.pure and not isinstance(n.op, MOVES)}
        self._errors: defaultdict[Node, float] = defaultdict(float)

    def __call__(
        self, node: Node, kernel: Kernel, operands: Sequence[Any], results: Sequence[Any]
    ) -> None:
        if node in self._probed and (wide := floats(node.inputs)):
            pairs = zip(node.inputs, operands, strict=True)
            moved = kernel(*(_rounded(x) if value in wide else x for value, x in pairs))
            error = max(map(error_of, results, moved), default=0.0)
            self._errors[node] = max(self._errors[node], min(error, 1.0))

    def ranking(self) -> list[Node]:
        """The worst first. A node is of no use in float unless those that feed it are too."""
        scores = {node: self._errors[node] for node in self._flow.nodes}
        for node in reversed(self._flow.nodes):
            inherited = scores[node] * (0.999 if isinstance(node.op, MOVES) else 0.7)
            for maker in self._flow.makers(*floats(node.inputs)):
                scores[maker] = max(scores[maker], inherited)
        return sorted(scores, key=scores.__getitem__, reverse=True)


def _rounded(x: Any) -> Any:
    error = x.astype(FLOAT16).astype(FLOAT32) - x
    return np.where(np.isfinite(error), x + _EXAGGERATION * error, x)
