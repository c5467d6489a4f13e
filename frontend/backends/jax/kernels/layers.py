"""Products, norms and attention."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from frontend.backends.jax.kernels.convolution import per_channel
from frontend.backends.jax.kernels.elementwise import is_float


def _summed_in(x: Any) -> Any:
    return np.float32 if is_float(x) and x.dtype.itemsize < 4 else x.dtype


def _matmul(x: Any, y: Any) -> Any:
    return jnp.matmul(x, y, preferred_element_type=_summed_in(x)).astype(x.dtype)


def _einsum(*operands: Any, terms: Sequence[str], result: str) -> Any:
    equation, first = f"{','.join(terms)}->{result}", operands[0]
    y = jnp.einsum(equation, *operands, preferred_element_type=_summed_in(first))
    return y.astype(first.dtype)


def _rms_norm(x: Any, scale: Any, axis: int, epsilon: float) -> Any:
    square = jnp.mean(x * x, range(axis, x.ndim), keepdims=True)
    return x * lax.rsqrt(square + epsilon) * scale


def _normalize(x: Any, scale: Any, bias: Any, axis: int, epsilon: float) -> Any:
    centred = x - jnp.mean(x, range(axis, x.ndim), keepdims=True)
    return _rms_norm(centred, scale, axis, epsilon) + bias


def _batch_norm(x: Any, *vectors: Any, epsilon: float) -> Any:
    scale, bias, mean, variance = (per_channel(vector, x) for vector in vectors)
    return (x - mean) * (scale * lax.rsqrt(variance + epsilon)) + bias


def _attention(
    query: Any, key: Any, value: Any, bias: Any, scale: float, softcap: float | None
) -> Any:
    if 0 in (*query.shape[:3], *value.shape):
        return jnp.zeros((*query.shape[:3], value.shape[3]), query.dtype)
    # A query that sees no key is unmasked first: a NaN that is only hidden still spoils gradients.
    bias = jnp.expand_dims(bias, range(4 - bias.ndim))
    is_blind = jnp.all(bias == -np.inf, 3, keepdims=True)
    bias = jnp.where(is_blind, 0, bias)
    if softcap is None and query.dtype == np.float32 and key.shape == value.shape:
        by_position = (jnp.swapaxes(x, 1, 2) for x in (query, key, value))
        y = jax.nn.dot_product_attention(*by_position, bias, scale=scale).swapaxes(1, 2)
    else:
        key, value = (jnp.repeat(x, query.shape[1] // x.shape[1], 1) for x in (key, value))
        scores = jnp.matmul(query * scale, key.swapaxes(2, 3))
        scores = scores if softcap is None else softcap * jnp.tanh(scores / softcap)
        y = jax.nn.softmax(scores + bias) @ value
    return jnp.where(is_blind, 0, y)


KERNELS: dict[str, Callable[..., Any]] = {
    "matmul": _matmul,
    "einsum": _einsum,
    "rms_norm": _rms_norm,
    "normalize": _normalize,
    "batch_norm": _batch_norm,
    "attention": _attention,
}
