"""Products, convolutions, norms and attention."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from frontend.backends.jax.kernels.elementwise import is_float


def _summed_in(x: Any) -> Any:
    return np.float32 if is_float(x) and x.dtype.itemsize < 4 else x.dtype


def _matmul(x: Any, y: Any) -> Any:
    return jnp.matmul(x, y, preferred_element_type=_summed_in(x)).astype(x.dtype)


def _einsum(*operands: Any, terms: Sequence[str], result: str) -> Any:
    equation, first = f"{','.join(terms)}->{result}", operands[0]
    y = jnp.einsum(equation, *operands, preferred_element_type=_summed_in(first))
    return y.astype(first.dtype)


def _per_channel(vector: Any, x: Any) -> Any:
    return jnp.expand_dims(vector, range(1, x.ndim - 1))


def _conv(
    x: Any,
    w: Any,
    bias: Any,
    strides: Sequence[int],
    dilations: Sequence[int],
    before: Sequence[int],
    after: Sequence[int],
    groups: int,
    spread: Sequence[int] | None = None,
) -> Any:
    padding = list(zip(before, after, strict=True))
    y = lax.conv_general_dilated(x, w, strides, padding, spread, dilations, None, groups)
    return y + _per_channel(bias, x)


def _conv_transpose(
    x: Any,
    w: Any,
    bias: Any,
    strides: Sequence[int],
    dilations: Sequence[int],
    before: Sequence[int],
    after: Sequence[int],
    groups: int,
) -> Any:
    """A convolution of the spread-out input with the mirrored filters."""
    (channels, each, *sizes), spatial = w.shape, range(2, w.ndim)
    w = jnp.reshape(w, (groups, channels // groups, each, *sizes)).swapaxes(1, 2)
    w = jnp.flip(w.reshape(groups * each, channels // groups, *sizes), spatial)
    reach = [(size - 1) * dilation for size, dilation in zip(sizes, dilations, strict=True)]
    low, high = ([r - cut for r, cut in zip(reach, c, strict=True)] for c in (before, after))
    # An axis with no elements has one gap fewer than none, which XLA takes for none.
    axes = zip(high, x.shape[2:], strides, strict=True)
    high = [edge + (1 - stride) * (count == 0) for edge, count, stride in axes]
    return _conv(x, w, bias, [1] * len(sizes), dilations, low, high, groups, strides)


def _rms_norm(x: Any, scale: Any, axis: int, epsilon: float) -> Any:
    square = jnp.mean(x * x, range(axis, x.ndim), keepdims=True)
    return x * lax.rsqrt(square + epsilon) * scale


def _normalize(x: Any, scale: Any, bias: Any, axis: int, epsilon: float) -> Any:
    centred = x - jnp.mean(x, range(axis, x.ndim), keepdims=True)
    return _rms_norm(centred, scale, axis, epsilon) + bias


def _batch_norm(x: Any, *vectors: Any, epsilon: float) -> Any:
    scale, bias, mean, variance = (_per_channel(vector, x) for vector in vectors)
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
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "rms_norm": _rms_norm,
    "normalize": _normalize,
    "batch_norm": _batch_norm,
    "attention": _attention,
}
