"""Depthwise convolution, for which BLAS has no kernel."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from ir.core.dtypes import Array
from ir.ops.conv import Conv
from ir.runtime.fast import chain, images
from ir.runtime.fast.memory import ChannelsLast, empty, to_first


@frozen
class DepthwiseConv(ChannelsLast):
    """A convolution of images with one filter for each channel. The filters end with the bias.

    One pass multiplies every tap of a few rows, and BLAS adds up the products.
    """

    window: Conv
    sizes: tuple[int, ...]

    def evaluate(self, x: Array, filters: Array, *limits: Array) -> Array:
        windows = images.windows(self.window, x, self.sizes, *limits)
        _, height, width, *_, channels = windows.shape
        y = empty((*windows.shape[:3], channels), x.dtype)
        if not y.size:
            return to_first(y)
        count = min(max(chain.CACHED // 2 // (filters.size * width), 1), height)
        # The filters repeat along a row, which makes it one run.
        repeated = filters[:, None, None].repeat(width, 2)
        weights = repeated[:-1].reshape(*self.sizes, 1, width, channels)
        terms = empty((len(filters), count, width, channels), x.dtype)
        terms[-1] = repeated[-1]
        products = terms[:-1].reshape(*self.sizes, *terms.shape[1:])
        ones, matrix = np.ones(len(filters), x.dtype), terms.reshape(len(filters), -1)
        starts = [*range(0, height - count, count), height - count]  # the last two may overlap
        for taps, out in zip(windows.transpose(0, 3, 4, 1, 2, 5), y, strict=True):
            for start in starts:
                part = taps[:, :, start : start + count]
                if self.window.strides[1] > 1:  # a ufunc is slower than a copy on broken rows
                    images.as_runs(products)[...] = images.as_runs(part)
                    part = products
                np.multiply(part, weights, products)
                np.dot(ones, matrix, out[start : start + count].reshape(-1))
        return to_first(y)
