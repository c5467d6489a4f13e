"""Making, arranging and indexing tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from frontend.backends.jax.faults import require
from frontend.backends.jax.sizes import Count, TracedSizeError, concrete, is_traced, static

_LONGEST_KNOWN_IOTA = 1024


def _iota(length: Any) -> Any:
    """A short one is a constant, so that an unrolled loop knows its trip."""
    dtype = jnp.result_type(int)
    if is_traced(length):
        return Count((length,))
    if isinstance(length, int) and length <= _LONGEST_KNOWN_IOTA:
        return np.arange(length, dtype=dtype)
    return lax.iota(dtype, length)


def _slice(
    x: Any, starts: Sequence[Any], sizes: Sequence[Any], axes: Sequence[int], steps: Sequence[int]
) -> Any:
    for axis, start, size, step in zip(axes, starts, static(sizes), steps, strict=True):
        start, step = (0 if size == 0 else start), (1 if size in (0, 1) else step)
        span = (size - 1) * step + 1
        if all(isinstance(number, int) for number in (start, span, *x.shape)):
            x = lax.slice_in_dim(x, start, start + span, step, axis)
        elif step == 1:
            x = lax.dynamic_slice_in_dim(x, start, size, axis, allow_negative_indices=False)
        else:
            x = jnp.take(x, start + step * jnp.arange(size), axis, mode="clip")
    return x


def _pad(x: Any, fill: Any, before: Sequence[Any], after: Sequence[Any]) -> Any:
    edges = zip(static(before), static(after), strict=True)
    return lax.pad(x, fill, [(low, high, 0) for low, high in edges])


def position(index: Any, length: Any) -> Any:
    """The index as counted from the front. XLA would clamp one that is out of range."""
    xp = np if isinstance(index, np.ndarray) and isinstance(length, int) else jnp
    least, greatest = xp.min(index, initial=0), xp.max(index, initial=-1)
    require((least >= -length) & (greatest < length), "an index is out of range")
    return xp.where(index < 0, index + length, index)


def _positions(x: Any, indices: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(position, indices, x.shape))


def _gather(x: Any, *indices: Any) -> Any:
    shape = (*jnp.broadcast_shapes(*(index.shape for index in indices)), *x.shape[len(indices) :])
    if 0 in shape[: len(shape) - x.ndim + len(indices)]:
        return jnp.zeros(shape, x.dtype)
    positions = _positions(x, indices)
    if 0 in x.shape:
        return jnp.zeros(shape, x.dtype)
    if all(isinstance(operand, np.ndarray) for operand in (x, *positions)):
        return x[(*positions, ...)]
    return jnp.asarray(x).at[positions].get(mode="clip", wrap_negative_indices=False)


def _take(x: Any, indices: Any, axis: int) -> Any:
    index = position(indices, x.shape[axis])
    if 0 in x.shape:
        return jnp.zeros((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.dtype)
    if isinstance(index, np.ndarray) and index.ndim == 0:
        return jnp.squeeze(_slice(x, [index.item()], [1], [axis], [1]), axis)
    return jnp.take(x, index, axis, mode="clip")


def _scatter(x: Any, updates: Any, *indices: Any, combiner: str | None) -> Any:
    leading, rest = x.shape[: len(indices)], x.shape[len(indices) :]
    count = math.prod(updates.shape[: updates.ndim - len(rest)])
    if count == 0:
        return x
    targets: Any = 0
    for index, length in zip(_positions(x, indices), leading, strict=True):
        targets = targets * length + index
    if 0 in x.shape:
        return x
    rows = jnp.asarray(x).reshape(math.prod(leading), *rest)
    targets, updates = jnp.reshape(targets, count), jnp.reshape(updates, (count, *rest))
    if combiner is None and count != 1:
        # XLA does not say which of two writes wins, so each carries the last one's value.
        order = lax.iota(np.int32, count)
        last = jnp.zeros(rows.shape[0], np.int32).at[targets].max(order, mode="clip")
        updates = jnp.take(updates, jnp.take(last, targets, mode="clip"), 0, mode="clip")
    method = {None: "set", "sum": "add", "prod": "multiply"}.get(combiner) or str(combiner)
    return getattr(rows.at[targets], method)(updates, mode="clip").reshape(x.shape)


def _nonzero(mask: Any) -> Any:
    if is_traced(mask):
        raise TracedSizeError
    return jnp.flatnonzero(concrete(mask))


KERNELS: dict[str, Callable[..., Any]] = {
    "iota": _iota,
    "random_uniform": lambda shape, dtype, seed: jax.random.uniform(seed, static(shape), dtype),
    "reshape": lambda x, sizes: jnp.reshape(x, static(sizes)),
    "broadcast": lambda x, sizes: jnp.broadcast_to(x, static(sizes)),
    "transpose": lambda x, order: jnp.transpose(x, order),
    "reverse": lambda x, axes: lax.rev(x, axes),
    "concat": lambda *parts, axis: lax.concatenate(parts, axis),
    "slice": _slice,
    "pad": _pad,
    "gather": _gather,
    "take": _take,
    "scatter": _scatter,
    "nonzero": _nonzero,
}
