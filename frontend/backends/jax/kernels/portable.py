"""Kernels for StableHLO that compilers other than XLA take.

IREE lacks ``dynamic_reshape``, which JAX also writes for products and lookups on open sizes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from frontend.backends.jax.kernels import KERNELS as USUAL
from frontend.backends.jax.kernels.elementwise import is_float
from frontend.backends.jax.kernels.moving import position
from frontend.backends.jax.sizes import static

_OTHER_DIALECTS = ("top_k", "erf", "tan", "asin", "acos", "sinh", "cosh", "asinh", "acosh", "atanh")
"""JAX writes these in CHLO or as custom calls."""
_IMPRECISE = ("log1p", "expm1")
"""Near 0, IREE loses their digits."""
_RESHAPING = ("attention", "einsum")


def kernels(has_open_sizes: bool) -> dict[str, Callable[..., Any]]:
    lacked = _OTHER_DIALECTS + _IMPRECISE + (_RESHAPING if has_open_sizes else ())
    table = {name: kernel for name, kernel in USUAL.items() if name not in lacked}
    table["conv"] = partial(USUAL["conv"], may_unfold=False)  # that suits XLA on a CPU alone
    return table | _ON_OPEN_SIZES if has_open_sizes else table


def _is_open(*shapes: Sequence[Any]) -> bool:
    """Whether a size is open, and none is 0."""
    sizes = [size for shape in shapes for size in shape]
    return any(map(jax.export.is_symbolic_dim, sizes)) and 0 not in sizes


def _elements(x: Any, coordinates: Sequence[Any], shape: Sequence[Any]) -> Any:
    """A gather with a coordinate on every axis."""
    columns = [jnp.broadcast_to(c, shape).astype(np.int32)[..., None] for c in coordinates]
    axes = tuple(range(x.ndim))
    if x.ndim == 1:  # IREE reshapes the result of a gather with one coordinate
        return _elements(jnp.asarray(x)[None], [0, *coordinates], shape)
    numbers = lax.GatherDimensionNumbers((), axes, axes)
    indices = lax.concatenate(columns, len(shape))
    return lax.gather(x, indices, numbers, (1,) * x.ndim, mode="promise_in_bounds")


def _counting(shape: Sequence[Any], axes: Sequence[int]) -> list[Any]:
    return [lax.broadcasted_iota(np.int32, shape, axis) for axis in axes]


def _reshape(x: Any, sizes: Sequence[Any]) -> Any:
    if not _is_open(x.shape, shape := static(sizes)):
        return jnp.reshape(x, shape)
    kept = [axis for axis, size in enumerate(shape) if size != 1]
    if [shape[axis] for axis in kept] == [size for size in x.shape if size != 1]:
        if units := [axis for axis, size in enumerate(x.shape) if size == 1]:
            x = jnp.max(x, units)
        return lax.broadcast_in_dim(x, shape, kept)
    same = 0
    while same < min(x.ndim, len(shape)) and x.shape[same] == shape[same]:
        same += 1
    counters, flat = _counting(shape, range(len(shape))), jnp.zeros((), np.int32)
    for counter, size in zip(counters[same:], shape[same:], strict=True):
        flat = flat * _int32(size) + counter
    for axis in range(same, x.ndim):
        stride = _int32(math.prod(x.shape[axis + 1 :]))
        counters[axis:] = [lax.rem(lax.div(flat, stride), _int32(x.shape[axis]))]
    return _elements(x, counters[: x.ndim], shape)


def _int32(size: Any) -> Any:
    return jnp.asarray(size).astype(np.int32)


def _indexed(x: Any, indices: Sequence[Any], axis: int) -> Any:
    """``indices`` index the axes from ``axis`` on."""
    inner = jnp.broadcast_shapes(*(index.shape for index in indices))
    rest = x.shape[axis + len(indices) :]
    shape = (*x.shape[:axis], *inner, *rest)
    chosen = [
        jnp.clip(position(index, length), 0, _int32(length) - 1)[..., *[None] * len(rest)]
        for index, length in zip(indices, x.shape[axis:], strict=False)
    ]
    before, after = range(axis), range(axis + len(inner), len(shape))
    return _elements(x, [*_counting(shape, before), *chosen, *_counting(shape, after)], shape)


def _gather(x: Any, *indices: Any) -> Any:
    is_open = _is_open(x.shape, *(index.shape for index in indices))
    return _indexed(x, indices, 0) if is_open else USUAL["gather"](x, *indices)


def _take(x: Any, indices: Any, axis: int) -> Any:
    is_open = _is_open(x.shape, indices.shape)
    return _indexed(x, [indices], axis) if is_open else USUAL["take"](x, indices, axis)


def _matmul(x: Any, y: Any) -> Any:
    if not _is_open(x.shape, y.shape):
        return USUAL["matmul"](x, y)
    batch = jnp.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    x, y = (jnp.broadcast_to(z, (*batch, *z.shape[-2:])) for z in (x, y))
    axes = tuple(range(len(batch)))
    numbers = ((x.ndim - 1,), (y.ndim - 2,)), (axes, axes)
    wide = jnp.promote_types(x.dtype, np.float32) if is_float(x) else x.dtype
    return lax.dot_general(x, y, numbers, preferred_element_type=wide).astype(x.dtype)


def _div(x: Any, y: Any) -> Any:
    """IREE takes no optimization barrier on open sizes."""
    return jnp.divide(x, y) if is_float(x) and _is_open(x.shape, y.shape) else USUAL["div"](x, y)


_ON_OPEN_SIZES: dict[str, Callable[..., Any]] = {
    "reshape": _reshape,
    "gather": _gather,
    "take": _take,
    "matmul": _matmul,
    "div": _div,
    "softmax": jax.nn.softmax,
}
