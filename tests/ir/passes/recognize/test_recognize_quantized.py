import numpy as np
import pytest

import ir
from ir.ops import Conv, Dequantize
from tests.support.recognizing import counts, normal, raised

TARGET = ir.Target({"integer_matmul", "integer_conv"})


def stored(*shape, dtype=np.int8):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype)


def dequantized(b, x, axis=None):
    shape = () if axis is None else (x.shape[axis],)
    scale = b.constant(0.01 + np.abs(normal(*shape)) / 100, np.float32)
    return b.emit(Dequantize(axis), x, scale, b.constant(stored(*shape, dtype=x.dtype)))


@pytest.mark.parametrize(
    ("x_axis", "w_axis", "count"), [(None, None, 1), (1, 0, 1), (2, None, 0), (None, 1, 0)]
)
def test_a_product_unless_a_scale_varies_along_the_sum(x_axis, w_axis, count):
    def function(b, x, w):
        return b.matmul(dequantized(b, x, x_axis), b.transpose(dequantized(b, w, w_axis), [1, 0]))

    graph = raised(function, stored(2, 4, 4, dtype=np.uint8), stored(4, 4), target=TARGET)
    assert (counts(graph)["integer_matmul"], counts(graph)["matmul"]) == (count, 1 - count)


@pytest.mark.parametrize(("axis", "count"), [(None, 1), (0, 1), (1, 0)])
def test_a_padded_convolution_with_a_bias(axis, count):
    def function(b, x, w, bias):
        op = Conv(strides=(2,), dilations=(1,), before=(1,), after=(2,), groups=2)
        return b.emit(op, dequantized(b, x), dequantized(b, w, axis), bias)

    feeds = stored(2, 4, 7, dtype=np.uint8), stored(6, 2, 3), normal(6)
    assert counts(raised(function, *feeds, target=TARGET))["integer_conv"] == count


@pytest.mark.parametrize(
    ("terms", "target"), [(4, None), (4, ir.Target({"integer_conv"})), (40_000, TARGET)]
)
def test_only_for_a_target_that_asks_and_sums_that_fit(terms, target):
    def function(b, x, w):
        return b.matmul(dequantized(b, x), dequantized(b, w))

    assert (
        counts(raised(function, stored(1, terms), stored(terms, 1), target=target))["matmul"] == 1
    )
