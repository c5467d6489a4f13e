import sys
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import frontend
import ir
from frontend.comparison import ComparisonError
from frontend.comparison.measuring import measure
from tests.support import assert_close, from_text

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((6, 6), np.float32)
LEAST = np.finfo(np.float32).min
MASK = np.triu(np.full((6, 6), LEAST), 1)
BLOCK = from_text("""g (float[N, 6] x, float[N, 6] mask) => (y) {
    [scores] s = MatMul (x, x)
    [masking] m = Add (s, mask)
    [weights] w = Softmax (m)
    [gate] e = Erf (w)
    [out] y = Mul (e, x) }""")
FEEDS = {"x": X, "mask": MASK}


def with_a_bug_in(primitive, bug=lambda b, result: b.mul(result, 1.01)):
    def rule(b, node, operands):
        return bug(b, *b.apply(node.op, *operands)) if node.op.name == primitive else None

    return frontend.as_backend(lambda g, _: partial(ir.run, ir.rewrite(ir.decompose(g), rule)))


def names(comparison):
    return [departure.node.label for departure in comparison.departures]


@pytest.mark.parametrize(
    ("primitive", "node"), [("matmul", "scores"), ("div", "weights"), ("erf", "gate")]
)
def test_a_planted_bug_is_traced_to_its_node(primitive, node):
    backend = with_a_bug_in(primitive)
    whole = frontend.compare(BLOCK, FEEDS, backend)
    assert (whole.first.node.name, names(whole)[-1], whole.departs_alone) == (node, "out", True)
    assert whole.first.error == pytest.approx(0.01, rel=1e-3)
    assert names(frontend.compare(BLOCK, FEEDS, backend, isolate=True)) == [node]
    assert frontend.compare(BLOCK, FEEDS, backend, tolerance=0.5).first is None


def test_a_mask_does_not_hide_an_error_beside_it():
    backend = with_a_bug_in("add", lambda b, result: b.sub(result, 0.5))
    assert frontend.compare(BLOCK, FEEDS, backend).first.node.name == "masking"


def test_isolation_tells_rounding_from_a_wrong_node():
    model = from_text("g (float[1] x) => (y) { a = Abs (x)  y = Floor (a) }")
    backend = with_a_bug_in("abs", lambda b, result: b.mul(result, 1 - 1e-6))
    feeds = {"x": np.float32([2])}
    whole = frontend.compare(model, feeds, backend)
    assert (names(whole), whole.departs_alone) == (["y"], False)
    alone = frontend.compare(model, feeds, backend, isolate=True)
    assert (names(alone), alone.largest_error) == ([], pytest.approx(1e-6, rel=0.1))


def test_onnxruntime_has_no_wrong_node_in_a_quantized_layer():
    model = from_text("""g (float[N, 6] x) => (y) {
        q, scale, zero = DynamicQuantizeLinear (x)
        sums = MatMulInteger (q, w, zero)
        real = Cast <to = 1> (sums)
        y = Mul (real, scale) }""")
    weights = RANDOM.integers(-60, 60, (6, 4), np.int8)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    comparison = frontend.compare(model, {"x": X}, isolate=True)
    assert (comparison.compared, comparison.departures) == (4, [])


@pytest.mark.parametrize(
    ("count", "shift", "departs"), [(1, 0.01, False), (20, 0.01, True), (1, 1.01, True)]
)
def test_a_quantizer_may_round_a_rare_tie_the_other_way(count, shift, departs):
    model = from_text("g (float[2000] x) => (y) <float s = {1}> { y = QuantizeLinear (x, s) }")
    shifts = np.float32(shift) * (np.arange(2000, dtype=np.float32) < count)
    backend = frontend.as_backend(lambda g, _: lambda feeds: ir.run(g, {"x": feeds["x"] + shifts}))
    comparison = frontend.compare(model, {"x": np.full(2000, 2.5, np.float32)}, backend)
    assert bool(comparison.departures) is departs


def test_onnxruntimes_float8_is_read_as_float8():
    model = from_text("g (float[6, 6] x) => (y) { y = Cast <to = 17> (x) }")
    assert frontend.compare(model, {"x": X}).departures == []


@pytest.mark.parametrize("isolate", [False, True])
def test_subgraphs_functions_containers_defaults_and_random_nodes(isolate):
    model = from_text(
        """g (float[N, 6] x, bool p, float k) => (y, items) <float k = {2}> {
            y = If (p) <then_branch = a () => (float[N, 6] u) { u = Mul (noisy, k) },
                        else_branch = b () => (float[N, 6] v) { v = Neg (noisy) }>
            noise = RandomNormalLike (x)
            noisy = local.Plus (x, noise)
            items = SplitToSequence (y)
            dead = Abs (x) }
        <domain: "local", opset_import: ["": 21]> Plus (a, b) => (c) { c = Add (a, b) }""",
        local=1,
    )
    comparison = frontend.compare(model, {"x": X, "p": np.array(True)}, isolate=isolate)
    assert (comparison.compared, comparison.departures) == (3, [])
    assert [node.operator for node in comparison.random] == ["RandomNormalLike"]


def test_the_saved_case_is_one_node_and_needs_no_other_file(tmp_path):
    model = from_text("g (float[6, 6] x) => (z) { y = Neg (x)  z = MatMul (y, w) }")
    model.graph.initializer.append(numpy_helper.from_array(X.T, "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    departure = frontend.compare(tmp_path / "m.onnx", {"x": X}, with_a_bug_in("matmul")).first
    departure.save(tmp_path / "case")
    saved = onnx.load(tmp_path / "case" / "model.onnx", load_external_data=False)
    onnx.checker.check_model(saved, full_check=True)
    assert list(saved.graph.node) == [helper.make_node("MatMul", ["y", "w"], ["z"], domain="")]
    data = tmp_path / "case" / "test_data_set_0"
    found = {path.name: numpy_helper.to_array(onnx.load_tensor(path)) for path in data.iterdir()}
    assert found.keys() == {"input_0.pb", "output_0.pb"}
    assert_close(found["input_0.pb"], -X)
    assert_close(found["output_0.pb"], -X @ X.T)
    with pytest.raises(ComparisonError, match="in use"):
        departure.save(tmp_path / "case")


def test_without_onnxruntime(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ComparisonError, match="pip install"):
        frontend.compare(BLOCK, FEEDS)


@pytest.mark.parametrize(
    ("expected", "found", "departs", "error"),
    [
        (np.float32([np.nan, np.inf, 0]), np.float32([np.nan, np.inf, -0.0]), False, 0),
        (np.float32([1, 2]), np.float32([np.nan, 2]), True, np.inf),
        (np.float32([np.inf, 2]), np.float32([1, 2]), True, np.inf),
        (np.float32([100, 0]), np.float32([100, 0.001]), False, 1e-5),
        (np.float32([0, 0]), np.float32([0, 0.5]), True, 0.5),
        (np.float16([1]), np.float16([1 + 2**-10]), False, 2**-10),
        (np.float32([1]), np.float32([1 + 2**-10]), True, 2**-10),
        (np.int64([2**60]), np.int64([2**60 + 1]), True, 0),
        (np.int8([-128, 0]), np.int8([-128, 1]), True, 1 / 128),
        (np.array(True), np.array(False), True, np.inf),
        (np.array(["a"], object), np.array(["a"]), False, 0),
        (np.float32([1]), np.float64([1]), True, np.inf),
        (np.float32([1]), np.float32([[1]]), True, np.inf),
        ([X, X], [X], True, np.inf),
        ([X, X], [X, 2 * X], True, 1),
        ({1: np.array(2, np.float32)}, {1: 3.0}, True, 0.5),
        ({1: np.array(2, np.float32)}, {2: 2.0}, True, np.inf),
        (None, X, True, np.inf),
    ],
)
def test_the_measure(expected, found, departs, error):
    difference = measure(expected, found, None)
    assert (difference.departs, difference.error) == (departs, pytest.approx(error))
