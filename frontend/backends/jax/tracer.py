"""How the executor's sizes, checks and control flow become JAX's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import ir
from frontend.backends.jax import faults
from frontend.backends.jax.sizes import Count, TracedSizeError, compute, is_traced

_MOST_SCANNED_TRIPS = 1024
"""A loop with a limit up to this is a ``scan``, which unlike ``while_loop`` has a gradient."""

_NEEDS_A_VALUE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


class JaxTracer(ir.Tracer):
    def __init__(self) -> None:
        self.steering: set[ir.Node] = set()
        """The nodes that run at once, even under ``jit``, if their operands are known."""

    def is_traced(self, tensor: Any) -> bool:
        return is_traced(tensor)

    def sizes(self, tensor: Any) -> Sequence[Any]:
        return list(tensor.astype(int).reshape(-1))

    def tensor(self, sizes: Sequence[Any], shape: tuple[int, ...], dtype: Any) -> Any:
        if not sizes:
            return jnp.zeros(shape, dtype)
        if all(isinstance(size, int) for size in sizes):
            return None
        return jnp.stack([jnp.asarray(size).astype(dtype) for size in sizes]).reshape(shape)

    def compute(self, function: str, *sizes: Any) -> Any:
        return compute(function, *sizes)

    def check(self, holds: Any, message: str) -> None:
        faults.current().require(holds, message)

    def perform(self, node: ir.Node, step: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        faults.current().place = node.place
        try:
            with jax.ensure_compile_time_eval() if node in self.steering else nullcontext():
                results = step()
        except _NEEDS_A_VALUE as error:
            is_loop = isinstance(node.op, ir.ops.While | ir.ops.Scan)
            what = "the size of the loop's result depends" if is_loop else "a size depends"
            raise TracedSizeError(f"{what} on the data") from error
        if results and isinstance(results[0], Count) and not _only_counts_trips(node.outputs[0]):
            raise TracedSizeError
        return results

    def branch(
        self, node: ir.Node, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> Sequence[Any]:
        outer, taken, entered = faults.current(), jnp.asarray(condition) != 0, []

        def traced(branch: Callable[[], Any]) -> tuple[Any, Any]:
            entered.append(branch)
            with faults.collecting(outer.numbers) as inner:
                return branch(), inner.first

        try:
            results, first = lax.cond(taken, partial(traced, then), partial(traced, otherwise))
        except TypeError as error:
            raise TracedSizeError("the branch that is taken decides a shape") from error
        except ir.EvaluationError as error:
            if needs_values(error):
                raise
            # At these sizes one branch can only fail, so the run has to take the other.
            is_then = entered[-1] is then
            outer.require(taken != is_then, error.message)
            return list(otherwise() if is_then else then())
        outer.merge(first)
        return list(results)

    def scan(
        self, node: ir.Node, body: Callable[..., Any], state: list[Any], scanned: list[Any]
    ) -> Any:
        outer = faults.current()

        def trip(carry: Any, slices: Any) -> Any:
            count, state, first = carry
            with faults.collecting(outer.numbers, first) as inner:
                state, items = body(count, state, slices)
            return (count + 1, state, inner.first), items

        def counted(count: Any, state: Any) -> Any:
            return *body(count, state, [count]), True

        if isinstance(scanned[0], Count):
            return _repeat(counted, state, True, *scanned[0].shape, node.inputs[len(state)].dtype)
        if scanned[0].shape[0] == 0:
            return None
        try:
            (_, state, first), stacks = lax.scan(trip, (0, state, faults.NO_FAULT), scanned)
        except (TypeError, ir.EvaluationError):  # unrolled, shapes may differ from trip to trip
            return None
        outer.merge(first)
        return state, stacks

    def while_loop(
        self, node: ir.Node, body: Callable[..., Any], state: list[Any], condition: Any, limit: Any
    ) -> Any:
        # Python's loop has a gradient, and can stack as many items as the data says.
        if faults.current().is_eager or len(node.outputs) > len(state):
            return None
        return _repeat(body, state, condition, limit, node.inputs[len(state) + 1].dtype)

    def seed(self, seed: int | None, key: Any, site: int, trips: tuple[Any, ...]) -> Any:
        if seed is None:
            key = jax.random.fold_in(jax.random.key(0) if key is None else key, site)
        else:
            key = jax.random.key(np.uint32(seed))
        for trip in trips:
            key = jax.random.fold_in(key, trip)
        return key


def _repeat(body: Callable[..., Any], state: Any, condition: Any, limit: Any, dtype: Any) -> Any:
    """A loop that stacks nothing. It ends at a fault, after which it might never."""
    outer = faults.current()

    def goes_on(carry: Any) -> Any:
        count, _, again, first = carry
        return again & (count < jnp.asarray(limit, dtype)) & (first == 0)

    def trip(carry: Any) -> Any:
        count, state, _, first = carry
        with faults.collecting(outer.numbers, first) as inner:
            state, _, again = body(count, state)
        return count + 1, state, jnp.asarray(again) != 0, inner.first

    def trip_if_due(carry: Any, _: None) -> Any:
        return lax.cond(goes_on(carry), trip, lambda same: same, carry), None

    start = np.zeros((), dtype), state, jnp.asarray(condition) != 0, faults.NO_FAULT
    try:
        if isinstance(limit, int) and limit <= _MOST_SCANNED_TRIPS:
            (_, state, _, first), _ = lax.scan(trip_if_due, start, length=max(limit, 0))
        else:
            _, state, _, first = lax.while_loop(goes_on, trip, start)
    except (TypeError, ir.EvaluationError):
        return None
    outer.merge(first)
    return state, []


def _only_counts_trips(iota: ir.Value) -> bool:
    if iota.is_output or len(iota.users) != 1:
        return False
    loop = iota.users[0]
    if not isinstance(loop.op, ir.ops.Scan) or len(loop.outputs) > loop.op.states:
        return False
    return loop.op.scanned == 1 and loop.inputs[loop.op.states] is iota


def needs_values(error: BaseException) -> bool:
    """Whether the run failed only because it was traced."""
    return any(isinstance(cause, TracedSizeError) for cause in _causes(error))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
