import numpy as np
import pytest
from scipy import special

import frontend
from tests.support import Fed, check, every_version, run
from tests.support.samples import normal, symbolic

X = normal(2, 3, 4)
FORMULAS = {
    "Softmax": special.softmax,
    "LogSoftmax": special.log_softmax,
    "Hardmax": lambda x, axis: (x == x.max(axis, keepdims=True)).astype(x.dtype),
}
every_operator = pytest.mark.parametrize("operator", FORMULAS)


@every_operator
@every_version("Softmax")
@pytest.mark.parametrize("axis", [None, 0, -2, -1])
def test_old_versions_flatten(operator, version, axis):
    if version < 13:
        rows = X.reshape(*X.shape[: 1 if axis is None else axis], -1)
        expected = FORMULAS[operator](rows, -1).reshape(X.shape)
    else:
        expected = FORMULAS[operator](X, -1 if axis is None else axis)
    check(operator, version, [symbolic(X, "a", "b", "c")], expected, axis=axis)


@every_operator
@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_empty(operator, shape):
    x = normal(*shape)
    check(operator, 13, [x], x)
    check(operator, 13, [symbolic(x, "a", "b")], x)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_extreme_inputs_of_unknown_rank(operator):
    x = np.float32([[1e4, 1e4, -np.inf], [-1e30, 0, 1]])
    check(operator, 13, [Fed(x, None)], FORMULAS[operator](x, -1))


def test_the_logarithm_of_a_near_certainty():
    check("LogSoftmax", 13, [np.float32([0, -30])], np.float32([-np.exp(-30), -30]), atol=0)


def test_hardmax_takes_the_first_of_a_tie():
    check("Hardmax", 13, [np.float16([1, 3, 3])], np.float16([0, 1, 0]))


@every_operator
@pytest.mark.parametrize("version", [11, 13])
def test_an_axis_out_of_range(operator, version):
    with pytest.raises(frontend.InvalidModelError, match="axis 3"):
        run(operator, version, [X], axis=3)
