"""What a re-batched graph must give, worked out from runs of the old one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import frozen

import ir
from ir.core import dims

Values: TypeAlias = Mapping[str, Any]
Runner: TypeAlias = Callable[[Values], Values]


class MismatchError(ir.Error):
    """The written model was not shown to agree with the original."""


@frozen
class Resizing:
    """One use of ``set_dim``. It is told by the graphs' types alone, and so checks the pass."""

    before: ir.Graph
    after: ir.Graph
    size: int | str

    def _changed_axis(self, old: ir.Type, new: ir.Type) -> int | None:
        size = dims.symbol(self.size) if isinstance(self.size, str) else self.size
        pairs = enumerate(zip(old.shape or (), new.shape or (), strict=False))
        return next((axis for axis, (was, now) in pairs if was != now == size), None)

    def _batch(self, feeds: Values) -> tuple[dict[str, int], int, int] | None:
        """Each input's axis, the old batch size and the new; None if nothing was re-batched."""
        olds, news = self.before.inputs, self.after.inputs
        found = {name: self._changed_axis(olds[name].type, news[name].type) for name in feeds}
        axes = {name: axis for name, axis in found.items() if axis is not None}
        for name, axis in axes.items():
            if isinstance(rows := olds[name].shape[axis], int):
                return axes, rows, feeds[name].shape[axis]
        return None

    def samples(self, feeds: Values, rows: int = 1) -> list[Values]:
        """The feeds, so many rows at a time. The last are filled up from the first."""
        if not (batch := self._batch(feeds)):
            return [feeds]
        axes, _, count = batch
        groups = (np.arange(start, start + rows) % count for start in range(0, count, rows))
        return [
            {**feeds, **{name: feeds[name].take(group, axis) for name, axis in axes.items()}}
            for group in groups
        ]

    def expected(self, run_before: Runner, feeds: Values) -> Values:
        _, rows, count = (batch := self._batch(feeds)) or ({}, 1, 1)
        if not count:
            raise MismatchError("a batch of no samples cannot be verified")
        results = list(map(run_before, self.samples(feeds, rows)))
        if batch is None and self.size != 1:
            return results[0]
        expected = {}
        for name, old in self.before.outputs.items():
            types, parts = (old.type, self.after.outputs[name].type), [r[name] for r in results]
            if rows == 1:
                expected[name] = self._joined(*types, parts)
            else:
                expected[name] = _first_rows(*types, parts, rows, count)
        return expected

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


def _first_rows(old: ir.Type, new: ir.Type, parts: Sequence[Any], rows: int, count: int) -> Any:
    """``count`` rows of results that have ``rows`` each. If no axis changed, the rows share it."""
    for axis, (was, now) in enumerate(zip(old.shape or (), new.shape or (), strict=False)):
        if was != now:
            length = parts[0].shape[axis] // rows * count
            return np.concatenate(parts, axis).take(np.arange(length), axis)
    return parts[0]
