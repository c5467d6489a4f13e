"""Combining and ranking elements along axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from frontend.backends.jax.kernels.elementwise import is_float
from frontend.backends.jax.sizes import static

_CUMULATIVE = {"sum": lax.cumsum, "prod": lax.cumprod, "max": lax.cummax, "min": lax.cummin}


def _extreme(x: Any, combiner: str) -> Any:
    """The identity of ``max`` or ``min``."""
    if is_float(x) or x.dtype == np.bool_:
        least, greatest = (-np.inf, np.inf) if is_float(x) else (False, True)
    else:
        least, greatest = jnp.iinfo(x.dtype).min, jnp.iinfo(x.dtype).max
    return np.array(least if combiner == "max" else greatest, x.dtype)


def _reduce(x: Any, combiner: str, axes: Sequence[int] | None, keepdims: bool) -> Any:
    function = getattr(jnp, combiner)
    if combiner in ("sum", "prod"):
        return function(x, axes, x.dtype, keepdims=keepdims)
    initial = None if all(isinstance(n, int) and n for n in x.shape) else _extreme(x, combiner)
    return function(x, axes, keepdims=keepdims, initial=initial)


def _cumulate(x: Any, combiner: str, axis: int) -> Any:
    if x.dtype == np.bool_:
        return _CUMULATIVE[combiner](x.astype(np.int8), axis) != 0
    return _CUMULATIVE[combiner](jnp.asarray(x), axis)


def _softmax(x: Any, axis: int) -> Any:
    """The choice changes nothing, but keeps XLA from fusing a product into the subtraction.

    Unrounded, a huge logit would miss its own peak by enough to overflow ``exp``.
    """
    peak = lax.stop_gradient(jnp.max(x, axis, keepdims=True, initial=-np.inf))
    terms = jnp.exp(jnp.where(x > peak, peak, x) - peak)
    return terms / jnp.sum(terms, axis, keepdims=True)


def _top_k(x: Any, k: Any, axis: int, largest: bool) -> Any:
    """XLA tells the two zeros apart, and ranks a NaN by its sign."""
    keys = jnp.where(jnp.isnan(x), np.nan, jnp.where(x == 0, 0, lax.stop_gradient(x)))
    _, best = lax.top_k(jnp.moveaxis(keys, axis, -1), *static([k]))
    best = jnp.moveaxis(best, -1, axis).astype(int)
    return jnp.take_along_axis(x, best, axis, mode="clip"), best


def _reduce_window(
    x: Any,
    combiner: str,
    sizes: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    before: Sequence[int],
    after: Sequence[int],
) -> Any:
    is_sum = combiner == "sum"
    return lax.reduce_window(
        x,
        np.zeros((), x.dtype) if is_sum else _extreme(x, combiner),
        lax.add if is_sum else lax.max,
        (1, 1, *sizes),
        (1, 1, *strides),
        [(0, 0), (0, 0), *zip(before, after, strict=True)],
        window_dilation=(1, 1, *dilations),
    )


KERNELS: dict[str, Callable[..., Any]] = {
    "reduce": _reduce,
    "cumulate": _cumulate,
    "arg_reduce": lambda x, combiner, axis: getattr(jnp, f"arg{combiner}")(x, axis),
    "argsort": lambda x, axis: jnp.argsort(x, axis, stable=True).astype(int),
    "top_k": _top_k,
    "reduce_window": _reduce_window,
    "softmax": _softmax,
}
