import math

import numpy as np
import pytest

import frontend
from opsets.engine.schema import versions_of
from tests.support import Fed, check, every_version, run

X = np.float32([-1e30, -200, -30, -3, -0.7, -1e-9, 0, 1e-9, 0.4, 1, 3.5, 30, 200, 1e30, np.nan])


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def gelu(x):
    return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def elu(x, alpha):
    return np.where(x > 0, x, alpha * np.expm1(x))


FORMULAS = [
    ("Relu", {}, lambda x: np.maximum(x, 0)),
    ("LeakyRelu", {}, lambda x: np.where(x < 0, 0.01 * x, x)),
    ("LeakyRelu", {"alpha": -2.0}, lambda x: np.where(x < 0, -2 * x, x)),
    ("Elu", {"alpha": 2.0}, lambda x: elu(x, 2)),
    ("Selu", {"alpha": 2.0, "gamma": -3.0}, lambda x: -3 * elu(x, 2)),
    ("Celu", {"alpha": 2.0}, lambda x: np.maximum(x, 0) + np.minimum(0, 2 * np.expm1(x / 2))),
    ("ThresholdedRelu", {}, lambda x: np.where(x > 1, x, 0)),
    ("Shrink", {"bias": 2.0}, lambda x: np.where(abs(x) > 0.5, x - 2 * np.sign(x), 0)),
    ("Sigmoid", {}, sigmoid),
    ("HardSigmoid", {"alpha": 0.5, "beta": 0.25}, lambda x: np.clip(x / 2 + 0.25, 0, 1)),
    ("HardSwish", {}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("Softplus", {}, lambda x: np.logaddexp(x, 0)),
    ("Softsign", {}, lambda x: x / (1 + abs(x))),
    ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(x, 0))),
    ("Swish", {"alpha": 2.0}, lambda x: x * sigmoid(2 * x)),
]


def in_double(formula, x):
    with np.errstate(all="ignore"):
        return formula(x.astype(float)).astype(x.dtype)


@pytest.mark.parametrize(
    ("operator", "attributes", "formula", "version"),
    [(*case, version) for case in FORMULAS for version in versions_of(case[0])],
)
def test_formulas(operator, attributes, formula, version):
    check(operator, version, [Fed(X, None)], in_double(formula, X), atol=1e-37, **attributes)


@pytest.mark.parametrize(("operator", "attributes", "formula"), FORMULAS)
def test_a_float16_scalar(operator, attributes, formula):
    x = np.float16(-2.9)
    check(operator, versions_of(operator)[-1], [x], in_double(formula, x), **attributes)


def test_selu_changed_its_defaults():
    check("Selu", 1, [np.float32(1)], np.float32(1.0507), rtol=0)
    check("Selu", 6, [np.float32(1)], np.float32(1.05070102), rtol=0)


@pytest.mark.parametrize(("approximate", "formula"), [("none", gelu), ("tanh", tanh_gelu)])
def test_gelu(approximate, formula):
    check("Gelu", 20, [X], in_double(formula, X), approximate=approximate)
    expected = in_double(lambda x: formula(x) * x[::-1], X)
    check("GeGLU", 29, [X, X[::-1]], expected, approximate=approximate)


def test_swiglu():
    x = X[2:-3]
    check("SwiGLU", 28, [x, -x], in_double(lambda x: -x * x * sigmoid(x / 2), x), alpha=0.5)
    with pytest.raises(frontend.InvalidModelError, match="nothing is broadcast"):
        run("SwiGLU", 28, [x, x[:1]])


@every_version("PRelu")
def test_prelu_slopes_follow_channels_only_before_opset_7(version):
    x, slope = np.float32([[[-1, -1], [-1, 5]]]), np.float32([2, 3])
    expected = [[[-2, -2], [-3, 5]]] if version < 7 else [[[-2, -3], [-2, 5]]]
    check("PRelu", version, [x, slope], np.float32(expected))
    with pytest.raises(frontend.InvalidModelError, match="must broadcast to"):
        run("PRelu", version, [x[..., :1], np.ones((2, 2), np.float32)])


@every_version("Clip")
@pytest.mark.parametrize(("low", "high"), [(-1, 2), (None, 2), (-1, None), (None, None), (3, 1)])
def test_clip(version, low, high):
    x, most = np.float32([-np.inf, -5, 0, 5, np.inf, np.nan]), np.finfo(np.float32).max
    expected = np.minimum(
        np.maximum(x, -most if low is None else low), most if high is None else high
    )
    limits = [None if limit is None else np.float32(limit) for limit in (low, high)]
    if version < 11:
        check("Clip", version, [x], expected, min=limits[0], max=limits[1])
    else:
        check("Clip", version, [x, *limits], expected)


def test_integers_stay_exact():
    big = 2**62 + 1
    x = np.int64([-big, -2, 1, big])
    check("Relu", 14, [x], np.int64([0, 0, 1, big]))
    check("Clip", 13, [x, None, np.int64(big - 2)], np.int64([-big, -2, 1, big - 2]))
    check("Clip", 13, [x, np.int64(0), np.int64(big)], np.int64([0, 0, 1, big]))
    check("PRelu", 16, [x, np.int64([-1])], np.int64([big, 2, 1, big]))
    check("Shrink", 9, [x], np.int64([2 - big, 0, 0, big - 2]), bias=1.5, lambd=1.5)
    check("Shrink", 9, [np.uint8([0, 1, 255])], np.uint8([0, 0, 253]), bias=1.5)
    check("Shrink", 9, [np.int8([-128, 127])], np.int8([0, 0]), lambd=300.0)


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "message"),
    [
        ("Celu", [X], {"alpha": 0.0}, "must not be 0"),
        ("Gelu", [X], {"approximate": "fast"}, "'fast'"),
        ("Clip", [X, X], {}, "must be a scalar"),
    ],
)
def test_invalid_nodes(operator, inputs, attributes, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run(operator, 22, inputs, **attributes)
