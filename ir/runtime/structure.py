"""The ops that do no arithmetic on tensors, which an executor runs for every backend."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from attrs import frozen

import ir.ops as ops
from ir.core import dims, dtypes, kernels
from ir.core.dtypes import BOOL, DType
from ir.core.errors import EvaluationError
from ir.core.graph import Node
from ir.core.kernels import Kernel
from ir.core.op import Op
from ir.core.types import format_shape
from ir.ops.containers.prefix import Prefix
from ir.runtime.closure import Closure
from ir.runtime.control import Control, Subroutine
from ir.runtime.placement import HostSizes, Placement, Reader, as_is
from ir.runtime.plan import Run
from ir.runtime.tracer import may_hold


def borrowed_kernels(op: Op) -> set[str]:
    """The backend's kernels with which a structural op cuts and joins tensors."""
    if isinstance(op, ops.SequenceJoin):
        return {"concat", "reshape"} if op.stack else {"concat"}
    if not isinstance(op, ops.Scan | ops.While):
        return set()
    stacking = {"concat", "reshape"} if len(op.types) > op.states else set()
    return stacking | ({"gather"} if isinstance(op, ops.Scan) else set())


@frozen
class Structure(Control):
    kernels: Mapping[str, Callable[..., Any]]
    placement: Placement
    index: DType

    def readers(self, node: Node) -> list[Reader]:
        place, positions = self.placement, range(len(node.inputs))
        steering: Sequence[int] = ()
        match op := node.op:
            case ops.Sizes():
                read = {source.operand for source in op.sources if not source.is_axis}
                return [place.to_sizes(node.inputs[i]) if i in read else as_is for i in positions]
            case ops.ShapeOf() | ops.SequenceLength() | ops.OptionalHas():
                return [as_is]
            case ops.MapEntries() | ops.ZipMaps():
                return list(map(place.to_host, node.inputs))
            case ops.Check():
                return list(map(place.to_condition, node.inputs))
            case ops.If():
                steering = [0]
            case ops.Scan() | ops.While():
                _, drivers, shapes, _ = op.parts(positions)
                steering = shapes if isinstance(op, ops.Scan) else [*drivers, *shapes]
            case ops.SequenceAt() | ops.SequenceInsert() | ops.SequenceErase():
                steering = positions[-1:]
        return [
            (place.to_size_operand if i in steering else place.to_backend)(value)
            for i, value in enumerate(node.inputs)
        ]

    def bind(self, node: Node, subroutines: Sequence[Subroutine]) -> Kernel:
        """A kernel that takes the run first."""
        match op := node.op:
            case ops.If() | ops.Scan() | ops.While():
                eager = self.kernel(node, subroutines).kernel
                return partial(self._traced_first, node, subroutines, eager)
            case ops.Sizes():
                limits = (0, 1) if op.dtype == BOOL else dtypes.finite_range(op.dtype)
                return partial(self._sizes, op, *limits)
            case ops.Check():
                return partial(self._check, op.message, node.place)
            case ops.ShapeOf():
                return lambda _, x: [HostSizes(tuple(x.shape), (len(x.shape),))]
            case ops.SequenceLength() | ops.OptionalHas():
                return lambda _, held: [HostSizes((int(op.evaluate(held)),), ())]
            case ops.SequenceJoin():
                return lambda _, items: [self._join(list(items), op.axis, op.stack)]
            case ops.MapEntries() | ops.ZipMaps():
                on_host = kernels.bind(op, (), [value.type for value in node.outputs])
                return lambda _, *arrays: on_host(*arrays)
        return lambda _, *operands: [op.evaluate(*operands)]

    def _sizes(self, op: ops.Sizes, low: int, high: int, _: Run, *operands: Any) -> list[HostSizes]:
        known = {}
        for source in op.sources:
            operand = operands[source.operand]
            sizes = operand.shape if source.is_axis else operand.items
            known[source.variable.name] = sizes[source.index]
        items = []
        for formula in op.formulas:
            size = dims.evaluate(formula, known, self.placement.tracer.compute)
            wraps = isinstance(size, int) and not low <= size <= high
            items.append((size - low) % (high - low + 1) + low if wraps else size)
        return [HostSizes(tuple(items), op.shape)]

    def _check(self, message: str, place: str, _: Run, truths: Sequence[Any]) -> tuple[()]:
        for truth in truths:
            if not may_hold(truth, self.placement.tracer, lambda: f"{place}: {message}"):
                raise EvaluationError(message)
        return ()

    def _traced_first(
        self, node: Node, bodies: Sequence[Subroutine], eager: Kernel, run: Run, *operands: Any
    ) -> Sequence[Any]:
        """The tracer's own control flow, if it has any for this node."""
        op, tracer = node.op, self.placement.tracer
        inner = Run(run.constants, run.key, False, run.trips)
        if isinstance(op, ops.If):
            condition, (first, second) = operands[0], op.arguments(operands[1:])
            results = None
            if not isinstance(condition, int):
                then = Closure(partial(_listed_results, bodies[0]), inner, first)
                otherwise = Closure(partial(_listed_results, bodies[1]), inner, second)
                results = tracer.branch(node, condition, then, otherwise)
            return eager(run, *operands) if results is None else results
        assert isinstance(op, ops.Scan | ops.While)
        state, drivers, _, captures = op.parts(operands)

        def scanning(run: Run, captures: Any, trip: Any, state: Any, slices: Any) -> Any:
            results = _listed_results(bodies[0], run.on_trip(trip), [*state, *slices, *captures])
            return results[: op.states], results[op.states :]

        def looping(run: Run, captures: Any, trip: Any, state: Any) -> tuple[Any, Any, Any]:
            state, rest = scanning(run, captures, trip, state, [trip])
            return state, rest[:-1], rest[-1]

        if isinstance(op, ops.Scan):
            body = Closure(scanning, inner, captures)
            found = tracer.scan(node, body, _listed(state), list(drivers))
        else:
            body = Closure(looping, inner, captures)
            found = tracer.while_loop(node, body, _listed(state), *drivers)
        return eager(run, *operands) if found is None else [*found[0], *found[1]]

    def slices(self, scanned: Sequence[Any], trip: int) -> list[Any]:
        index = self.counter(trip, self.index)
        return [self.kernels["gather"](x, index) for x in scanned]

    def counter(self, trip: int, dtype: DType) -> Any:
        return self.placement.tensor(HostSizes((trip,), ()), dtype)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        return self.placement.tensor(HostSizes((), shape), dtype)

    def stack(self, items: Sequence[Any]) -> Any:
        return self._join(items, 0, stack=True)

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
                    shapes = f"{format_shape(shape)} and {format_shape(item.shape)}"
                    raise EvaluationError(f"items of the shapes {shapes} cannot be stacked")
            items = [self.kernels["reshape"](x, (*shape[:axis], 1, *shape[axis:])) for x in items]
        return self.kernels["concat"](*items, axis=axis)


def _listed(values: Sequence[Any]) -> list[Any]:
    """A tracer sees each sequence as a plain list."""
    return [list(held) if isinstance(held, Prefix) else held for held in values]


def _listed_results(body: Subroutine, run: Run, arguments: Sequence[Any]) -> list[Any]:
    return _listed(body(run, arguments))
