"""Arithmetic, activations and casts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax import lax

from frontend.backends.jax.faults import require

_E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)


def is_float(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.floating))


def _div(x: Any, y: Any) -> Any:
    if not is_float(x):
        return lax.div(*_with_divisor(x, y))
    # XLA would multiply by the reciprocal of a divisor that repeats: floor(41 / 41) would be 0.
    x, y = jnp.broadcast_arrays(x, y)
    return lax.div(x, lax.optimization_barrier(y))


def _rem(x: Any, y: Any) -> Any:
    return jnp.fmod(x, y) if is_float(x) else lax.rem(*_with_divisor(x, y))


def _with_divisor(x: Any, y: Any) -> Any:
    if x.size != 0:
        require(y != 0, "an integer is divided by zero")
    return jnp.broadcast_arrays(x, y)


def _pow(x: Any, y: Any) -> Any:
    if isinstance(y, np.ndarray) and y.size == 1 and y.item() in (2, 3):
        shape = jnp.broadcast_shapes(x.shape, y.shape)
        return lax.integer_pow(x, int(y.item())).reshape(shape)
    return jnp.power(x, y)


def _cast(x: Any, dtype: np.dtype[Any]) -> Any:
    x = jnp.asarray(x)
    if x.dtype.itemsize < 4 and is_float(x):
        x = x.astype(np.float32)
    elif _is_sub_byte(x.dtype):
        x = x.astype(np.int8)
    if _is_sub_byte(dtype):
        if is_float(x):
            limits = ml_dtypes.iinfo(dtype)
            x = jnp.where((x > limits.min - 1) & (x < limits.max + 1), x, 0)
        x = x.astype(np.int8)
    elif jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4 and x.dtype == np.float64:
        x = _odd_float32(x)
    if dtype == _E8M0:  # its least value is subnormal in float32, and so may have become 0
        return jnp.where(x == 0, np.zeros((), np.uint8).view(dtype), x.astype(dtype))
    return x.astype(dtype)


def _odd_float32(x: Any) -> Any:
    """Where float32 is inexact its last bit is set, so that narrowing it does not round twice."""
    near = x.astype(np.float32)
    fixed = lax.stop_gradient(near)
    bits = lax.bitcast_convert_type(fixed, np.int32) - (abs(fixed) > abs(x))
    odd = lax.bitcast_convert_type(bits | 1, np.float32)
    return jnp.where((fixed == x) | ~jnp.isfinite(fixed) | (fixed == 0), near, near + (odd - fixed))


def _is_sub_byte(dtype: np.dtype[Any]) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.integer)) and ml_dtypes.iinfo(dtype).bits < 8


def _bitcast(x: Any, dtype: np.dtype[Any]) -> Any:
    if np.bool_ in (x.dtype, dtype):
        return jnp.asarray(x).view(dtype)
    return lax.bitcast_convert_type(x, dtype)


def _gelu(x: Any, approximate: bool) -> Any:
    if approximate:  # (1 + tanh(u)) / 2, without its cancellation where u is negative
        return x * lax.logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))
    return jax.nn.gelu(x, approximate=False)


def _clip(x: Any, low: Any, high: Any) -> Any:
    """At a limit all of the gradient goes to ``x``, where ``jnp.clip`` would halve it."""
    x = jnp.where((x < low) | (low != low), low, x)
    return jnp.where((x > high) | (high != high), high, x)


KERNELS: dict[str, Callable[..., Any]] = {
    "abs": jnp.abs,
    "neg": jnp.negative,
    "floor": jnp.floor,
    "round": jnp.rint,
    "sqrt": jnp.sqrt,
    "exp": jnp.exp,
    "expm1": jnp.expm1,
    "log": jnp.log,
    "log1p": jnp.log1p,
    "sin": jnp.sin,
    "cos": jnp.cos,
    "tan": jnp.tan,
    "asin": jnp.arcsin,
    "acos": jnp.arccos,
    "atan": jnp.arctan,
    "atan2": jnp.arctan2,
    "sinh": jnp.sinh,
    "cosh": jnp.cosh,
    "tanh": jnp.tanh,
    "asinh": jnp.arcsinh,
    "acosh": jnp.arccosh,
    "atanh": jnp.arctanh,
    "erf": lax.erf,
    "add": jnp.add,
    "sub": jnp.subtract,
    "mul": jnp.multiply,
    "div": _div,
    "rem": _rem,
    "pow": _pow,
    "max": jnp.maximum,
    "min": jnp.minimum,
    "not": jnp.invert,
    "and": jnp.bitwise_and,
    "or": jnp.bitwise_or,
    "xor": jnp.bitwise_xor,
    "shl": jnp.left_shift,
    "shr": jnp.right_shift,
    "eq": jnp.equal,
    "lt": jnp.less,
    "le": jnp.less_equal,
    "select": jnp.where,
    "cast": _cast,
    "bitcast": _bitcast,
    "clip": _clip,
    "relu": jax.nn.relu,
    "elu": jax.nn.elu,
    "gelu": _gelu,
    "sigmoid": jax.nn.sigmoid,
    "softplus": jax.nn.softplus,
    "prelu": lambda x, slope: jnp.where(x < 0, slope * x, x),
}
