import numpy as np
import pytest

import frontend
import ir
from opsets.engine.schema import versions_of
from tests.support import Fed, check, every_version, run

FUNCTIONS = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
    "Equal": np.equal,
    "Less": np.less,
    "Greater": np.greater,
    "LessOrEqual": np.less_equal,
    "GreaterOrEqual": np.greater_equal,
}
DTYPES = {"And": bool, "Or": bool, "Xor": bool, "Equal": np.int32}
VERSIONS = [(operator, v) for operator in FUNCTIONS for v in versions_of(operator)]


def operands(operator, *shapes):
    dtype = DTYPES.get(operator, np.float32)
    rng, least = np.random.default_rng(0), 0 if dtype is bool else 1
    return [rng.integers(least, least + 3, shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize(("operator", "version"), VERSIONS)
def test_either_side_constant(operator, version):
    x, y = operands(operator, (2, 3), (2, 3))
    for constant in [(), (0,), (1,), (0, 1)]:
        check(operator, version, [x, y], FUNCTIONS[operator](x, y), constant=constant)


@pytest.mark.parametrize(("operator", "version"), VERSIONS)
def test_a_per_channel_operand(operator, version):
    x, y = operands(operator, (2, 3, 3, 3), (3, 1, 1))
    expected = FUNCTIONS[operator](x, y)
    if version < 7:
        check(operator, version, [x, y.ravel()], expected, broadcast=1, axis=1)
    else:
        check(operator, version, [Fed(x, None), y], expected)
        check(operator, version, [y, Fed(x, ("n", 3, "h", "w"))], FUNCTIONS[operator](y, x))


@every_version("Sub", before=7)
def test_legacy_broadcast(version):
    x, y = operands("Sub", (2, 3, 3), (3,))
    check("Sub", version, [x, y], x - y, broadcast=1)
    check("Sub", version, [x, np.float32([[2]])], x - 2, broadcast=1)
    with pytest.raises(frontend.InvalidModelError, match="without broadcast=1"):
        run("Sub", version, [x, y])
    with pytest.raises(frontend.InvalidModelError, match="must broadcast"):
        run("Sub", version, [x, y], broadcast=1, axis=0)


@every_version("Div", since=7)
def test_integer_division_rounds_towards_zero(version):
    x, y = np.int64([7, -7, 7, -7, 2**62 + 1]), np.int64([2, 2, -2, -2, 1])
    check("Div", version, [x, y], np.int64([3, -3, -3, 3, 2**62 + 1]))
    with pytest.raises(ir.EvaluationError, match=r"'tested'.*divided by zero"):
        run("Div", version, [x, 0 * y])


def test_operands_that_cannot_fit():
    with pytest.raises(frontend.InvalidModelError, match=r"\[2\] and \[3\] must broadcast"):
        run("Add", 14, operands("Add", (2,), (3,)))
    with pytest.raises(frontend.InvalidModelError, match="is int32, but must be float"):
        run("Add", 14, [np.float32(1), np.int32(1)])


@pytest.mark.parametrize("y", [np.float32([5]), np.float32([5, 7])])
def test_a_symbolic_size_may_be_1_in_the_early_broadcasting(y):
    x = np.float32([[1, 2, 3], [4, 5, 6]])
    graph = check("Add", 6, [Fed(x, ("n", 3)), Fed(y, ("m",))], x + y[:, None], broadcast=1, axis=0)
    assert str(graph.outputs["y0"].type) == "float[n, 3]"
