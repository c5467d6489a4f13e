import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ir
from ir.ops.activations import Gelu
from ir.ops.control import branch
from ir.ops.elementwise import Erf, Pow
from ir.ops.integer_conv import IntegerConv
from ir.ops.quantization import Dequantize, IntegerMatmul, Quantize
from ir.ops.softmax import Softmax
from tests.support.plans import SPECIALS, Case, generators, sample

pytestmark = pytest.mark.usefixtures("_tiny_blocks")

bytes_ = st.sampled_from([np.int8, np.uint8])
scales = st.sampled_from([0.003, 0.05, 0.5, -0.1, 0, np.inf, np.nan])


def random_bytes(rng, shape, dtype):
    return np.asarray(rng.integers(0, 256, shape), np.uint8).view(dtype)


def quantized(case, rng, shape, dtype, scale):
    x = case.fed(sample(rng, shape, np.float32, [*SPECIALS, 0.25, 0.75, 3e38]))
    scale, zero = case.fed(np.array(scale, np.float32)), case.fed(random_bytes(rng, (), dtype))
    return case.b.emit(Quantize(), x, scale, zero), scale, zero


@given(st.integers(0, 3), st.sampled_from([1, 7, 2000]), bytes_, bytes_, scales, generators)
def test_a_product_of_quantized_floats(rows, depth, x_dtype, w_dtype, scale, rng):
    case = Case()
    b, (x, _, zero) = case.b, quantized(case, rng, [rows, 2, depth], x_dtype, scale)
    w, w_zero = (b.constant(random_bytes(rng, shape, w_dtype)) for shape in ([depth, 5], [5]))
    steps = case.check(b.cast(b.emit(IntegerMatmul(), x, w, zero, w_zero), np.dtype(np.float32)))
    assert steps == ["quantize_centred", "exact_product"]


@given(st.integers(0, 3), bytes_, bytes_, generators)
def test_a_product_of_bytes_with_a_zero_point_for_each_row(rows, x_dtype, w_dtype, rng):
    case = Case()
    x, zero = (case.fed(random_bytes(rng, [rows, n], x_dtype)) for n in (300, 1))
    w, w_zero = (case.b.constant(random_bytes(rng, shape, w_dtype)) for shape in ([300, 4], []))
    product = case.b.emit(IntegerMatmul(), x, w, zero, w_zero)
    assert case.check(product) == ["centred", "exact_product"]


@pytest.mark.parametrize("depth", [257, 258, 259, 1001, 40_001])
@pytest.mark.parametrize(("weight", "zero"), [(255, 0), (0, 255)])
def test_sums_beyond_the_reach_of_float32_are_exact(depth, weight, zero):
    case = Case()
    b, x = case.b, np.full((2, depth), 255, np.uint8)
    w = np.full((depth, 3), weight, np.uint8)
    zeros = b.constant(0, np.uint8), b.constant(zero, np.uint8)
    graph = b.finish({"y": b.emit(IntegerMatmul(), case.fed(x), b.constant(w), *zeros)})
    wrapped = np.array(depth * 255 * (weight - zero)).astype(np.int32)
    np.testing.assert_array_equal(ir.run(graph, case.feeds)["y"], np.full((2, 3), wrapped))


@given(st.integers(0, 5), bytes_, scales, generators)
def test_a_round_trip(rows, dtype, scale, rng):
    case = Case()
    result = case.b.emit(Dequantize(), *quantized(case, rng, [rows, 30], dtype, scale))
    assert case.check(result) == ["quantize_centred", "add+mul"]


@given(generators, st.booleans(), st.booleans())
def test_only_a_dynamic_scale_turns_off_the_rewrites_that_round(rng, dynamic, in_a_branch):
    case = Case()
    b, x = case.b, case.fed(sample(rng, [4, 70], specials=[]))

    def rounding_ops(b):
        centred = b.sub(x, b.mean(x, [1], keepdims=True))
        cubed = b.emit(Pow(), centred, b.constant(3, np.float32))
        return [b.emit(Gelu(), b.emit(Erf(), b.emit(Softmax(1), cubed)))]

    if in_a_branch:
        (y,) = branch(b, case.fed(np.array(True)), rounding_ops, lambda b: [x])
    else:
        (y,) = rounding_ops(b)
    scale = (case.fed if dynamic else b.constant)(np.array(1e-3, np.float32))
    whole = b.emit(Quantize(), x, scale, b.constant(0, np.uint8))
    steps = case.check(y, whole, tolerance=0 if dynamic else 1e-5)
    assert ("row_mean" in steps) == (not dynamic and not in_a_branch)


def test_erf_keeps_every_bit_where_a_scale_is_dynamic(monkeypatch):
    monkeypatch.setattr("ir.runtime.fast.chain.CACHED", 1 << 16)
    case, rng = Case(), np.random.default_rng(0)
    any_floats = rng.integers(0, 2**32, 200_000, np.uint32).view(np.float32)
    x = np.concatenate([any_floats, rng.normal(0, 1.5, 800_000 - 5), SPECIALS], dtype=np.float32)
    whole, *_ = quantized(case, rng, [2], np.uint8, 0.5)
    y = case.b.erf(case.fed(x.reshape(1000, 1000).T[::-1]))
    assert "exact_erf" in case.check(y, whole)


@given(st.integers(0, 2), st.sampled_from([(3, 1), (8, 8), (8, 2)]), bytes_, bytes_, generators)
def test_a_convolution_of_bytes(batch, layout, x_dtype, w_dtype, rng):
    case, (channels, groups) = Case(), layout
    x, _, zero = quantized(case, rng, [batch, channels, 5, 6], x_dtype, 0.02)
    shapes = [8, channels // groups, 3, 2], [8] * int(rng.integers(2))
    w, w_zero = (case.b.constant(random_bytes(rng, shape, w_dtype)) for shape in shapes)
    op = IntegerConv(groups=groups, strides=(1, 2), dilations=(1, 1), before=(1, 0), after=(1, 2))
    assert "integer_conv" not in case.check(case.b.emit(op, x, w, zero, w_zero))


@pytest.mark.parametrize("channels", [258, 259])
def test_a_convolution_beyond_the_reach_of_float32_is_exact(channels):
    case, full = Case(), np.full((2, channels, 1), 255, np.uint8)
    b, op = case.b, IntegerConv(strides=(1,), dilations=(1,), before=(0,), after=(0,))
    y = b.emit(op, case.fed(full), b.constant(full), *[b.constant(0, np.uint8)] * 2)
    assert (ir.run(b.finish({"y": y}), case.feeds)["y"] == channels * 255 * 255).all()
