import math

import ml_dtypes
import numpy as np
import pytest

import frontend
import ir
from opsets.engine.schema import versions_of
from tests.support import Fed, check, every_version, node_model, run

SIZES = [0.0, 1e-30, 1e-8, 0.3, 0.5, 1 - 2**-24, 1, 1 + 2**-23, 1.5, 2.5, 40, 89, 3e9, 3e38, np.inf]
EXTREMES = np.float32([*SIZES, *(-size for size in SIZES), np.nan])
FUNCTIONS = {
    "Abs": np.abs,
    "Neg": np.negative,
    "Sign": np.sign,
    "Ceil": np.ceil,
    "Floor": np.floor,
    "Round": np.rint,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Erf": np.vectorize(math.erf),
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Tanh": np.tanh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
}


def in_double(operator, x):
    with np.errstate(all="ignore"):
        return FUNCTIONS[operator](x.astype(float)).astype(x.dtype)


@pytest.mark.parametrize(
    ("operator", "version"), [(op, version) for op in FUNCTIONS for version in versions_of(op)]
)
def test_extremes(operator, version):
    check(
        operator, version, [Fed(EXTREMES, None)], in_double(operator, EXTREMES), rtol=1e-6, atol=0
    )


@pytest.mark.parametrize(
    "operator", ["Tan", "Asin", "Acos", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"]
)
def test_decompositions_in_other_widths(operator):
    doubles = np.float64([1e-300, -1e-9, 0.7, 1 - 1e-15, 1 + 1e-15, 2e8, 3e8, -710, 1e308])
    for x in (doubles, np.float16([-0.999, 1e-4, 1.001, 11.5, 6e4])):
        check(operator, 22, [x], in_double(operator, x), atol=0)


@pytest.mark.parametrize("operator", ["Ceil", "Tan", "Asin", "Atan", "Sinh", "Asinh", "Atanh"])
def test_the_sign_of_zero_is_kept(operator):
    model, feeds = node_model(operator, 22, [np.float32([-0.0, 0.0])])
    (y,) = ir.run(ir.decompose(frontend.convert(model)), feeds).values()
    assert np.signbit(y).tolist() == [True, False]


def test_integers():
    x = np.int64([-(2**62) - 1, -1, 0, 7])
    check("Abs", 13, [x], np.int64([2**62 + 1, 1, 0, 7]))
    check("Neg", 13, [x], np.int64([2**62 + 1, 1, 0, -7]))
    check("Sign", 13, [x], np.int64([-1, -1, 0, 1]))
    check("Sign", 13, [np.uint8([0, 200])], np.uint8([0, 1]))
    check("Erf", 9, [np.int32([-30, 0, 1, 30])], np.int32([-1, 0, 0, 1]))
    check("BitwiseNot", 18, [np.uint8([0, 5])], np.uint8([255, 250]))
    check("Not", 1, [np.array([True, False])], np.array([False, True]))


@every_version("IsNaN")
def test_is_nan(version):
    check("IsNaN", version, [EXTREMES], np.isnan(EXTREMES))


@every_version("IsInf")
@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("negative", [0, 1])
def test_is_inf(version, positive, negative):
    x, expected = np.float32([np.inf, -np.inf, np.nan, 3e38]), np.bool_([positive, negative, 0, 0])
    check("IsInf", version, [x], expected, detect_positive=positive, detect_negative=negative)


def test_float8_without_infinities():
    x = np.array([448, np.nan], ml_dtypes.float8_e4m3fn)
    assert run("IsInf", 20, [x])[0].tolist() == [False, False]
    assert run("IsNaN", 20, [x])[0].tolist() == [False, True]
