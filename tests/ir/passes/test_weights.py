"""Exposing weights as inputs."""

import pickle

import numpy as np
import pytest

import frontend
import ir
from tests.support import from_text

FOLDED = """g (float[N, 2] x) => (y)
    <float[2, 2] w = {1, 2, 3, 4}, float[2] a = {0, 0}, float[2] b = {0, 0}, float s = {2}> {
    scaled = Mul(w, s)
    h = Gemm <transB = 1> (x, scaled, a)
    y = Sub(h, b)
}"""
X = np.float32([[1, 10]])


def converted(text):
    return frontend.convert(from_text(text, opset=21))


@pytest.mark.parametrize(
    "carry", [lambda graph: graph, ir.decompose, lambda graph: pickle.loads(pickle.dumps(graph))]
)
def test_folded_and_equal_weights_come_back(carry):
    graph = ir.expose_weights(carry(converted(FOLDED)))
    ir.verify(graph)
    assert sorted(graph.inputs) == ["a", "b", "s", "w", "x"]
    assert ir.run(graph, {"x": X})["y"].tolist() == [[42, 86]]
    new = {"w": [[0, 1], [0, 0]], "a": [1, 2], "b": [100, 200], "s": 3}
    assert ir.run(graph, {"x": X, **new})["y"].tolist() == [[-69, -198]]


def test_scalars_can_be_left_for_later():
    graph = ir.expose_weights(converted(FOLDED), scalars=False)
    assert sorted(graph.inputs) == ["a", "b", "w", "x"]
    assert list(ir.expose_weights(graph).inputs)[-1] == "s"


def test_a_weight_is_not_tied_to_an_equal_constant():
    graph = converted("""g (float[2] x) => (y) <float s = {2}> {
        two = Constant <value_float = 2.0> ()
        h = Mul(x, s)
        y = Add(h, two)
    }""")
    assert ir.run(ir.expose_weights(graph), {"x": X[0], "s": 5})["y"].tolist() == [7, 52]


def test_a_weight_that_decides_a_size_keeps_its_value_there():
    graph = converted("""g (float[1] x) => (y) <float[1] scales = {2}, float[1] only = {3}> {
        wide = Resize(x, "", scales)
        wider = Resize(wide, "", only)
        y = Mul(wider, scales)
    }""")
    exposed = ir.expose_weights(graph)
    assert list(exposed.inputs) == ["x", "scales"]
    assert ir.run(exposed, {"x": [1], "scales": [5]})["y"].tolist() == [5] * 6


def test_a_branch_reads_the_exposed_weight():
    graph = converted("""g (bool c, float[2] x) => (y) <float[2] w = {1, 2}> {
        y = If(c) <then_branch = t () => (p) { n = Neg(w)  p = Mul(x, n) },
                   else_branch = e () => (q) { q = Add(x, w) }>
    }""")
    exposed = ir.expose_weights(graph)
    found = [ir.run(exposed, {"c": c, "x": X[0], "w": [3, 4]})["y"].tolist() for c in (True, False)]
    assert found == [[-3, -40], [4, 14]]


def test_a_stored_graph_has_the_weights_that_were_not_folded(tmp_path):
    graph = converted("g (float[2] x) => (y) <float[2] w = {1, 2}> { y = Mul(x, w) }")
    ir.save(graph, tmp_path / "g.safetensors")
    assert list(ir.expose_weights(ir.load(tmp_path / "g.safetensors")).inputs) == ["x", "w"]
