"""Arithmetic on sizes, each an int, a symbolic dimension of ``jax.export`` or a traced scalar."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from attrs import frozen
from jax.errors import InconclusiveDimensionOperation

import ir


class TracedSizeError(ir.EvaluationError):
    """The run needs a number that is known only when nothing is traced."""

    def __init__(self, message: str = "a size depends on the data", hint: None = None) -> None:
        super().__init__(
            f"{message}, which JAX cannot trace. Call the function without jit or vmap, or fix "
            "the inputs that ir.static_inputs names with convert's constants="
        )


@frozen
class Count:
    """An ``iota`` of a traced length, which only a loop can read."""

    shape: tuple[Any]


def is_traced(x: Any) -> bool:
    """Under ``grad`` alone, a tracer still has its value."""
    return isinstance(x, jax.core.Tracer) and x.to_concrete_value() is None


def concrete(x: Any) -> Any:
    return x.to_concrete_value() if isinstance(x, jax.core.Tracer) else x


def static(sizes: Iterable[Any]) -> tuple[Any, ...]:
    """Sizes that are to be a shape."""
    sizes = tuple(sizes)
    if any(map(is_traced, sizes)):
        raise TracedSizeError
    return sizes


def compute(function: str, *sizes: Any) -> Any:
    if function in ("if_equal", "if_at_most"):
        left, right, then, otherwise = sizes
        truth = (_equal if function == "if_equal" else _at_most)(left, right)
        if isinstance(truth, int):
            return then if truth else otherwise
        return otherwise + truth * (then - otherwise)
    return reduce(_BINARY[function], sizes)


def _at_most(a: Any, b: Any) -> Any:
    if is_traced(a) or is_traced(b):
        return (jnp.asarray(a) <= jnp.asarray(b)).astype(int)
    try:
        return int(a <= b)
    except InconclusiveDimensionOperation:
        return _max(_min(b - a + 1, 1), 0)


def _equal(a: Any, b: Any) -> Any:
    """JAX's own ``==`` on dimensions is False wherever it has no proof."""
    return _at_most(a, b) * _at_most(b, a)


def _min(a: Any, b: Any) -> Any:
    return jnp.minimum(a, b) if is_traced(a) or is_traced(b) else jax.core.min_dim(a, b)


def _max(a: Any, b: Any) -> Any:
    return jnp.maximum(a, b) if is_traced(a) or is_traced(b) else jax.core.max_dim(a, b)


def _floordiv(a: Any, b: Any) -> Any:
    is_zero = _equal(b, 0)
    return a // (b + is_zero) * (1 - is_zero)


def _broadcast(a: Any, b: Any) -> Any:
    if not is_traced(a) and not is_traced(b) and (a == b or b == 1):
        return a
    return compute("if_equal", a, 1, b, a)


_BINARY = {"min": _min, "max": _max, "floordiv": _floordiv, "broadcast": _broadcast}
