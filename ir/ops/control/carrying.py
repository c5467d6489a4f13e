"""Taking a batch across the edge of a subgraph, where each value must always hold it alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from ir.core.dims import Size
from ir.core.emitter import Emitter
from ir.core.graph import Graph, Value
from ir.ops.batching import Batched


class BatchInliner(Protocol):
    """Emits a subgraph's nodes for a whole batch."""

    def __call__(
        self, b: Emitter, graph: Graph, arguments: Sequence[Batched], /
    ) -> list[Batched]: ...


class _NoLongerSharedError(Exception):
    """What has been traced took a value to be shared, and it is not."""


class Carrier:
    """Remembers, for each result of a control-flow op, which axis is the batch's, if any."""

    def __init__(self, count: Size) -> None:
        self._count = count
        self.axes: dict[int, int | None] = {}

    def pack(self, b: Emitter, results: Sequence[Batched]) -> list[Value]:
        """The first results as plain values, laid out as they were the first time."""
        axes = self.axes
        late = {i: x.axis for i, x in enumerate(results) if axes.setdefault(i, x.axis) is None}
        if any(axis is not None for axis in late.values()):
            axes.update(late)
            raise _NoLongerSharedError
        pairs = zip(results, axes.values(), strict=False)
        return [x.value if axis is None else x.stacked(b, axis) for x, axis in pairs]

    def unpack(self, values: Sequence[Value], states: int | None = None) -> list[Batched]:
        """The values after the first ``states``, if that is given, are a loop's stacked items."""
        plain = [Batched(value, self._count, self.axes[i]) for i, value in enumerate(values)]
        return plain[:states] + [x.like(x.value, 1) for x in plain[len(plain[:states]) :]]

    def settle(self, emit: Callable[[], Sequence[Value]]) -> Sequence[Value]:
        """The results of ``emit``, which starts again whenever ``pack`` finds more to batch."""
        while True:
            try:
                return emit()
            except _NoLongerSharedError:
                continue
