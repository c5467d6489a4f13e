import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e8m0fnu
from onnx import helper

import frontend
import ir
from tests.support import Fed, check, every_version, run

INF, NAN = np.inf, np.nan


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def check_cast(x, expected, dtype, version=28, **attributes):
    expected = np.array(expected, dtype)
    check("Cast", version, [x], expected, rtol=0, to=code(dtype), **attributes)


def texts(*items):
    return np.array(items, object)


@every_version("Cast")
def test_cast(version):
    to = "INT32" if version == 1 else code(np.int32)
    check("Cast", version, [Fed(np.float32([-2.7, 0.5, 3.9]), None)], np.int32([-2, 0, 3]), to=to)


@every_version("CastLike")
def test_cast_like(version):
    check("CastLike", version, [np.int16([200, -1]), np.int8([])], np.int8([-56, -1]))


def test_plain_conversions():
    check_cast(np.float32([-0.0, 0.1, NAN]), [False, True, True], bool)
    check_cast(np.float32([7e4, -7e4]), [INF, -INF], np.float16)
    check_cast(np.int32([-9, 8, 17]), [7, -8, 1], ml_dtypes.int4)
    check_cast(np.array([-2, 1], ml_dtypes.int2), [254, 1], np.uint8)
    check_cast(np.float32([2.5, 100, -INF]), [2, 6, -6], ml_dtypes.float4_e2m1fn, saturate=0)
    check_cast(np.float32([1.0625, 100]), [1, 7.5], ml_dtypes.float6_e2m3fn)


@pytest.mark.parametrize("source", [np.float64, np.float16, float8_e4m3fn])
def test_floats_round_to_even_on_their_way_to_4_and_2_bits(source):
    x = np.array([-1.75, -1.5, -0.5, 0.5, 0.75, 1.5, 2.5], source)
    check_cast(x, [-2, -2, 0, 0, 1, 2, 2], ml_dtypes.int4)
    check_cast(x[2:], [0, 0, 1, 2, 2], ml_dtypes.uint2)


def test_nothing_is_rounded_twice():
    check_cast(np.float64([1 + 2**-8 + 2**-40, 1 + 2**-8, 1e300]), [1 + 2**-7, 1, INF], bfloat16)
    check_cast(np.float64([1 + 2**-4 + 2**-40]), [1.125], float8_e4m3fn)
    check_cast(np.int32([2**30 + 2**22 + 1]), [2.0**30 + 2.0**23], bfloat16)
    above_tie, rounded = 2**62 + 2**54 + 1, 2.0**62 + 2.0**55
    check_cast(
        np.int64([above_tie, -above_tie, above_tie - 1]), [rounded, -rounded, 2.0**62], bfloat16
    )
    check_cast(texts("16777217.00000000000000001"), [16777218], np.float32)


@every_version("Cast", since=19)
def test_saturation(version):
    x = np.float32([1e6, -INF, NAN, 17])
    check_cast(x, [448, -448, NAN, 16], float8_e4m3fn, version)
    check_cast(x, [NAN, NAN, NAN, 16], float8_e4m3fn, version, saturate=0)
    check_cast(x, [57344, -57344, NAN, 16], float8_e5m2, version)
    check_cast(x, [INF, -INF, NAN, 16], float8_e5m2, version, saturate=0)
    check_cast(x, [240, NAN if version < 24 else -240, NAN, 16], float8_e4m3fnuz, version)
    check_cast(np.int64([-(2**62), 3]), [-448, 3], float8_e4m3fn, version)


@pytest.mark.parametrize(
    ("mode", "powers"),
    [("up", [2, 3, 3, 3, 41]), ("down", [2, 2, 2, 2, 40]), ("nearest", [2, 2, 3, 3, 40])],
)
def test_e8m0_round_modes(mode, powers):
    for dtype in (np.int64, np.float64):
        x = np.array([4, 5, 6, 7, 2**40 + 1], dtype)
        check_cast(x, np.exp2(powers), float8_e8m0fnu, round_mode=mode)
    tiny = np.float32([4, 5, 6, 7]) * np.float32(2.0**-129)
    check_cast(tiny, np.exp2(np.subtract(powers[:4], 129)), float8_e8m0fnu, round_mode=mode)


def test_e8m0_range():
    x, least, most = np.float32([0, 1e-44, 3e38, INF, NAN]), 2.0**-127, 2.0**127
    check_cast(x, [least, least, most, most, NAN], float8_e8m0fnu)
    check_cast(x, [NAN] * 5, float8_e8m0fnu, saturate=0, round_mode="nearest")
    check_cast(np.int8([0, -128]), [least, 128], float8_e8m0fnu)


@every_version("Cast", since=9)
def test_strings(version):
    written = texts("3.14", "1E8", "+inf", "-INF", "nAn", "-.5")
    check_cast(written, [3.14, 1e8, INF, -INF, NAN, -0.5], np.float32, version)
    x = np.float32([314.15927, 1e-7, 2, INF, -INF, NAN])
    check_cast(x, ["314.15927", "0.0000001", "2", "INF", "-INF", "NaN"], object, version)


def test_strings_and_integers():
    check_cast(texts(str(2**63 - 1), "-100.5", "1e3"), [2**63 - 1, -100, 1000], np.int64)
    check_cast(np.uint64([[2**64 - 1]]), [[str(2**64 - 1)]], object)
    check_cast(texts("0", "2", "0.0"), [False, True, False], bool)
    check_cast(np.array(True), "1", object)
    check_cast(texts(), [], np.float16)
    check_cast(texts("1000"), [448], float8_e4m3fn)


@pytest.mark.parametrize("text", ["Hello", "", "1_0", "nan", "1e30"])
def test_strings_that_are_not_integers(text):
    with pytest.raises(ir.EvaluationError, match=r"not a number|does not fit"):
        run("Cast", 21, [texts(text)], to=code(np.int64))


@pytest.mark.parametrize(
    ("version", "to"), [(1, "REAL"), (1, "STRING"), (6, 8), (21, 99), (21, 14)]
)
def test_invalid_targets(version, to):
    with pytest.raises(frontend.InvalidModelError, match="'tested'"):
        run("Cast", version, [np.float32(1)], to=to)


def test_bit_cast():
    check("BitCast", 26, [np.float32([1, -2])], np.uint32([0x3F800000, 0xC0000000]), to=code("u4"))
    nibbles = np.array([-1, 2], ml_dtypes.int4)
    expected = np.array([-6, 1], ml_dtypes.float4_e2m1fn)
    check("BitCast", 26, [nibbles], expected, to=code(expected.dtype))
    with pytest.raises(frontend.InvalidModelError, match="int4 has 4 bits and uint8 has 8"):
        run("BitCast", 26, [nibbles], to=code(np.uint8))
