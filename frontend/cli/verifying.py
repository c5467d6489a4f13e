"""``convert --verify``: a written model against its original, which takes one sample at a time."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import networkx
import numpy as np
from attrs import evolve, frozen

import frontend
import ir
from frontend.cli.feeds import FeedOptions
from frontend.cli.options import ModelOptions, Policy, parse_dims
from frontend.cli.random_feeds import choose_sizes, random_value
from frontend.cli.terminal import flag_hint, say, warn
from frontend.comparison.measuring import measure
from frontend.onnx_backend import required_inputs
from ir.core import dims

Values: TypeAlias = Mapping[str, Any]

_LEAST_SIZE = 3
_MOST_DRAWS = 20


class MismatchError(ir.Error):
    """The written model was not shown to agree with the original."""


@frozen
class Resizing:
    """One use of ``set_dim``."""

    before: ir.Graph
    after: ir.Graph
    size: int | str

    def _changed_axis(self, old: ir.Type, new: ir.Type) -> int | None:
        size = dims.symbol(self.size) if isinstance(self.size, str) else self.size
        pairs = enumerate(zip(old.shape or (), new.shape or (), strict=False))
        return next((axis for axis, (was, now) in pairs if was != now == size), None)

    def samples(self, feeds: Values) -> list[Values] | None:
        """The feeds of each sample, or None if the dim was only renamed or pinned."""
        olds, news = self.before.inputs, self.after.inputs
        found = {name: self._changed_axis(olds[name].type, news[name].type) for name in feeds}
        axes = {name: axis for name, axis in found.items() if axis is not None}
        if not any(olds[name].shape[axis] == 1 for name, axis in axes.items()):
            return None
        count = min(feeds[name].shape[axis] for name, axis in axes.items())
        return [
            {**feeds, **{name: feeds[name].take([i], axis) for name, axis in axes.items()}}
            for i in range(count)
        ]

    def expected(self, run_before: Callable[[Values], Values], feeds: Values) -> Values:
        samples = self.samples(feeds)
        if samples == []:
            raise MismatchError("a batch of no samples cannot be verified")
        results = list(map(run_before, samples or [feeds]))
        if samples is None and self.size != 1:
            return results[0]
        return {
            name: self._joined(old.type, self.after.outputs[name].type, [r[name] for r in results])
            for name, old in self.before.outputs.items()
        }

    def _joined(self, old: ir.Type, new: ir.Type, parts: Sequence[Any]) -> Any:
        if parts[0] is None or isinstance(parts[0], dict):
            return parts[0]
        if isinstance(old, ir.TensorType) or isinstance(new, ir.TensorType):
            if new.shape is not None and len(new.shape) == parts[0].ndim:
                return (
                    np.concatenate(parts, self._changed_axis(old, new) or 0)
                    if parts[1:]
                    else parts[0]
                )
            return np.stack(parts)
        if isinstance(old, ir.OptionalType):
            return self._joined(old.element, new.element, parts)
        if isinstance(old.element, ir.MapType):
            return [row for part in parts for row in part]
        return [self._joined(old.element, new.element, x) for x in zip(*parts, strict=True)]


def verify_file(
    source: ModelOptions,
    resizings: Sequence[Resizing],
    feeding: FeedOptions,
    tolerance: float | None,
    path: Path,
) -> None:
    written = frontend.convert(path, unsupported_dtypes="keep")
    original = evolve(source, unsupported_dtypes=Policy.KEEP).convert()
    if feeding.inputs:
        feeds: Values = feeding.feeds_for(written, source)
    else:
        feeds = _distinct_feeds(written, feeding, resizings)
    run_original: Callable[[Values], Values] = partial(_run_as, original, written)
    for resizing in resizings:
        run_original = partial(resizing.expected, run_original)
    try:
        expected = run_original(feeds)
    except (ir.InputError, ir.EvaluationError) as error:
        raise MismatchError(
            f"nothing was written, since the original fails on the samples: {error.message}",
            flag_hint("Give it others with {} or {}.", "input", "dim"),
        ) from error

    random, errors = _random_outputs(original), []
    for name, found in ir.run(written, feeds).items():
        difference = measure(expected[name], found, tolerance)
        if not difference.departs:
            errors.append(difference.error)
        elif name in random:
            warn(f"output {name!r} depends on random draws, and is not verified")
        else:
            raise MismatchError(
                f"nothing was written, since output {name!r} is not the original's: "
                f"{difference.detail}",
                flag_hint("If rounding explains that, allow it with {}.", "tolerance"),
            )
    if errors:
        count = f"{len(errors)} of {len(written.outputs)} outputs"
        say(f"verified {count}; the largest error is {max(errors):.2g}", "green")


def _run_as(original: ir.Graph, written: ir.Graph, feeds: Values) -> Values:
    """The original, with the written model's dtypes at its inputs and outputs."""
    outputs = ir.run(original, {n: _cast(x, original.inputs[n]) for n, x in feeds.items()})
    return {name: _cast(y, written.outputs[name]) for name, y in outputs.items()}


def _cast(data: Any, like: ir.Value) -> Any:
    if isinstance(data, dict):
        return {key: _cast(item, like) for key, item in data.items()}
    if isinstance(data, list):
        return [_cast(item, like) for item in data]
    return None if data is None else data.astype(like.dtype, copy=False)


def _distinct_feeds(graph: ir.Graph, feeding: FeedOptions, resizings: Sequence[Resizing]) -> Values:
    """Equal samples would hide a model that mixes them up, so draw again while there are any."""
    sizes = choose_sizes(graph, parse_dims(feeding.dim, graph), _LEAST_SIZE)
    random = np.random.default_rng(feeding.seed)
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


def _random_outputs(graph: ir.Graph) -> set[str]:
    draws = {node for node in graph.nodes if not node.op.pure}
    affected = draws.union(*(networkx.descendants(graph.nx, node) for node in draws))
    return {name for name, value in graph.outputs.items() if value.producer in affected}
