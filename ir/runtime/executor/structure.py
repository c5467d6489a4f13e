"""The ops that do no arithmetic on tensors, which an executor runs for every backend."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from attrs import frozen

from ir.core.dtypes import INT64
from ir.core.errors import EvaluationError
from ir.core.graph import Graph, Node
from ir.core.kernels import Kernel, bind
from ir.core.op import Op
from ir.core.types import spell_shape
from ir.ops.containers import optionals, sequences
from ir.ops.control import If, Scan, While
from ir.ops.maps import MapEntries, ZipMaps
from ir.ops.sizes import Check, Sizes
from ir.ops.trips import on_trip
from ir.runtime.executor.memory import ON_HOST, Memory, Reader, as_is

Subroutine: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]

_POSITIONED = (sequences.SequenceAt, sequences.SequenceInsert, sequences.SequenceErase)
_WRAPPING = (
    sequences.SequenceOf,
    optionals.OptionalOf,
    optionals.OptionalEmpty,
    optionals.OptionalGet,
)


def borrowed_kernels(op: Op) -> set[str]:
    """The backend's kernels with which a structural op cuts and joins tensors."""
    if isinstance(op, sequences.SequenceJoin):
        return {"concat", "reshape"} if op.stack else {"concat"}
    if not isinstance(op, Scan | While):
        return set()
    stacking = {"concat", "reshape"} if len(op.types) > op.states else set()
    return stacking | ({"gather"} if isinstance(op, Scan) else set())


@frozen
class Structure:
    kernels: Mapping[str, Callable[..., Any]]
    memory: Memory

    def readers(self, node: Node) -> list[Reader]:
        op, to_host, to_backend = node.op, self.memory.to_host, self.memory.to_backend
        if isinstance(op, Sizes):
            read = {source.operand for source in op.sources if not source.is_axis}
            return [to_host(v) if i in read else as_is for i, v in enumerate(node.inputs)]
        if isinstance(op, Check | MapEntries | ZipMaps):
            return list(map(to_host, node.inputs))
        if isinstance(op, ON_HOST):
            return [as_is] * len(node.inputs)
        deciding = _deciding_operands(op, len(node.inputs))
        return [(to_host if i in deciding else to_backend)(v) for i, v in enumerate(node.inputs)]

    def kernel(self, node: Node, subroutine: Callable[[Graph], Subroutine]) -> Kernel:
        match op := node.op:
            case If():
                return partial(_branch, op, list(map(subroutine, op.subgraphs)))
            case Scan():
                return partial(self._scan, op, subroutine(op.body))
            case While():
                return partial(self._while, op, subroutine(op.body))
            case sequences.SequenceJoin():
                return lambda items: [self._join(list(items), op.axis, op.stack)]
        if isinstance(op, (*_POSITIONED, *_WRAPPING)):
            return lambda *operands: [op.evaluate(*operands)]
        return bind(op, (), [value.type for value in node.outputs])

    def _scan(self, op: Scan, body: Subroutine, *operands: Any) -> list[Any]:
        state, scanned, shapes, captures = op.parts(operands)
        rows = []
        for trip in range(scanned[0].shape[0]):
            index = self.memory.upload(np.array(trip, INT64))
            slices = [self.kernels["gather"](x, index) for x in scanned]
            with on_trip(trip):
                results = body([*state, *slices, *captures])
            state = results[: op.states]
            rows += [results[op.states :]] if shapes else []
        return [*state, *self._stacks(op, rows, shapes)]

    def _while(self, op: While, body: Subroutine, *operands: Any) -> list[Any]:
        state, (condition, limit), shapes, captures = op.parts(operands)
        rows = []
        for trip in range(int(limit)):
            if not condition:
                break
            with on_trip(trip):
                *results, again = body(
                    [*state, self.memory.upload(np.array(trip, INT64)), *captures]
                )
            state, condition = results[: op.states], self.memory.array(again)
            rows += [results[op.states :]] if shapes else []
        return [*state, *self._stacks(op, rows, shapes)]

    def _stacks(
        self, op: Scan | While, rows: Sequence[Sequence[Any]], shapes: Sequence[Any]
    ) -> list[Any]:
        if rows:
            return [self._join(items, 0, stack=True) for items in zip(*rows, strict=True)]
        stacks = zip(shapes, op.types[op.states :], strict=True)
        return [self.memory.upload(np.empty((0, *shape), type.dtype)) for shape, type in stacks]

    def _join(self, items: Sequence[Any], axis: int, stack: bool) -> Any:
        if not items:
            raise EvaluationError("an empty sequence cannot be joined into a tensor")
        shape = tuple(items[0].shape)
        rank = len(shape) + stack
        if not -rank <= axis < rank:
            raise EvaluationError(f"axis {axis} is out of range for rank {rank}")
        axis %= rank
        if stack:
            for item in items:
                if tuple(item.shape) != shape:
                    shapes = f"{spell_shape(shape)} and {spell_shape(item.shape)}"
                    raise EvaluationError(f"items of the shapes {shapes} cannot be stacked")
            items = [self.kernels["reshape"](x, (*shape[:axis], 1, *shape[axis:])) for x in items]
        return self.kernels["concat"](*items, axis=axis)


def _deciding_operands(op: Op, count: int) -> Sequence[int]:
    """The positions of the operands that steer the op, and so are read on the host."""
    if isinstance(op, Scan | While):
        _, drivers, shapes, _ = op.parts(range(count))
        return shapes if isinstance(op, Scan) else [*drivers, *shapes]
    if isinstance(op, If):
        return [0]
    return [count - 1] if isinstance(op, _POSITIONED) else []


def _branch(
    op: If, branches: Sequence[Subroutine], condition: Any, *captures: Any
) -> Sequence[Any]:
    taken = 0 if condition else 1
    return branches[taken](op.arguments(captures)[taken])
