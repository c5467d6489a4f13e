"""Sliding-window operators worked element by element, and random nodes to try them on."""

import math

import numpy as np
from hypothesis import strategies as st

from tests.support.models import Fed

AUTO_PADS = ["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def noise(*shape, dtype=np.float32):
    """Small whole numbers: their sums are exact, and maxima often tie."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def symbolic(x, channels=True):
    return Fed(x, ("N", "C" if channels else x.shape[1], *"HWDT"[: x.ndim - 2]))


def geometry(attributes, rank):
    """Strides, dilations, and the padding before and after."""
    pads = attributes.get("pads", [0] * 2 * rank)
    steps = (attributes.get(name, [1] * rank) for name in ("strides", "dilations"))
    return *steps, pads[:rank], pads[rank:]


def axis_windows(lengths, sizes, attributes):
    """For each axis, the positions that each window reads, and where the padding ends."""
    mode = attributes.get("auto_pad", "NOTSET")
    axes = zip(lengths, sizes, *geometry(attributes, len(sizes)), strict=True)
    for length, size, stride, dilation, before, after in axes:
        span = (size - 1) * dilation + 1
        if mode.startswith("SAME"):
            count = math.ceil(length / stride)
            total = max(0, (count - 1) * stride + span - length)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            after = total - before
        elif mode == "NOTSET" and attributes.get("ceil_mode"):
            count = math.ceil((length + before + after - span) / stride + 1)
            count = sum(i * stride < before + length for i in range(count))
        else:
            count = math.floor((length + before + after - span) / stride + 1)
        starts = [i * stride - before for i in range(count)]
        yield [range(start, start + span, dilation) for start in starts], length + after


def windows(lengths, sizes, attributes):
    """The result's lengths, and for each window its taps in the input and its padded volume."""
    axes = list(axis_windows(lengths, sizes, attributes))
    counts, found = [len(reads) for reads, _ in axes], {}
    for window in np.ndindex(*counts):
        reads = [axis[i] for (axis, _), i in zip(axes, window, strict=True)]
        taps = {tap: tuple(map(range.__getitem__, reads, tap)) for tap in np.ndindex(*sizes)}
        inside = {
            tap: place
            for tap, place in taps.items()
            if all(0 <= i < length for i, length in zip(place, lengths, strict=True))
        }
        volume = math.prod(
            sum(i < end for i in read) for read, (_, end) in zip(reads, axes, strict=True)
        )
        found[window] = inside, volume
    return counts, found


@st.composite
def placements(draw, *, dilated=True, ceil_mode=False, most_padding=3):
    """The lengths of an input, the sizes of a window that fits, and attributes that place it."""
    rank = draw(st.sampled_from([1, 1, 2, 2, 3]))

    def each(low, high):
        return [draw(st.integers(low, high)) for _ in range(rank)]

    sizes = each(1, 5 - rank)
    attributes = {"strides": each(1, 4), "auto_pad": draw(st.sampled_from(AUTO_PADS))}
    if dilated and draw(st.booleans()):
        attributes["dilations"] = each(1, 3)
    if ceil_mode:
        attributes["ceil_mode"] = draw(st.integers(0, 1))
    if attributes["auto_pad"] == "NOTSET":
        attributes["pads"] = each(0, most_padding) + each(0, most_padding)
    lengths = []
    for size, _, dilation, before, after in zip(sizes, *geometry(attributes, rank), strict=True):
        least = 0 if "SAME" in attributes["auto_pad"] else (size - 1) * dilation - before - after
        lengths.append(max(least, 0) + draw(st.sampled_from([1, 2, 3, 4, 5, 0])))
    return lengths, sizes, attributes
