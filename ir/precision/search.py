"""``to_float16``: as much in float16 as the feeds show to be safe."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import field, frozen

from ir.core.dtypes import FLOAT16, FLOATS
from ir.core.errors import EvaluationError, InputError
from ir.core.graph import Graph, Node
from ir.precision.flow import Flow
from ir.precision.hazards import enclosed, hazards
from ir.precision.narrowing import MOVES, Narrower, Reason
from ir.precision.probing import Feeds, Ranges, Sensitivities, Watcher, error_of, evaluate

TOLERANCE = 0.01
_BISECTIONS = 6


@frozen
class Float16Report:
    graph: Graph
    errors: Mapping[str, float]
    """For each output, the worst over the feeds."""
    kept: Mapping[Node, str] = field(repr=False)
    """The nodes of the given graph that stay in float, in run order, each with its reason."""
    runs: int
    """How often the model was run on each of the feeds."""

    @property
    def error(self) -> float:
        return max(self.errors.values(), default=0.0)

    @property
    def weight_share(self) -> float:
        """The part of the bytes of float constants that are float16."""
        constants = (x.constant for node in self.graph.walk() for x in node.outputs)
        arrays = {id(x): x for x in constants if x is not None and x.dtype in FLOATS}.values()
        total = sum(x.nbytes for x in arrays)
        return sum(x.nbytes for x in arrays if x.dtype == FLOAT16) / total if total else 0.0


def to_float16(
    graph: Graph, feeds: Feeds | Iterable[Feeds], *, tolerance: float = TOLERANCE
) -> Graph:
    """The graph in float16, but for its inputs, its outputs and the nodes that need float.

    On ``feeds``, which are one dict or several, no output's error is over ``tolerance``.
    """
    return calibrate_float16(graph, feeds, tolerance=tolerance).graph


def calibrate_float16(
    graph: Graph, feeds: Feeds | Iterable[Feeds], *, tolerance: float = TOLERANCE
) -> Float16Report:
    """``to_float16``'s graph, with its error and what was kept in float."""
    samples = [feeds] if isinstance(feeds, Mapping) else list(feeds)
    if not samples:
        raise InputError("float16 is chosen by measurement, and there are no feeds")
    if not 0 <= tolerance < math.inf:
        raise InputError(f"the tolerance must be 0 or more, and finite, not {tolerance}")
    search = _Search(graph, samples)
    best = search.attempt([], Reason.ROUNDING)
    if best.error > tolerance:
        best = search.fewest_kept(tolerance)
    return Float16Report(best.graph, best.errors, best.kept, search.runs)


class _Search:
    def __init__(self, graph: Graph, samples: Sequence[Feeds]) -> None:
        self._graph, self._samples = graph, samples
        self._flow = Flow(graph)
        self._narrower = Narrower(graph, self._flow)
        self.runs = 0
        self._expected = self._run(graph, ranges := Ranges(self._flow))
        self._kept = ranges.kept() | hazards(self._flow)

    def _run(self, graph: Graph, watch: Watcher | None = None) -> list[dict[str, Any]]:
        self.runs += 1
        return [evaluate(graph, feeds, watch) for feeds in self._samples]

    def attempt(self, precise: Sequence[Node], reason: Reason) -> Float16Report:
        kept = dict(self._kept)
        kept |= {n: reason for n in precise if n not in kept or not kept[n].spares_weights}
        kept |= dict.fromkeys(enclosed(self._flow, kept), Reason.ENCLOSED)
        narrow = self._narrower.apply(kept)
        try:
            pairs = list(zip(self._expected, self._run(narrow), strict=True))
            errors = {n: max(error_of(x[n], y[n]) for x, y in pairs) for n in narrow.outputs}
        except EvaluationError:  # a rounding has moved an index or a size
            errors = dict.fromkeys(narrow.outputs, math.inf)
        shown = (n for n in self._flow.nodes if n in kept and not isinstance(n.op, MOVES))
        return Float16Report(narrow, errors, {n: kept[n].value for n in shown}, self.runs)

    def fewest_kept(self, tolerance: float) -> Float16Report:
        """Bisects how many of the most sensitive nodes to keep, on a logarithmic scale."""
        self._run(self._graph, sensitivities := Sensitivities(self._flow))
        self.runs += 1  # each node ran twice
        ranking = sensitivities.ranking()
        # Weights come first: kept nodes have theirs in float only if nothing less will do.
        reason, best = Reason.ROUNDING, self.attempt(ranking, Reason.ROUNDING)
        if best.error > tolerance:
            reason = Reason.PRECISION
        counts = sorted(set(np.geomspace(1, len(ranking), 2**_BISECTIONS).round().astype(int)))
        low, high = 0, len(counts) - 1
        while low < high:
            middle = (low + high) // 2
            if (tried := self.attempt(ranking[: counts[middle]], reason)).error <= tolerance:
                high, best = middle, tried
            else:
                low = middle + 1
        return best if best.error <= tolerance else self.attempt(ranking, reason)
