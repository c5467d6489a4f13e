import numpy as np
import pytest

import frontend
import ir
from tests.support import Fed, check, check_model, every_version, from_text, run

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
TARGETS = [([4, 6], (4, 6)), ([0, -1], (2, 12)), ([-1, 0, 2, 1], (4, 3, 2, 1))]


@every_version("Reshape")
@pytest.mark.parametrize(("target", "shape"), TARGETS)
@pytest.mark.parametrize("declared", [X.shape, ("a", "b", 4), None])
def test_zero_and_minus_one(version, target, shape, declared):
    x, expected = Fed(X, declared), X.reshape(shape)
    if version == 1:
        check("Reshape", version, [x], expected, shape=target)
        return
    check("Reshape", version, [x, np.int64(target)], expected, constant=[1])
    fed = check("Reshape", version, [x, np.int64(target)], expected)
    assert len(fed.outputs["y0"].type.shape) == len(shape)
    for length in [("length",), None]:
        any_length = check("Reshape", version, [x, Fed(np.int64(target), length)], expected)
        assert any_length.outputs["y0"].type.shape is None


@every_version("Reshape", since=14)
@pytest.mark.parametrize("constant", [(), (1,)])
def test_allowzero(version, constant):
    x = np.zeros((0, 3), np.float32)
    check("Reshape", version, [x, np.int64([3, 0])], x.T, allowzero=1, constant=constant)


def test_to_a_scalar():
    check("Reshape", 21, [np.float32([[5]]), np.int64([])], np.float32(5))


@pytest.mark.parametrize("target", [[5, 5], [-1, -1], [-2, 12], [5, -1], [2, 3, 4, 0]])
def test_targets_that_cannot_fit(target):
    with pytest.raises(frontend.InvalidModelError, match="'tested'"):
        run("Reshape", 21, [X, np.int64(target)], constant=[1])
    for declared in [(len(target),), ("length",)]:
        with pytest.raises(ir.EvaluationError, match="'tested'"):
            run("Reshape", 21, [X, Fed(np.int64(target), declared)])


def test_a_target_from_shape_is_symbolic():
    model = from_text("""g (float[N, M, 4] x, float[N, M, 2, 2] like) => (y) {
        target = Shape(like)
        y = Reshape(x, target)
    }""")
    graph = check_model(model, {"x": X, "like": X.reshape(2, 3, 2, 2)}, [X.reshape(2, 3, 2, 2)])
    assert str(graph.outputs["y"].type) == "float[N, M, 2, 2]"
    assert not graph.constraints


def test_a_constant_target_makes_a_length_static():
    graph = check("Reshape", 21, [Fed(X[0, 0], ("n",)), np.int64([4])], X[0, 0], constant=[1])
    assert graph.outputs["y0"].type.shape == (4,)
