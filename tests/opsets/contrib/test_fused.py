import numpy as np
import pytest

import frontend
from tests.support.contrib import agree, run_contrib
from tests.support.samples import normal, symbolic

X = 2 * normal(2, 3, 4)


@pytest.mark.parametrize(
    ("operator", "inputs", "options"),
    [
        ("Gelu", [], {}),
        ("BiasGelu", [normal(4)], {}),
        ("FastGelu", [], {}),
        ("FastGelu", [normal(4)], {}),
        ("QuickGelu", [], {}),
        ("QuickGelu", [], {"alpha": 0.5}),
    ],
)
def test_gelus(operator, inputs, options):
    agree(operator, [symbolic(X, "n"), *inputs], **options)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        (None, None),
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("HardSwish", None),
        ("LeakyRelu", [0.3]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_conv(activation, parameters):
    inputs = [symbolic(normal(2, 4, 5, 5), "n"), normal(6, 2, 3, 3), normal(6)]
    options = {"activation": activation, "activation_params": parameters, "group": 2}
    agree("FusedConv", inputs, pads=[1, 0, 1, 2], strides=[2, 1], **options)
    agree("FusedConv", [*inputs, normal(2, 6, 5, 5)], auto_pad="SAME_UPPER", **options)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *((name, "") for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")),
        *((name, "alpha") for name in ("Elu", "LeakyRelu", "ThresholdedRelu")),
        *((name, "alpha beta") for name in ("HardSigmoid", "ScaledTanh", "ParametricSoftplus")),
        ("Selu", "alpha gamma"),
    ],
)
def test_fused_gemm(activation, parameters):
    options = {f"activation_{name}": 0.3 + i for i, name in enumerate(parameters.split())}
    inputs = [normal(4, 3), normal(5, 4), normal(5)]
    agree("FusedGemm", inputs, activation=activation, transA=1, transB=1, beta=0.5, **options)


@pytest.mark.parametrize(
    ("left", "right", "flags"),
    [
        ((2, 3, 4), (4,), ""),
        ((2, 4, 3), (5, 4), "transA transB"),
        ((3, 2, 6, 4), (2, 6, 4, 5), "transBatchA"),
        ((4, 2, 6, 3), (5, 2, 6, 4), "transA transB transBatchA transBatchB"),
    ],
)
def test_fused_matmul(left, right, flags):
    options = dict.fromkeys(flags.split(), 1)
    agree("FusedMatMul", [normal(*left), normal(*right)], alpha=0.5, **options)


def test_what_is_not_handled_is_refused():
    with pytest.raises(frontend.UnsupportedError, match="attribute 'novel'"):
        run_contrib("Gelu", [X], novel=1)
    with pytest.raises(frontend.UnsupportedError, match="input 1"):
        run_contrib("Gelu", [X, X])
    with pytest.raises(frontend.UnsupportedError, match="activation 'Novel'"):
        run_contrib("FusedGemm", [X[0], X[0].T], activation="Novel")


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message"),
    [
        ("Gelu", [np.int32([1])], {}, "input 0 is int32"),
        ("BiasGelu", [X], {}, "input 1 is required"),
        ("BiasGelu", [X, normal(3)], {}, "the bias"),
        ("FusedConv", [X, normal(1, 3, 1)], {"activation": "Clip"}, "min"),
    ],
)
def test_invalid(operator, inputs, options, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run_contrib(operator, inputs, **options)


def test_parameters_that_an_activation_does_not_take():
    for name in ("Celu", "Relu"):
        options = {"activation": name, "activation_alpha": 0.7, "activation_gamma": 2.0}
        agree("FusedGemm", [normal(3, 4), normal(4, 2)], **options)
    for name in ("Relu", "HardSwish"):
        options = {"activation": name, "activation_params": [0.1, 0.2]}
        agree("FusedConv", [normal(1, 2, 4), normal(2, 2, 2)], **options)
