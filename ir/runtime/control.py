"""Running branches and loops, trip by trip."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ir.core.dtypes import DType
from ir.core.errors import EvaluationError
from ir.core.graph import Node
from ir.core.types import format_shape
from ir.ops.control import If, Scan, While
from ir.runtime.plan import Run, WithRun

Subroutine: TypeAlias = Callable[[Run, Sequence[Any]], Sequence[Any]]


class Control:
    """On NumPy's arrays. A backend replaces the last four methods."""

    def kernel(self, node: Node, subroutines: Sequence[Subroutine]) -> WithRun:
        methods: dict[type, Any] = {If: self.branch, Scan: self.scan, While: self.while_loop}
        return WithRun(partial(methods[type(node.op)], node.op, *subroutines))

    def branch(
        self, op: If, then: Subroutine, otherwise: Subroutine, run: Run, *operands: Any
    ) -> Sequence[Any]:
        first, second = op.arguments(operands[1:])
        return then(run, first) if operands[0] else otherwise(run, second)

    def scan(self, op: Scan, body: Subroutine, run: Run, *operands: Any) -> Sequence[Any]:
        state, scanned, shapes, captures = op.parts(operands)
        rows, draws = [], not op.pure
        for trip in range(scanned[0].shape[0]):
            arguments = [*state, *self.slices(scanned, trip), *captures]
            results = body(run.on_trip(trip) if draws else run, arguments)
            state = results[: op.states]
            if shapes:
                rows.append(results[op.states :])
        return [*state, *self._stacks(op, rows, shapes)]

    def while_loop(self, op: While, body: Subroutine, run: Run, *operands: Any) -> Sequence[Any]:
        state, (condition, limit), shapes, captures = op.parts(operands)
        rows, draws, dtype = [], not op.pure, [*op.body.inputs.values()][op.states].dtype
        for trip in range(int(limit)):
            if not condition:
                break
            arguments = [*state, self.counter(trip, dtype), *captures]
            *results, condition = body(run.on_trip(trip) if draws else run, arguments)
            state = results[: op.states]
            if shapes:
                rows.append(results[op.states :])
        return [*state, *self._stacks(op, rows, shapes)]

    def _stacks(
        self, op: Scan | While, rows: Sequence[Sequence[Any]], shapes: Sequence[Any]
    ) -> list[Any]:
        if not rows:
            stacks = zip(shapes, op.types[op.states :], strict=True)
            return [self.empty((0, *shape), type.dtype) for shape, type in stacks]
        for row in rows:
            for first, item in zip(rows[0], row, strict=True):
                if item.shape != first.shape:
                    raise EvaluationError(
                        "an item that is stacked must keep its shape from trip to trip, but "
                        f"{format_shape(first.shape)} became {format_shape(item.shape)}"
                    )
        return [self.stack(items) for items in zip(*rows, strict=True)]

    def slices(self, scanned: Sequence[Any], trip: int) -> list[Any]:
        return [x[trip, ...] for x in scanned]

    def counter(self, trip: int, dtype: DType) -> Any:
        return np.array(trip, dtype)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        return np.empty(shape, dtype)

    def stack(self, items: Sequence[Any]) -> Any:
        return np.stack(items)
