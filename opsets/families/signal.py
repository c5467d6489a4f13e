"""Fourier transforms, windows and mel filters."""

from __future__ import annotations

import math

from ir import Builder, Value
from ir.building.folding import SMALL
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, FLOAT64, DType
from ir.ops.fourier import Dft
from ir.ops.rules import require_rank, require_shape
from opsets import Node, translates
from opsets.common import along_axis, of_rank, sole

_MEL_BREAK_HERTZ = 700


@translates("DFT", 17)
def dft_17(b: Builder, node: Node) -> Value:
    return _dft(b, node, node.integer("axis"))


@translates("DFT", 20)
def dft_20(b: Builder, node: Node) -> Value:
    axis = node.optional("axis")
    return _dft(b, node, -2 if axis is None else sole(b, axis))


def _dft(b: Builder, node: Node, axis: Size) -> Value:
    (x,) = node.inputs
    inverse, onesided, given = (
        node.flag("inverse"),
        node.flag("onesided"),
        node.optional("dft_length"),
    )
    require_rank(x, "the input", 2)
    reason = "the axis cannot be the last one, which holds the real and imaginary parts"
    b.require(dims.less(dims.from_end(axis, x.rank), x.rank - 1), reason)

    def transform(x: Value, axis: int) -> Value:
        whole = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
        length = whole if given is None else sole(b, given)
        return b.emit(Dft(axis, inverse, onesided), x, b.scalar(length))

    return along_axis(b, transform, x, axis, trailing=1)


@translates("STFT", 17)
def stft(b: Builder, node: Node) -> Value:
    signal, frame_step = node.inputs
    window, frame_length = node.optional("window"), node.optional("frame_length")
    if len(signal.type.shape or ()) == 2:  # PyTorch leaves out a real signal's last axis
        node.tolerate("a signal of rank 2 is taken as real")
        signal = b.unsqueeze(signal, 2)
    signal, window = of_rank(b, signal, 3, "signal"), window and of_rank(b, window, 1, "window")
    step, samples = sole(b, frame_step), signal.shape[1]
    length = sole(b, frame_length) if frame_length else window.shape[0] if window else samples
    b.require(dims.at_most(1, step), "frame_step must be positive")
    b.require(dims.at_most(1, length), "the frame length must be positive")
    b.require(dims.at_most(length - step, samples), f"a frame must fit in {signal.type}")
    starts = b.mul(b.positions((samples - length) // step + 1, 0, 2), step)
    frames = b.take(b.widen(signal), b.add(starts, b.iota(length)), 1)
    if window:
        require_shape(b, window.shape, (length,), "window")
        frames = b.mul(frames, b.unsqueeze(b.widen(window), 1))
    # onesided is the default, even for a complex signal, whose other bins are then dropped.
    onesided, real = node.flag("onesided"), signal.shape[2] == 1
    spectra = b.emit(Dft(2, onesided=onesided and real), frames, b.scalar(length))
    return b.cast(b.slice(spectra, 2, 0, length // 2 + 1) if onesided else spectra, signal.dtype)


@translates("HannWindow", 17)
def hann_window(b: Builder, node: Node) -> Value:
    return _cosine_window(b, node, 0.5, -0.5)


@translates("HammingWindow", 17)
def hamming_window_17(b: Builder, node: Node) -> Value:
    return _cosine_window(b, node, 25 / 46, -21 / 46)


@translates("HammingWindow", 29)
def hamming_window_29(b: Builder, node: Node) -> Value:
    return _cosine_window(b, node, node.number("alpha"), -node.number("beta"))


@translates("BlackmanWindow", 17)
def blackman_window(b: Builder, node: Node) -> Value:
    return _cosine_window(b, node, 0.42, -0.5, 0.08)


def _cosine_window(b: Builder, node: Node, constant: float, *harmonics: float) -> Value:
    (size,) = node.inputs
    length, dtype = sole(b, size), node.dtype("output_datatype")
    period = length if node.flag("periodic") else length - 1
    turns = b.div(b.cast(b.iota(length), _working(dtype)), period)
    window = b.scalar(constant, turns.dtype)
    for multiple, weight in reversed(list(enumerate(harmonics, 1))):  # so the peak is exactly 1
        window = b.add(window, b.mul(b.cos(b.mul(turns, 2 * math.pi * multiple)), weight))
    return b.cast(window, dtype)


def _working(dtype: DType) -> DType:
    return FLOAT64 if dtype == FLOAT64 else FLOAT32


@translates("MelWeightMatrix", 17)
def mel_weight_matrix(b: Builder, node: Node) -> Value:
    """Band ``i`` is a triangle over the bins from edge ``i`` to edge ``i + 2``."""
    bands, length, rate = (sole(b, x) for x in node.inputs[:3])
    dtype, bins = node.dtype("output_datatype"), length // 2 + 1
    b.require(dims.at_most(0, bands), "num_mel_bins cannot be negative")
    b.require(dims.at_most(0, length), "dft_length cannot be negative")
    b.require(dims.at_most(1, rate), "sample_rate must be positive")
    # The edges are rounded down, so precision matters; constants fold and leave no double behind.
    folds = all(x.constant is not None for x in node.inputs) and b.decide(
        dims.less(bands + 2, SMALL)
    )
    low, high = (b.cast(b.reshape(x, []), FLOAT64 if folds else FLOAT32) for x in node.inputs[3:])

    def bin_of(hertz: Value) -> Value:
        return b.floor(b.div(b.mul(hertz, length + 1), rate))

    for edge in map(bin_of, (low, high)):
        b.check(b.and_(b.ge(edge, 0), b.lt(edge, bins)), "the edges must lie within the spectrum")
    edges = b.cast(bin_of(_mel_steps(b, low, high, bands + 2)), _working(dtype))
    left, peak, right = (b.slice(edges, 0, start, bands) for start in range(3))
    at = b.cast(b.positions(bins, 0, 2), edges.dtype)
    rising = b.div(b.sub(at, left), b.max(b.sub(peak, left), 1))
    falling = b.div(b.sub(right, at), b.max(b.sub(right, peak), 1))
    return b.cast(b.select(b.eq(at, peak), 1, b.max(b.min(rising, falling), 0)), dtype)


def _mel_steps(b: Builder, low: Value, high: Value, count: Size) -> Value:
    """Frequencies an equal number of mels apart, from ``low`` to one step short of ``high``."""
    base = b.add(low, _MEL_BREAK_HERTZ)
    step = b.div(b.log1p(b.div(b.sub(high, low), base)), count)
    return b.add(low, b.mul(base, b.expm1(b.mul(b.cast(b.iota(count), low.dtype), step))))
