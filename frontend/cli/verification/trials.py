"""The inputs on which a written model is tried: several sizes of each open axis."""

from __future__ import annotations

import math
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

import ir
from frontend.cli.feeds import FeedOptions, with_sizes_fed
from frontend.cli.options import ModelOptions, parse_dims
from frontend.cli.random_feeds import choose_sizes, random_value
from frontend.cli.verification.resizing import Resizing, Values
from frontend.onnx_backend import required_inputs
from frontend.requirements import input_symbols
from ir.core import dims
from ir.core.types import VARYING

_FIRST_SIZE = 3
_LONG = 33  # past one stride of most networks
_MOST_ELEMENTS = 2**22
_MOST_DRAWS = 20


@frozen
class Trial:
    sizes: Mapping[str, int]
    feeds: Values

    def __str__(self) -> str:
        return ", ".join(f"{name}={size}" for name, size in self.sizes.items())

    def at(self, joint: str = " ") -> str:
        """The sizes, as the end of a message."""
        return f"{joint}at {self}" if self.sizes else ""


def plan_trials(
    graph: ir.Graph, source: ModelOptions, feeding: FeedOptions, resizings: Sequence[Resizing]
) -> list[Trial]:
    """The sizes asked for or small ones that differ, then the least, then larger ones."""
    given = feeding.feeds_for(graph, source) if feeding.inputs else None
    known = with_sizes_fed(parse_dims(feeding.dim, graph), graph, given or {})
    names = list(input_symbols(graph))
    first = choose_sizes(graph, known, {name: _FIRST_SIZE + i for i, name in enumerate(names)})
    batches = {str(r.size) for r in resizings}
    batches.update(str(size) for x in graph.inputs.values() for size in (x.type.shape or ())[:1])
    next_up = {name: size + 1 for name, size in first.items()}
    long = {n: s + _LONG * (n not in batches and n not in known) for n, s in next_up.items()}
    larger = long if _largest_input(graph, long) <= _MOST_ELEMENTS else next_up
    plans = [first, choose_sizes(graph, {}), choose_sizes(graph, {}, larger)]
    return [
        Trial(
            sizes,
            _drawn(graph, sizes, feeding.seed, resizings)
            if given is None
            else {name: _fitted(x, graph.inputs[name].type, sizes) for name, x in given.items()},
        )
        for index, sizes in enumerate(plans)
        if sizes not in plans[:index]
    ]


def _largest_input(graph: ir.Graph, sizes: Mapping[str, int]) -> int:
    shapes = (value.type.shape or () for value in graph.inputs.values())
    return max((math.prod(dims.evaluate(n, sizes) for n in shape) for shape in shapes), default=0)


def _fitted(feed: Any, type: ir.Type, sizes: Mapping[str, int]) -> Any:
    """Cut short or repeated, so that its elements stay of the kind that the model takes."""
    shapes = zip(type.shape or (), getattr(feed, "shape", ()), strict=False)
    for axis, (size, found) in enumerate(shapes):
        if isinstance(size, ir.Dim) and size != VARYING and 0 < found != size.evaluate(sizes):
            feed = feed.take(np.arange(size.evaluate(sizes)) % found, axis)
    return feed


def _drawn(
    graph: ir.Graph, sizes: Mapping[str, int], seed: int, resizings: Sequence[Resizing]
) -> Values:
    """Equal samples would hide a model that mixes them up, so draw again while there are any."""
    random = np.random.default_rng(seed)
    types = {name: graph.inputs[name].type for name in required_inputs(graph)}
    best: tuple[int, Values] = 0, {}
    for _ in range(_MOST_DRAWS):
        feeds = {name: random_value(name, type, sizes, random) for name, type in types.items()}
        samples = (resizings and resizings[-1].samples(feeds)) or [feeds]
        distinct = len({pickle.dumps(sample) for sample in samples})
        best = max(best, (distinct, feeds), key=lambda pair: pair[0])
        if distinct == len(samples):
            break
    return best[1]
