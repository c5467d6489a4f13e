import numpy as np
import pytest

import frontend
import ir
from tests.support import from_text

TOTAL = from_text("g (float[1, 3] x, int64[1] axes) => (y) { y = ReduceSum(x, axes) }")


def test_shapes_and_constants():
    axes = np.int64([1])
    graph = frontend.convert(TOTAL, shapes={"x": ("N", 3)}, constants={"axes": axes})
    axes[0] = 0
    assert (list(graph.inputs), str(graph.outputs["y"].type)) == (["x"], "float[N, 1]")
    assert ir.run(graph, {"x": np.ones((2, 3), np.float32)})["y"].tolist() == [[3], [3]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shapes": {"z": (1,)}}, "no input 'z'"),
        ({"constants": {"z": np.int64([1])}}, "no input 'z'"),
        ({"shapes": {"x": (1.5, 3)}}, "1.5, which is not a size"),
        ({"constants": {"axes": np.float32([1])}}, "'axes' is float, but the model takes int64"),
    ],
)
def test_options_that_do_not_fit_the_model(options, cause):
    with pytest.raises(ir.InputError, match=cause):
        frontend.convert(TOTAL, **options)


def test_a_translator_that_needs_a_rank_points_to_shapes():
    model = from_text("g (float[] x) => (y) { y = Transpose(x) }")
    with pytest.raises(frontend.UnsupportedError, match=r"(?s)rank of 'x'.*shapes="):
        frontend.convert(model)
    assert frontend.convert(model, shapes={"x": (2, 3)}).outputs["y"].type.shape == (3, 2)


def test_a_double_that_folds_away_is_no_obstacle():
    model = from_text("""g (float[1] x) => (y) <double w = {2}> {
        square = Mul(w, w)
        narrow = Cast<to = 1>(square)
        y = Mul(x, narrow)
    }""")
    assert ir.run(frontend.convert(model), {"x": np.float32([1])})["y"].tolist() == [4]


def test_double_inside_a_subgraph():
    model = from_text("""g (float[1] x, bool c) => (y) {
        y = If(c) <
            then_branch = t () => (r) {
                [wide] d = Cast<to = 11>(x)
                s = Add(d, d)
                r = Cast<to = 1>(s)
            },
            else_branch = e () => (r) { r = Identity(x) }>
    }""")
    with pytest.raises(
        frontend.UnsupportedError, match=r"'wide' \(Cast-21\): output 'd' is double"
    ):
        frontend.convert(model)
    with pytest.warns(UserWarning, match="double"):
        graph = frontend.convert(model, unsupported_dtypes="float32")
    assert "double" not in str(graph)
    assert ir.run(graph, {"x": np.float32([1]), "c": True})["y"].tolist() == [2]


def test_an_unknown_dtype_policy():
    with pytest.raises(ValueError, match="'float16', not one of"):
        frontend.convert(TOTAL, unsupported_dtypes="float16")
