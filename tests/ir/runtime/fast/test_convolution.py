from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ir
from ir.ops.activations import Clip, Relu
from ir.ops.conv import Conv
from ir.ops.pool import AvgPool, MaxPool
from tests.support.plans import Case, floats, generators, sample

pytestmark = pytest.mark.usefixtures("_tiny_blocks")

SAME = dict.fromkeys(["strides", "dilations", "before", "after"], (1, 1))
POOLS = [MaxPool, AvgPool, partial(AvgPool, counts_padding=True)]


def window(rng, rank):
    """A geometry, the window's sizes, and lengths that hold up to a few windows."""
    strides, dilations, sizes = rng.integers(1, [[4], [3], [4]], (3, rank))
    before, after = rng.integers(0, 3, (2, rank)) * rng.integers(2)
    lengths = (sizes - 1) * dilations - before - after + rng.integers(0, 9, rank)
    fields = {"strides": strides, "dilations": dilations, "before": before, "after": after}
    geometry = {name: tuple(entries.tolist()) for name, entries in fields.items()}
    return geometry, tuple(sizes.tolist()), np.maximum(lengths, 0).tolist()


def channels_last(case, x):
    """The same numbers, out of a depthwise convolution that multiplies by 1."""
    count, ones, zeros = x.shape[1], (1, 1), (0, 0)
    op = Conv(groups=count, strides=ones, dilations=ones, before=zeros, after=zeros)
    w, bias = np.ones((count, 1, 1, 1), x.dtype), np.zeros(count, x.dtype)
    return case.b.emit(op, case.fed(x), case.b.constant(w), case.b.constant(bias))


def convolve(case, rng, x, channels, groups, geometry, sizes):
    w = sample(rng, [channels, x.shape[1] // groups, *sizes], x.dtype)
    bias = sample(rng, [channels], x.dtype) if rng.random() < 0.7 else np.zeros(channels, x.dtype)
    op = Conv(groups=groups, **geometry)
    return case.b.emit(op, x, case.b.constant(w), case.b.constant(bias))


@settings(max_examples=120)
@given(st.integers(0, 2), st.sampled_from([1, 3, 7]), st.integers(2, 3), floats, generators)
def test_dense(batch, channels, rank, dtype, rng):
    case, (geometry, sizes, lengths) = Case(), window(rng, rank)
    x = case.fed(sample(rng, [batch, channels, *lengths], dtype))
    y = convolve(case, rng, x, 8, 1, geometry, sizes)
    steps = case.check(y, tolerance=200 * np.finfo(dtype).eps)
    assert steps[0] == "dense_conv" or 0 in y.shape


@settings(max_examples=120)
@given(st.integers(0, 2), floats, generators)
def test_depthwise(batch, dtype, rng):
    case, (geometry, sizes, lengths) = Case(), window(rng, 2)
    x = case.fed(sample(rng, [batch, 9, *lengths], dtype))
    y = convolve(case, rng, x, 9, 9, geometry, sizes)
    steps = case.check(y, tolerance=30 * np.finfo(dtype).eps)
    assert steps[0] == "depthwise_conv" or 0 in y.shape


@given(st.integers(0, 2), st.sampled_from([8, 20]), floats, generators)
def test_dense_on_many_channels(batch, filters, dtype, rng):
    case, (geometry, sizes, lengths) = Case(), window(rng, 2)
    if rng.random() < 0.4:
        geometry, sizes = geometry | {"strides": (1, 1)}, (1, 1)
    x = channels_last(case, sample(rng, [batch, 9, *lengths], dtype))
    y = convolve(case, rng, x, filters, 1, geometry, sizes)
    steps = case.check(y, tolerance=200 * np.finfo(dtype).eps)
    assert {"dense_conv", "pointwise_conv"} & {*steps} or 0 in (*lengths, *y.shape)


def test_many_channels_are_not_transposed_for_a_dense_convolution():
    case, rng = Case(), np.random.default_rng(0)
    x = case.fed(sample(rng, [2, 8, 4, 5]))
    assert case.check(convolve(case, rng, x, 8, 1, SAME, (3, 3))) == ["conv"]


@given(st.integers(0, 2), st.sampled_from(POOLS), floats, generators)
def test_pools(batch, kind, dtype, rng):
    case, (geometry, sizes, lengths) = Case(), window(rng, 2)
    x = channels_last(case, sample(rng, [batch, 8, *lengths], dtype))
    y = case.b.emit(kind(sizes=sizes, **geometry), x)
    assert "channels_last_pool" in case.check(y, signed_zeros=False) or 0 in (*lengths, *y.shape)


@given(st.integers(0, 2), generators)
def test_padding(batch, rng):
    case = Case()
    x = channels_last(case, sample(rng, [batch, 8, 3, 2]))
    y = case.b.pad(x, [*rng.integers(0, 3, 3).tolist(), 1], rng.integers(0, 3, 4).tolist(), 5)
    assert "channels_last_pad" in case.check(y, signed_zeros=False)


@given(generators, st.sampled_from([1, 2, 8]))
def test_other_kernels_read_a_channels_last_result(rng, groups):
    case = Case()
    b, x = case.b, channels_last(case, sample(rng, [2, 8, 4, 5], np.float64))
    first = b.emit(Relu(), b.add(convolve(case, rng, x, 8, 1, SAME, (3, 3)), x))
    second = b.add(convolve(case, rng, first, 8, groups, SAME, (3, 3)), first)
    flat = b.neg(b.reshape(second, [x.shape[0], 160]))
    case.check(flat, b.mean(first, [2, 3]), b.concat([first, x], 1), tolerance=1e-12)


@given(st.integers(0, 2), st.booleans(), floats, generators)
def test_a_clip_joins_the_copy_that_pads(batch, is_read_again, dtype, rng):
    case, (geometry, sizes, lengths) = Case(), window(rng, 2)
    limits = (case.fed(sample(rng, [], dtype)) for _ in range(2))
    x = case.b.emit(Clip(), channels_last(case, sample(rng, [batch, 9, *lengths], dtype)), *limits)
    y = convolve(case, rng, x, 9, 9, geometry, sizes)
    steps = case.check(y, *[x] * is_read_again, tolerance=30 * np.finfo(dtype).eps)
    is_padded = any(geometry["before"] + geometry["after"])
    assert ("clip" in steps) == (is_read_again or not is_padded) or 0 in (*lengths, *y.shape)


def three_by_three(case, rng, x, w):
    before, after = map(tuple, rng.integers(0, 3, (2, 2)).tolist())
    op = Conv(strides=(1, 1), dilations=(1, 1), before=before, after=after)
    bias = rng.integers(-9, 9, len(w)).astype(np.float32)
    return case.b.emit(op, case.fed(x), case.b.constant(w), case.b.constant(bias))


@given(st.sampled_from([0, 2, 3]), st.tuples(st.integers(2, 9), st.integers(2, 14)), generators)
def test_winograd(batch, lengths, rng):
    case, x, w = Case(), sample(rng, [batch, 32, *lengths]), sample(rng, [33, 32, 3, 3])
    y = three_by_three(case, rng, x, w)
    assert case.check(y, tolerance=1e-4) == ["winograd_conv"] or 0 in y.shape


@given(generators)
def test_winograd_keeps_a_huge_element_out_of_other_windows(rng):
    x, w = (rng.integers(-9, 9, s).astype(np.float32) for s in ([2, 32, 7, 8], [32, 32, 3, 3]))
    x[0, 0, rng.integers(7), rng.integers(8)], w[:, 0] = 2.0**90, rng.integers(1, 9, (32, 3, 3))
    case = Case()
    graph = case.b.finish({"y": three_by_three(case, rng, x, w)})
    found, plain = (ir.run(graph, case.feeds, optimize=on)["y"] for on in (True, False))
    np.testing.assert_array_equal(found, plain)
