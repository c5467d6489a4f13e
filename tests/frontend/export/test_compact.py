"""Operators that the IR takes apart, or whose sizes it computes, come back as one node."""

import numpy as np
import pytest

import frontend
from tests.support import from_text
from tests.support.exporting import check_export, operators, traced


@pytest.mark.parametrize("declared", ["3, 4, 2", "N, 4, M"])
def test_nonzero_of_several_axes(declared):
    source = from_text(f"g (bool[{declared}] x) => (int64[3, K] y) {{ y = NonZero(x) }}")
    graph, mask = frontend.convert(source), np.arange(24).reshape(3, 4, 2) % 5 == 1
    assert operators(check_export(graph, {"x": mask})) == ["NonZero"]
    if "N" in declared:
        check_export(graph, {"x": mask[:0]})


def test_positions_that_are_taken_apart_by_another_shape():
    def function(b, x):
        flat = b.nonzero(b.reshape(x, [12]))
        return b.rem(b.div(flat, b.constant([[3], [1]])), b.constant([[4], [3]]))

    check_export(*traced(function, np.arange(12).reshape(3, 4) % 5 != 1))


def test_a_broadcast_that_keeps_the_open_axes_computes_no_sizes():
    graph, feeds = traced(
        lambda b, x: b.broadcast(x, [2, *x.shape]), np.ones((3, 0), np.float32), symbolic=True
    )
    assert operators(check_export(graph, feeds)) == ["Expand"]


RESTORED = [
    "DepthToSpace <blocksize = 2> (x)",
    'DepthToSpace <blocksize = 2, mode = "CRD"> (x)',
    "SpaceToDepth <blocksize = 2> (x)",
    "Tile(x, repeats)",
    "ReduceL1(x, axes)",
    "ReduceL2 <keepdims = 0> (x, axes)",
    "ReduceSumSquare(x, axes)",
    "Mish(x)",
    "Softsign(x)",
    "Selu <alpha = 0.5, gamma = 3.0> (x)",
    "ArgMin <axis = 1> (x)",
]


@pytest.mark.parametrize("declared", ["2, 8, 4, 6", "N, 8, 4, 6"])
@pytest.mark.parametrize("call", RESTORED)
def test_an_operator_of_the_source_comes_back(call, declared):
    source = from_text(f"""g (float[{declared}] x) => (y)
        <int64[2] axes = {{1, 3}}, int64[4] repeats = {{3, 1, 1, 2}}> {{ y = {call} }}""")
    graph, x = frontend.convert(source), np.random.default_rng(0).normal(size=(2, 8, 4, 6))
    assert operators(check_export(graph, {"x": np.float32(x)})) == operators(source)
    if "N" in declared:
        check_export(graph, {"x": np.float32(x[:0])})


def test_an_operator_that_the_opset_or_the_source_lacks_stays_spelled_out():
    mish = from_text("g (float[3] x) => (float[3] y) { y = Mish(x) }")
    spelled = frontend.to_onnx(frontend.convert(mish), opset=17)
    again = frontend.to_onnx(frontend.convert(spelled), opset=18)
    assert operators(spelled) == operators(again) == ["Softplus", "Tanh", "Mul"]
