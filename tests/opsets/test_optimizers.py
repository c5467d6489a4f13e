import numpy as np
import pytest

import frontend
from tests.support import check, node_model

DOMAIN = "ai.onnx.preview.training"
RATE = np.float32(0.5)
X, G, V, H = np.array([[1.0, -2.0], [0.5, 3.0], [0.25, -1.0], [2.0, 4.0]])
REGULARIZED = 0.25 * X + G

steps = pytest.mark.parametrize("count", [0, 3])


def check_step(operator, count, tensors, expected, **options):
    """Two tensors at once: the second is the first, reversed."""
    inputs, outputs = ([y for x in xs for y in (x, x[::-1])] for xs in (tensors, expected))
    inputs = [RATE, np.int64(count), *inputs]
    check(operator, 1, inputs, tuple(outputs), domain=DOMAIN, norm_coefficient=0.25, **options)


@steps
def test_adagrad(count):
    h = H + REGULARIZED**2
    x = X - 0.5 / (1 + count * 2) * REGULARIZED / (np.sqrt(h) + 0.125)
    check_step("Adagrad", count, [X, G, H], [x, h], decay_factor=2.0, epsilon=0.125)


@steps
def test_adam(count):
    v, h = 0.75 * V + 0.25 * REGULARIZED, 0.875 * H + 0.125 * REGULARIZED**2
    rate = 0.5 * np.sqrt(1 - 0.875**count) / (1 - 0.75**count) if count else 0.5
    x = 0.75 * (X - rate * v / (np.sqrt(h) + 0.125))
    options = {"alpha": 0.75, "beta": 0.875, "epsilon": 0.125, "norm_coefficient_post": 0.25}
    check_step("Adam", count, [X, G, V, H], [x, v, h], **options)


@steps
@pytest.mark.parametrize("mode", ["standard", "nesterov"])
def test_momentum(count, mode):
    v = 0.75 * V + (0.125 if count else 1) * REGULARIZED
    x = X - 0.5 * (v if mode == "standard" else REGULARIZED + 0.75 * v)
    check_step("Momentum", count, [X, G, V], [x, v], alpha=0.75, beta=0.125, mode=mode)


def test_each_tensor_needs_all_its_inputs():
    model, _ = node_model("Adam", 1, [RATE, np.int64(0), X, G, V], domain=DOMAIN)
    with pytest.raises(frontend.InvalidModelError, match="each tensor needs 4 inputs"):
        frontend.convert(model)


def test_gradient_is_refused():
    model, _ = node_model("Gradient", 1, [X], domain=DOMAIN, xs=["x0"], y="x0")
    with pytest.raises(frontend.UnsupportedError, match="not differentiated"):
        frontend.convert(model)
