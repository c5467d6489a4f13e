import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import frontend
from tests.support import Fed, check, check_model, every_version, node_model, onnxruntime_outputs

f32, f16, u8, i8, i32 = np.float32, np.float16, np.uint8, np.int8, np.int32


def random_bytes(shape, dtype=u8, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape).astype(dtype)


def check_against_onnxruntime(operator, version, inputs, **options):
    model, feeds = node_model(operator, version, inputs, **options)
    check_model(model, feeds, onnxruntime_outputs(model, feeds))


@every_version("QuantizeLinear")
def test_quantize_rounds_to_even_before_the_zero_point_and_saturates(version):
    x = f32([1, 3, 5, -1, -3, 1e9, -1e9, np.inf, -np.inf, np.nan])
    expected = i8([1, 3, 3, 1, -1, 127, -128, 127, -128, -128])
    check("QuantizeLinear", version, [x, f32(2), i8(1)], expected)
    check("QuantizeLinear", version, [f32(7), f32([2])], u8(4))


@every_version("DequantizeLinear")
def test_dequantize_does_not_wrap_around(version):
    check("DequantizeLinear", version, [u8([0, 255]), f32(0.5), u8(200)], f32([-100, 27.5]))
    check("DequantizeLinear", version, [i32(-7), f32([2])], f32(-14))


def test_int32_is_centred_before_it_becomes_a_float():
    check("DequantizeLinear", 13, [i32([2**30 + 1]), f32(1), i32(2**30)], f32([1]))


@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ({}, f32([1, 2, 4])),
        ({"axis": -1}, f32([1, 2, 4])),
        ({"axis": 1, "block_size": 2}, f32([[1, 2], [4, 8]])),
        ({"axis": 0, "block_size": 2**40}, f32([[1, 2, 4]])),
    ],
)
@pytest.mark.parametrize("with_zero", [False, True])
def test_granularities(options, scale, with_zero):
    zero = u8(scale + 1) if with_zero else None
    columns = [0, 0, 1] if options.get("block_size") == 2 else [0, 1, 2]
    codes, spread = u8([[10, 20, 30], [40, 50, 60]]), scale[..., columns]
    real = (codes - (spread + 1) * with_zero) * spread
    check("QuantizeLinear", 21, [Fed(real, ("N", "C")), scale, zero], codes, **options)
    check("DequantizeLinear", 21, [Fed(codes, ("N", "C")), scale, zero], real, **options)


def test_per_axis_on_a_middle_axis_and_on_nothing():
    x = random_bytes((2, 3, 4))
    check_against_onnxruntime("DequantizeLinear", 13, [x, f32([1, 2, 3]), u8([4, 5, 6])])
    check("QuantizeLinear", 13, [f32(x[:0]), f32([1, 2, 3])], x[:0])


def test_an_unknown_rank_is_quantized_per_tensor():
    check("QuantizeLinear", 13, [Fed(f32([[4]]), None), Fed(f32(2), ())], u8([[2]]))
    check("DequantizeLinear", 10, [Fed(u8([[4]]), None), Fed(f32([2]), None)], f32([[8]]))


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (np.int16, [-32768, -2, 0, 2, 32767]),
        (np.uint16, [0, 0, 0, 2, 65535]),
        (ml_dtypes.int4, [-8, -2, 0, 2, 7]),
        (ml_dtypes.uint4, [0, 0, 0, 2, 15]),
        (ml_dtypes.int2, [-2, -2, 0, 1, 1]),
        (ml_dtypes.uint2, [0, 0, 0, 2, 3]),
        (ml_dtypes.float8_e4m3fn, [-448, -1.5, 0.5, 1.5, 448]),
        (ml_dtypes.float8_e4m3fnuz, [-240, -1.5, 0.5, 1.5, 240]),
        (ml_dtypes.float8_e5m2, [-57344, -1.5, 0.5, 1.5, 57344]),
        (ml_dtypes.float8_e5m2fnuz, [-57344, -1.5, 0.5, 1.5, 57344]),
        (ml_dtypes.float6_e2m3fn, [-7.5, -1.5, 0.5, 1.5, 7.5]),
        (ml_dtypes.float6_e3m2fn, [-28, -1.5, 0.5, 1.5, 28]),
        (ml_dtypes.float4_e2m1fn, [-6, -1.5, 0.5, 1.5, 6]),
    ],
)
def test_every_quantized_type(dtype, expected):
    codes, zero = np.array(expected).astype(dtype), np.zeros((), dtype)
    check("QuantizeLinear", 28, [f32([-1e6, -3, 1, 3, 1e6]), f32(2), zero], codes)
    check("DequantizeLinear", 28, [codes, f32(2), zero], f32(expected) * 2)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (TensorProto.FLOAT8E4M3FN, ml_dtypes.float8_e4m3fn(np.nan)),
        (TensorProto.FLOAT8E5M2, ml_dtypes.float8_e5m2(np.inf)),
        (TensorProto.FLOAT4E2M1, ml_dtypes.float4_e2m1fn(6)),
        (TensorProto.INT8, i8(127)),
    ],
)
def test_only_float8_can_overflow(code, expected):
    check("QuantizeLinear", 23, [f32(1e6), f32(1)], expected, output_dtype=code, saturate=0)


def test_the_precision_of_the_division():
    inputs = [f16(1001), f16(0.375), np.int16(0)]  # 2669.33, where float16 steps by 2
    check("QuantizeLinear", 21, inputs, np.int16(2669))
    check("QuantizeLinear", 23, inputs, np.int16(2670))
    check("QuantizeLinear", 23, inputs, np.int16(2669), precision=TensorProto.FLOAT)
    check("QuantizeLinear", 23, [f32(1001.2), *inputs[1:]], np.int16(2670))


def test_a_scale_that_is_a_power_of_two():
    scale = ml_dtypes.float8_e8m0fnu(0.25)
    check("QuantizeLinear", 24, [f32([0.75, 1.25]), scale], u8([3, 5]))
    check("DequantizeLinear", 24, [u8(3), scale], f16(0.75), output_dtype=TensorProto.FLOAT16)


def test_dequantizing_to_float16_does_not_overflow_on_the_way():
    check("DequantizeLinear", 21, [np.uint16(65535), f16(2**-8)], f16(256))


@pytest.mark.parametrize("sign", [1, -1])
def test_int32_is_divided_exactly(sign):
    half = 2**27
    x = i32([half, half + 1, 3 * half, 3 * half - 1, -half - 1, -3 * half, 5 * half])
    expected = i8([0, 1, 2, 1, -1, -2, 2]) * i8(sign)
    check("QuantizeLinear", 21, [x, i32(sign * 2 * half), i8(0)], expected)


def test_a_constant_stays_quantized():
    def ops(size):
        codes = random_bytes(size)
        graph = check("DequantizeLinear", 21, [codes, f32(2)], f32(codes) * 2, constant=(0, 1))
        return {node.op.name for node in graph.nodes}

    assert ops(4096) == ops(4) == ops(1) == {"constant", "dequantize"}


@pytest.mark.parametrize(
    ("version", "operands", "options", "message"),
    [
        (10, [f32([1, 2])], {}, "the scale has shape"),
        (10, [f32(1), u8([1, 2])], {}, "not a scalar"),
        (13, [f32([1, 2])], {}, "the scale has shape"),
        (13, [f32([1, 2, 3]), u8([1, 2])], {}, "the zero point has shape"),
        (13, [f32([1, 2, 3])], {"axis": 2}, "out of range"),
        (21, [f32([[1], [2]])], {"block_size": 2}, "the scale has shape"),
        (21, [f32([[1], [2]])], {"block_size": -3}, "block size"),
        (21, [f32(1), u8(0)], {"output_dtype": TensorProto.INT8}, "output_dtype is int8"),
        (21, [f32(1)], {"output_dtype": TensorProto.STRING}, "string"),
        (23, [f32(1)], {"precision": TensorProto.BOOL}, "precision bool"),
    ],
)
def test_invalid_quantization(version, operands, options, message):
    model, _ = node_model("QuantizeLinear", version, [np.ones((2, 3), f32), *operands], **options)
    with pytest.raises(frontend.InvalidModelError, match=message):
        frontend.convert(model)


@every_version("DynamicQuantizeLinear")
@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([-10, 3, 500], ([0, 7, 255], 2, 5)),
        ([51, 255], ([51, 255], 1, 0)),
        ([-510, -2], ([0, 254], 2, 255)),
        ([0, 0], ([0, 0], 1, 0)),
        ([], ([], 1, 0)),
    ],
)
def test_dynamic_quantization(version, x, expected):
    codes, scale, zero = expected
    check("DynamicQuantizeLinear", version, [f32(x)], (u8(codes), f32(scale), u8(zero)))


@every_version("MatMulInteger")
@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 3), (3, 3), (3,), (3,)],
        [(2, 3, 600), (600, 4), (), (1,)],
        [(2, 1, 3, 4), (5, 4, 2), (2, 1, 3, 1), (5, 1, 2)],
        [(4,), (2, 4, 3), (), (3,)],
        [(2, 4), (4,), (2,), ()],
        [(4,), (4,), (), ()],
        [(2, 0), (0, 3), (), ()],
        [(0, 2, 3), (3, 3), (), ()],
    ],
)
def test_matmul_integer(version, shapes):
    dtypes = (u8, i8, u8, i8)
    x, y, x_zero, y_zero = map(random_bytes, shapes, dtypes, range(4))
    rows = x_zero[:, None] if x_zero.ndim == 1 else x_zero
    expected = (x.astype(i32) - rows) @ (y.astype(i32) - y_zero)
    check("MatMulInteger", version, [x, y, x_zero, y_zero], expected)


def test_matmul_integer_is_exact_past_float32_and_wraps_in_int32():
    for depth in (1001, 40001):
        x = np.full((1, depth), 255, u8)
        expected = np.array([[depth * 255 * 255]]).astype(i32)
        check("MatMulInteger", 10, [Fed(x, ("M", "K")), x.T], expected)


def test_a_zero_point_cannot_vary_along_the_sum():
    x = random_bytes((2, 2))
    with pytest.raises(frontend.InvalidModelError, match="does not fit the factor"):
        frontend.convert(node_model("MatMulInteger", 10, [x, x, x])[0])


@every_version("QLinearMatMul")
def test_qlinear_matmul(version):
    """Both are uint8: on some processors, onnxruntime saturates sums of uint8 times int8."""
    left = [random_bytes((2, 3, 9)), f32(0.02), u8(120)]
    right = [random_bytes((9, 2), u8, 1), f32([0.01, 0.03]), u8([131, 124])]
    check_against_onnxruntime("QLinearMatMul", version, [*left, *right, f32(0.2), u8(99)])
    rows = [u8([[3, 5], [3, 5]]), f32([1, 4]), u8([1, 2])]
    check("QLinearMatMul", version, [*rows, u8([1, 2]), f32(1), u8(0), f32(4), i8(-1)], i8([1, 6]))


def test_qlinear_matmul_of_float8():
    f8 = ml_dtypes.float8_e4m3fn
    x, y = np.array([[1.5, 2]], f8), np.array([[1, 448], [0.5, 448]], f8)
    inputs = [x, f16(2), f8(0), y, f16(1), f8(0), f16(4), f8(0)]
    check("QLinearMatMul", 21, inputs, np.array([[1.25, 448]], f8))


@every_version("QLinearConv")
@pytest.mark.parametrize(
    "options",
    [{"pads": [1, 0, 2, 1], "dilations": [2, 1]}, {"auto_pad": "SAME_LOWER", "strides": [2, 2]}],
)
@pytest.mark.parametrize("w_scale", [f32(0.01), f32([0.01, 0.02, 0.03, 0.04])])
def test_qlinear_conv(version, options, w_scale):
    x = [Fed(random_bytes((2, 4, 6, 5)), ("N", 4, "H", "W")), f32(0.02), u8(130)]
    w = [random_bytes((4, 2, 3, 2), u8, 1), w_scale, np.full(w_scale.shape, 125, u8)]
    inputs = [*x, *w, f32(0.15), u8(128), i32([900, -4000, 0, 77])]
    check_against_onnxruntime("QLinearConv", version, inputs, group=2, **options)
