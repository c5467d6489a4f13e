"""Which value a name in a subgraph stands for."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from tests.support import check_model, from_text, onnxruntime_outputs

X = np.float32([1, 2])


def taking(then):
    return from_text(f"""g (float[2] x, bool c) => (y) <float[2] w = {{5, 6}}> {{
        y = If(c) <then_branch = t () => {then}, else_branch = e () => (r) {{ r = Add(x, w) }}>
    }}""")


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("(x) { }", [1, 2]),
        ("(w) { }", [5, 6]),
        ("(v) <float[2] v = {7, 8}> { }", [7, 8]),
        ("(r) <float[2] w = {7, 8}> { r = Neg(w) }", [-7, -8]),
        ("(r) { w = Neg(x) r = Neg(w) }", [1, 2]),
        ("(y) { y = Neg(x) }", [-1, -2]),
    ],
)
def test_the_innermost_name_counts_and_only_inside(then, expected):
    for taken, result in ((True, expected), (False, [6, 8])):
        check_model(taking(then), {"x": X, "c": np.array(taken)}, [np.float32(result)])


def test_a_sparse_initializer_hides_an_outer_name():
    model = taking("(r) { r = Neg(y) }")
    values = numpy_helper.from_array(np.float32([7]), "y")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([1])), [2])
    model.graph.node[0].attribute[0].g.sparse_initializer.append(sparse)
    check_model(model, {"x": X, "c": np.array(True)}, [np.float32([0, -7])])


@pytest.mark.parametrize(
    "call",
    [
        """Loop(n, "", x) <body = b (float[2] w, int64 i, bool c, float[2] s)
            => (bool c, float[2] r) <float[2] w = {3, 4}> { r = Mul(s, w) }>""",
        """Scan(x, rows) <num_scan_inputs = 1, body = b (float[2] s, float[2] w, float[2] row)
            => (float[2] r) <float[2] w = {3, 4}> { t = Mul(s, w) r = Add(t, row) }>""",
    ],
)
def test_a_body_may_list_its_initializers_anywhere_among_its_inputs(call):
    model = from_text(f"g (float[2] x, int64 n, float[2, 2] rows) => (y) {{ y = {call} }}")
    feeds = {"x": X, "n": np.array(2), "rows": np.ones((2, 2), np.float32)}
    check_model(model, feeds, onnxruntime_outputs(model, feeds))
