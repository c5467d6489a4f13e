"""Convolution and its transpose."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_MOST_TAPS = 49
"""Each tap is a slice to trace and compile."""


class _Windows(NamedTuple):
    strides: Sequence[int]
    dilations: Sequence[int]
    padding: Sequence[tuple[int, int]]

    def counts(self, x: Any, w: Any) -> list[Any]:
        axes = zip(x.shape[2:], w.shape[2:], *self, strict=True)
        return [
            (length + sum(edges) - (size - 1) * dilation - 1) // stride + 1
            for length, size, stride, dilation, edges in axes
        ]


def per_channel(vector: Any, x: Any) -> Any:
    return jnp.expand_dims(vector, range(1, x.ndim - 1))


def _by_lax(windows: _Windows, x: Any, w: Any, groups: int = 1, spread: Any = None) -> Any:
    strides, dilations, padding = windows
    return lax.conv_general_dilated(x, w, strides, padding, spread, dilations, None, groups)


def _taps(windows: _Windows, x: Any, w: Any) -> list[Any]:
    """For each place in a filter, what it meets in all the windows."""
    padded = jnp.pad(x, [(0, 0), (0, 0), *windows.padding])
    runs = (
        [slice(tap * gap, tap * gap + (count - 1) * stride + 1, stride) for tap in range(size)]
        for size, count, stride, gap, _ in zip(
            w.shape[2:], windows.counts(x, w), *windows, strict=True
        )
    )
    return [padded[:, :, *run] for run in itertools.product(*runs)]


def _by_product(windows: _Windows, x: Any, w: Any) -> Any:
    """The filters are a matrix as they lie, and each window is a column."""
    filters, taps = w.reshape(len(w), -1), jnp.stack(_taps(windows, x, w), 2)
    y = jnp.einsum("mk,nkp->nmp", filters, taps.reshape(len(x), filters.shape[1], -1))
    return y.reshape(len(x), len(w), *taps.shape[3:])


def _by_shifts(windows: _Windows, x: Any, w: Any) -> Any:
    """A depthwise convolution."""
    pairs = zip(_taps(windows, x, w), w.reshape(len(w), -1).T, strict=True)
    return sum(tap * per_channel(weights, x) for tap, weights in pairs)


def _form_for_cpu(windows: _Windows, x: Any, w: Any, groups: int) -> Callable[..., Any] | None:
    """There XLA transposes ONNX's filters in each call, and has no depthwise kernel."""
    if x.dtype != np.float32 or not all(isinstance(n, int) and n for n in (*x.shape, *w.shape)):
        return None
    counts, taps = windows.counts(x, w), math.prod(w.shape[2:])
    if min(counts) < 1 or taps > _MOST_TAPS:
        return None
    if groups > 1:
        return _by_shifts if w.shape[:2] == (groups, 1) else None
    copies_less = taps == 1 or len(x) * math.prod(counts) <= len(w)
    return _by_product if copies_less else None


@partial(jax.jit, static_argnums=(0, 1, 2))  # or an eager run would compile it in each call
def _by_platform(on_cpu: Callable[..., Any], windows: _Windows, groups: int, x: Any, w: Any) -> Any:
    elsewhere = partial(_by_lax, windows, groups=groups)
    return lax.platform_dependent(x, w, cpu=partial(on_cpu, windows), default=elsewhere)


def _conv(
    x: Any,
    w: Any,
    bias: Any,
    strides: Sequence[int],
    dilations: Sequence[int],
    before: Sequence[int],
    after: Sequence[int],
    groups: int,
    may_unfold: bool = True,
) -> Any:
    windows = _Windows(strides, dilations, tuple(zip(before, after, strict=True)))
    if may_unfold and (form := _form_for_cpu(windows, x, w, groups)):
        return _by_platform(form, windows, groups, x, w) + per_channel(bias, x)
    return _by_lax(windows, x, w, groups) + per_channel(bias, x)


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
    windows = _Windows([1] * len(sizes), dilations, list(zip(low, high, strict=True)))
    return _by_lax(windows, x, w, groups, strides) + per_channel(bias, x)


KERNELS: dict[str, Callable[..., Any]] = {"conv": _conv, "conv_transpose": _conv_transpose}
