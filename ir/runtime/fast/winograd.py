"""Winograd's F(2x2, 3x3): a tile of four results from 16 products, where the definition takes 36.

Larger tiles would save more. In this one, though, a result meets no element outside its own
window, and the only fractions are halves.
"""

from __future__ import annotations

import numpy as np
from attrs import frozen

from ir.core.dtypes import FLOAT32, Array
from ir.ops.conv import Conv
from ir.ops.windows import blocks
from ir.runtime.fast import images
from ir.runtime.fast.memory import ChannelsLast, Fused, empty, to_first

FEWEST_CHANNELS = 32
FEWEST_TILES = 32
"""With fewer of either, the transforms and the larger filters cost more than is saved."""

_TILES = 256
"""How many are multiplied at a time."""


def _on_both_axes(*rows: list[float]) -> Array:
    return np.kron(rows, rows).astype(FLOAT32)


_SPREAD = _on_both_axes([1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1])
_GATHER = _on_both_axes([1, 1, 1, 0], [0, 1, -1, -1])
_IN_EVERY_RESULT = 5


class WinogradFilters(Fused):
    """``[m, c, 3, 3]`` as 16 matrices of ``[c, m]``."""

    expands = True

    def evaluate(self, w: Array) -> Array:
        m, c = w.shape[:2]
        result = empty((16, c, m), FLOAT32)
        np.matmul(_SPREAD, w.swapaxes(0, 1).reshape(c * m, 9).T, result.reshape(16, c * m))
        return result


@frozen
class WinogradConv(ChannelsLast):
    """``plain``, which itself gives a result that is not finite: ``inf - inf`` would be NaN."""

    plain: Conv

    def evaluate(self, x: Array, filters: Array, w: Array, bias: Array) -> Array:
        (height, width), m = self.plain.counts(x.shape[2:], (3, 3)), len(w)
        if min(len(x), height, width) < 1:
            return self.plain.evaluate(x, w, bias)
        bottom, right = self.plain.after
        source = images.padded(x, self.plain.before, (bottom + height % 2, right + width % 2))
        n, down, across = len(x), (height + 1) // 2, (width + 1) // 2
        y = empty((n, down, 2, across, 2, m), FLOAT32)
        for samples, rows, columns in blocks((n, down, across), _TILES):
            tiles = _transformed(source[samples, _covered(rows), _covered(columns)])
            products = np.matmul(tiles.reshape(16, -1, x.shape[1]), filters)
            products[_IN_EVERY_RESULT] += bias
            results = _GATHER @ products.reshape(16, -1)
            if not np.isfinite(results).all():
                return self.plain.evaluate(x, w, bias)
            by_place = results.reshape(2, 2, *tiles.shape[2:-1], m)
            y[samples, rows, :, columns] = by_place.transpose(2, 3, 0, 4, 1, 5)
        return to_first(y.reshape(n, 2 * down, 2 * across, m)[:, :height, :width])


def _covered(tiles: slice) -> slice:
    return slice(2 * tiles.start, 2 * tiles.stop + 2)


def _transformed(x: Array) -> Array:
    """The overlapping tiles of an image, as ``[4, 4, batch, down, across, channels]``."""
    n, height, width, channels = x.shape
    down, across = height // 2 - 1, width // 2 - 1
    half = empty((4, n, down, width, channels), FLOAT32)
    _mix([x[:, i : i + 2 * down : 2] for i in range(4)], half)
    result = empty((4, 4, n, down, across, channels), FLOAT32)
    _mix([half[..., i : i + 2 * across : 2, :] for i in range(4)], result.swapaxes(0, 1))
    return result


def _mix(lines: list[Array], out: Array) -> None:
    first, second, third, fourth = lines
    np.subtract(first, third, out[0])
    np.add(second, third, out[1])
    np.subtract(third, second, out[2])
    np.subtract(second, fourth, out[3])
