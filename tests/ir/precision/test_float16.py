"""Each graph is narrowed on some feeds, and then held to NumPy or to its original on others."""

import numpy as np
import onnx.parser
import pytest

import frontend
import ir
from frontend.comparison.measuring import measure
from tests.support.cases import CASES, load_case
from tests.support.oracles import onnxruntime_outputs

HALF = np.dtype(np.float16)


def normal(*shape, seed=0, scale=1.0):
    return np.random.default_rng([seed, *shape]).normal(0, scale, shape).astype(np.float32)


W, V = normal(32, 32, seed=1, scale=0.2), normal(32, 32, seed=2, scale=0.2)
X, OTHER = {"x": normal(4, 32)}, {"x": normal(9, 32)}


def graph_of(function, **others):
    b = ir.Builder()
    types = {"x": ir.TensorType(np.float32, ("N", 32)), **others}
    return b.finish({"y": function(b, *(b.input(name, type) for name, type in types.items()))})


def dense(b, x, weight):
    return b.matmul(x, b.constant(weight))


def dtypes_of(graph, op):
    return [node.outputs[0].dtype for node in graph.walk() if node.op.name == op]


def assert_close(narrow, feeds, expected, tolerance=0.01):
    """On the interpreter, which rounds after every op, and on onnxruntime."""
    model = frontend.to_onnx(narrow)
    for found in (ir.run(narrow, feeds)["y"], *onnxruntime_outputs(model, feeds)):
        assert found.dtype == expected.dtype
        assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()


def test_a_plain_network_has_one_cast_at_each_end():
    graph = graph_of(lambda b, x: dense(b, b.relu(dense(b, x, W)), V))
    report = ir.calibrate_float16(graph, X)
    ir.verify(narrow := report.graph)
    assert dtypes_of(narrow, "cast") == [HALF, np.float32]
    assert (report.kept, report.weight_share, report.runs) == ({}, 1, 2)
    assert narrow.inputs["x"].type == graph.inputs["x"].type
    assert narrow.outputs["y"].type == graph.outputs["y"].type
    expected = np.maximum(X["x"] @ W, 0) @ V
    error = np.abs(ir.run(narrow, X, optimize=False)["y"] - expected).max() / np.abs(expected).max()
    assert report.errors == {"y": pytest.approx(error, rel=0.01)}
    assert_close(narrow, OTHER, np.maximum(OTHER["x"] @ W, 0) @ V)


@pytest.mark.parametrize("gain", [1e4, 1e5, 1e-6], ids=["near", "over", "under"])
def test_values_out_of_range_stay_in_float_with_room_for_other_inputs(gain):
    def network(b, x):
        loud = dense(b, b.mul(x, gain), W)
        return dense(b, b.div(b.relu(loud), gain), V)

    report = ir.calibrate_float16(graph_of(network), X)
    assert dtypes_of(report.graph, "matmul") == [np.float32, HALF]
    assert report.weight_share > 0.99
    larger = OTHER["x"] * 4
    assert_close(report.graph, {"x": larger}, np.maximum(larger @ W, 0) @ V)


def test_every_one_of_several_feeds_counts():
    graph, loud = graph_of(lambda b, x: dense(b, x, W)), {"x": X["x"] * 1e5}
    assert dtypes_of(ir.to_float16(graph, X), "matmul") == [HALF]
    assert_close(ir.to_float16(graph, iter([X, loud, OTHER])), loud, loud["x"] @ W)


def test_the_search_keeps_a_cancellation_and_little_else():
    def network(b, x):
        for _ in range(6):
            x = b.tanh(dense(b, x, W))
        return dense(b, b.sub(b.add(x, 900), 900), V)

    report = ir.calibrate_float16(graph := graph_of(network), X)
    assert {"add", "sub"} <= {node.op.name for node in report.kept}
    assert dtypes_of(report.graph, "matmul").count(HALF) >= 6
    assert report.runs <= 12
    assert_close(report.graph, OTHER, ir.run(graph, OTHER)["y"], 0.03)


def test_weights_that_lose_too_much_stay_in_float():
    tiny = W * np.float32(1e-7)
    graph = graph_of(lambda b, x: dense(b, b.mul(dense(b, x, tiny), 1e7), V))
    assert_close(narrow := ir.to_float16(graph, X), OTHER, OTHER["x"] @ W @ V)
    weights = [x for node in narrow.nodes if (x := node.outputs[0].constant) is not None]
    assert [x.dtype for x in weights if x.ndim] == [np.float32, HALF]


def test_a_tolerance_of_zero_changes_no_result():
    graph = graph_of(lambda b, x: b.tanh(dense(b, x, W)))
    narrow = ir.to_float16(graph, X, tolerance=0)
    np.testing.assert_array_equal(ir.run(narrow, OTHER)["y"], ir.run(graph, OTHER)["y"])


@pytest.mark.parametrize("least", [-1e9, np.finfo(np.float32).min])
def test_a_mask_that_the_feeds_never_set(least):
    def network(b, x, padding):
        return dense(b, b.softmax(b.add(dense(b, x, W), b.mul(padding, float(least))), -1), V)

    graph = graph_of(network, padding=ir.TensorType(np.float32, ("N", 32)))
    narrow = ir.to_float16(graph, {**X, "padding": np.zeros((4, 32), np.float32)})
    padding = np.triu(np.ones((9, 32), np.float32))  # all of the first row
    assert dtypes_of(narrow, "matmul") == [HALF, HALF]
    assert_close(narrow, feeds := {**OTHER, "padding": padding}, ir.run(graph, feeds)["y"])


def test_a_limit_that_means_no_limit_keeps_nothing():
    graph = graph_of(lambda b, x: b.clip(dense(b, x, W), 0, float(np.finfo(np.float32).max)))
    report = ir.calibrate_float16(graph, X)
    assert report.kept == {}
    assert_close(report.graph, OTHER, np.maximum(OTHER["x"] @ W, 0))


@pytest.mark.parametrize("size", [0, 1e-3, 300])
def test_an_epsilon_and_its_squares_serve_inputs_of_any_size(size):
    def network(b, x):
        h = dense(b, x, W)
        inverse = b.div(
            b.constant(np.float32(1)), b.sqrt(b.add(b.mean(b.mul(h, h), [1], True), 1e-12))
        )
        return b.add(b.mul(h, inverse), 1)

    narrow = ir.to_float16(graph_of(network), X)
    h = (x := OTHER["x"] * np.float32(size)) @ W
    assert dtypes_of(narrow, "matmul") == [HALF]
    assert_close(narrow, {"x": x}, h / np.sqrt((h * h).mean(1, keepdims=True) + 1e-12) + 1)


def test_positions_far_past_those_of_the_feeds():
    rates = np.geomspace(1, 1e-3, 32, dtype=np.float32)[None]

    def network(b, x):
        positions = b.unsqueeze(b.cast(b.iota(x.shape[0]), np.float32), 1)
        return b.mul(dense(b, x, W), b.cos(dense(b, positions, rates)))

    x = normal(5000, 32)
    expected = x @ W * np.cos(np.arange(5000, dtype=np.float32)[:, None] * rates)
    assert_close(ir.to_float16(graph_of(network), X), {"x": x}, expected)


def test_a_sum_over_an_open_axis_and_its_count():
    def network(b, x):
        count = b.cast(b.scalar(x.shape[0]), np.float32)
        return b.div(b.reduce("sum", b.abs(x), [0]), count)

    narrow = ir.to_float16(graph_of(network), X)
    assert_close(narrow, {"x": np.full((70_000, 32), 2, np.float32)}, np.full(32, 2, np.float32))


def test_a_size_that_is_computed_from_a_fed_float():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18]>
        g (float[1, 1, L] x, float[3] scales) => (float[1, 1, M] y) {
            positive = Relu (x)
            y = Resize (positive, "", scales)
        }""")
    feeds = {"x": normal(1, 1, 4), "scales": np.array([1, 1, 2], np.float32)}
    narrow = ir.to_float16(frontend.convert(model), feeds)
    feeds = {"x": normal(1, 1, 3001), "scales": np.array([1, 1, 1.7], np.float32)}
    assert_close(narrow, feeds, *onnxruntime_outputs(model, feeds))


def test_quantizers_and_their_scales_are_left_alone():
    def network(b, x):
        scale = b.div(b.reduce("max", b.abs(x), [0, 1]), 127)
        x = b.dequantize(b.quantize(x, scale, np.int8(0)), scale)
        weight = b.dequantize(b.constant((W * 100).astype(np.int8)), np.float32(1e-6))
        return b.matmul(x, weight)

    narrow = ir.to_float16(graph := graph_of(network), X)
    assert [node.op.name for node in narrow.nodes] == [node.op.name for node in graph.nodes]


def test_a_router_stays_in_float_so_that_near_ties_do_not_tip():
    router, experts = np.zeros((40, 32), np.float32), normal(40, 1024)
    router[0, 0], router[1, 1] = 1, 1.0001

    def network(b, x):
        scores = b.matmul(x, b.transpose(b.constant(router), [1, 0]))
        return b.take(b.constant(experts), b.arg_reduce("max", scores, 1), 0)

    x = np.ones((2, 32), np.float32)
    x[1, 0] = 1.0002
    assert_close(ir.to_float16(graph_of(network), X), {"x": x}, experts[[1, 0]])


def test_an_overflow_on_a_late_trip_of_a_loop():
    def network(b, x):
        def body(inner, state, _):
            return [inner.mul(state, 10), dense(inner, x, W)]

        grown, items = b.scan(body, [x], [b.iota(7)])
        return b.add(b.mul(grown, 1e-7), b.mean(items, [0]))

    narrow = ir.to_float16(graph_of(network), X)
    assert dtypes_of(narrow, "matmul") == [HALF]
    assert_close(narrow, OTHER, OTHER["x"] + OTHER["x"] @ W)


def test_a_branch_that_the_feeds_do_not_take_stays_in_float_and_shares_its_weight():
    def network(b, x, loud):
        weight = b.constant(W)
        return b.if_(
            loud,
            lambda inner: inner.matmul(inner.mul(x, 5e4), weight),
            lambda inner: inner.matmul(x, weight),
        )[0]

    graph = graph_of(network, loud=ir.TensorType(np.bool_, ()))
    report = ir.calibrate_float16(graph, {**X, "loud": False})
    assert dtypes_of(report.graph, "matmul") == [np.float32, HALF]
    assert set(report.kept.values()) == {"the feeds do not reach it"}
    weights = {node.op for node in report.graph.walk() if node.outputs[0].type.shape == (32, 32)}
    assert [op.array.dtype for op in weights if op.name == "constant"] == [HALF]
    assert_close(report.graph, {**OTHER, "loud": np.array(True)}, OTHER["x"] * 5e4 @ W)


def test_a_mask_is_followed_into_a_loop():
    def network(b, x, padding):
        mask = b.mul(padding, -1e30)

        def body(inner, state, _):
            return [inner.softmax(inner.add(dense(inner, state, W), mask), -1)]

        return b.scan(body, [x], [b.iota(2)])[0]

    graph = graph_of(network, padding=ir.TensorType(np.float32, ("N", 1)))
    narrow = ir.to_float16(graph, {**X, "padding": np.zeros((4, 1), np.float32)})
    feeds = {**X, "padding": np.ones((4, 1), np.float32)}
    assert_close(narrow, feeds, np.full((4, 32), 1 / 32, np.float32))


def test_random_draws_are_not_taken_for_error():
    graph = graph_of(lambda b, x: dense(b, b.add(x, b.random_uniform(b.vector(x.shape))), W))
    report = ir.calibrate_float16(graph, X)
    assert report.runs == 2
    assert dtypes_of(report.graph, "matmul") == [HALF]
    assert not np.array_equal(ir.run(report.graph, X)["y"], ir.run(report.graph, X)["y"])


def test_a_draw_does_not_round_to_one():
    def network(b, x):
        return b.add(x, b.log1p(b.neg(b.random_uniform(b.vector(x.shape), seed=1))))

    narrow = ir.to_float16(graph_of(network), {"x": X["x"][:1]})
    assert np.isfinite(ir.run(narrow, {"x": normal(5000, 32)})["y"]).all()


@pytest.mark.parametrize(
    ("feeds", "tolerance", "message"),
    [([], 0.01, "no feeds"), ({}, 0.01, "'x' .* is missing"), (X, np.nan, "tolerance")],
)
def test_bad_arguments(feeds, tolerance, message):
    with pytest.raises(ir.InputError, match=message):
        ir.to_float16(graph_of(lambda b, x: dense(b, x, W)), feeds, tolerance=tolerance)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_cases_keep_their_results(path):
    model, runs = load_case(path)
    graph = frontend.convert(model, unsupported_dtypes="keep")
    ir.verify(narrow := ir.to_float16(graph, [feeds for feeds, _ in runs]))
    for feeds, expected in runs:
        found = ir.run(narrow, feeds)
        assert [n for n, y in expected.items() if measure(y, found[n], 0.011).departs] == []
