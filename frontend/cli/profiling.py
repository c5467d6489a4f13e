"""The tables of ``onnx-frontend run --profile``."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from frontend.cli.terminal import say, say_table, warn
from ir import Graph
from ir.runtime.fast.blas import blas_advice
from ir.runtime.interpreter import Timing, profile

_ROWS_SHOWN = 20


def say_profile(graph: Graph, feeds: Mapping[str, Any]) -> None:
    timings = profile(graph, feeds)
    say_table(("ms", "share", "steps", "op"), _rows(timings, lambda timing: timing.op))
    say_table(("ms", "share", "steps", "ONNX node"), _rows(timings, _nodes))
    say(f"the steps of a warm run took {sum(timing.seconds for timing in timings):.3f} s")
    if advice := blas_advice():
        warn(advice)


def _nodes(timing: Timing) -> str:
    labels = [f"{origin.label} ({origin.operator})" for origin in timing.origins]
    return " to ".join(labels[:1] + labels[1:][-1:]) or timing.op


def _rows(timings: Sequence[Timing], key: Callable[[Timing], str]) -> Iterator[tuple[object, ...]]:
    """The slowest groups, and then all the others as one."""
    groups = defaultdict(list)
    for timing in timings:
        groups[key(timing)].append(timing.seconds)
    ranked = sorted(groups.items(), key=lambda group: -sum(group[1]))
    if len(others := ranked[_ROWS_SHOWN:]) > 1:
        ranked[_ROWS_SHOWN:] = [(f"{len(others)} others", [s for _, part in others for s in part])]
    total = sum(timing.seconds for timing in timings) or 1
    for name, seconds in ranked:
        yield f"{1000 * sum(seconds):.3f}", f"{sum(seconds) / total:.1%}", len(seconds), name
