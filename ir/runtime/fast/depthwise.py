"""Depthwise convolution, for which BLAS has no kernel."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from ir.core.dtypes import Array
from ir.ops.conv import Conv
from ir.runtime.fast import images
from ir.runtime.fast.memory import ChannelsLast, empty, to_first


@frozen
class DepthwiseConv(ChannelsLast):
    """A convolution of images with one filter for each channel. The filters end with the bias.

    ``einsum`` multiplies and adds in one pass, where ufuncs take two.
    """

    window: Conv
    sizes: tuple[int, ...]

    def evaluate(self, x: Array, filters: Array, *limits: Array) -> Array:
        windows = images.windows(self.window, x, self.sizes, *limits)
        batch, height, width, *_, channels = windows.shape
        y = empty((batch, height, width, channels), x.dtype)
        if y.size:
            # Without a stride a whole row is one run of memory, along which the filters repeat.
            joined = width if self.window.strides[1] == 1 else 1
            runs = batch, height, width // joined, joined * channels
            taps = windows.transpose(3, 4, 0, 1, 2, 5).reshape(*self.sizes, *runs)
            repeated, out = filters[:, None].repeat(joined, 1), y.reshape(runs)
            np.einsum("ijnhwr,ijr->nhwr", taps, repeated[:-1].reshape(*self.sizes, -1), out=out)
            out += repeated[-1].reshape(-1)
        return to_first(y)
