import itertools
import random

import numpy as np
import pytest

import frontend
import ir
from tests.support import assert_close, from_text

DEVICE = ir.Target({"conv", "matmul", "add", "mul", "relu", "reshape", "transpose"})
PYRAMID = """g (float[N, 1, H, W] x) => (y, rows) <int64[2] flat = {0, -1}, int64[1] all = {-1}> {
    a = MaxPool<kernel_shape = [1, 1], strides = [2, 2]>(x)
    b = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(a)
    c = Reshape(b, flat)
    y = Exp(c)
    d = Reshape(y, all)
    zeros = Shape(d)
    rows = ConstantOfShape(zeros)
}"""


def converted(text):
    return frontend.convert(from_text(text))


def ramp(*shape):
    return np.linspace(-1, 1, np.prod(shape), dtype=np.float32).reshape(shape)


def run_parts(parts, feeds):
    values = dict(feeds)
    for part in parts:
        ir.verify(part.graph)
        values |= ir.run(part.graph, {name: values[name] for name in part.graph.inputs})
    return values


@pytest.mark.parametrize("name", ["a", "b", "c", "y"])
@pytest.mark.parametrize("shape", [(2, 1, 7, 10), (1, 1, 1, 1), (3, 1, 8, 5)])
def test_a_cut_where_sizes_are_formulas(name, shape):
    graph, x = converted(PYRAMID), ramp(*shape)
    head, tail = ir.extract(graph, ["x"], [name]), ir.extract(graph, [name], ["y", "rows"])
    assert (list(head.outputs), list(tail.inputs)) == ([name], [name])
    y = np.exp(x[:, :, ::2, ::2])
    y = np.pad(y, [(0, 0), (0, 0), (1, 1), (1, 1)])
    y = np.lib.stride_tricks.sliding_window_view(y, (3, 3), (2, 3))[:, :, ::2, ::2].max((4, 5))
    expected = {"y": y.reshape(len(x), -1), "rows": np.zeros(y.size, np.float32)}
    assert_close(ir.run(tail, ir.run(head, {"x": x})), expected)


def test_a_shape_that_the_cut_does_not_tell_needs_its_input():
    graph = converted("""g (float[1, 1, H] x) => (y) {
        a = MaxPool<kernel_shape = [1], strides = [2]>(x) m = ReduceMax(a) s = Shape(x)
        y = Expand(m, s) }""")
    with pytest.raises(ir.TransformError, match="also depend on input 'x'"):
        ir.extract(graph, ["a"], ["y"])
    tail = ir.extract(graph, ["x", "a"], ["y"])
    feeds = {"x": ramp(1, 1, 3), "a": np.float32([[[4, 5]]])}
    assert_close(ir.run(tail, feeds)["y"], np.float32([[[5, 5, 5]]]))
    with pytest.raises(ir.InputError, match="requires"):
        ir.run(tail, feeds | {"x": ramp(1, 1, 9)})


def test_a_cut_by_value_at_a_size_that_data_decides():
    graph = converted(
        "g (float[N] x) => (y) { i = NonZero(x) s = Shape(i) y = ConstantOfShape(s) }"
    )
    (found,) = (node.outputs[0] for node in graph.nodes if node.op.name == "nonzero")
    tail = ir.extract(graph, found)
    assert ir.run(tail, dict.fromkeys(tail.inputs, np.int64([4, 7])))["y"].shape == (1, 2)


def test_cutting_leaves_the_graph_as_it_was_and_drops_unneeded_inputs():
    graph = converted("g (float[2] x, float[2] z) => (y) { e = Exp(x) y = Add(e, z) }")
    assert list(ir.extract(graph, outputs="e").inputs) == ["x"]
    exp = graph.outputs["y"].producer.inputs[0]
    assert (len(exp.users), exp.is_output) == (1, False)


@pytest.mark.parametrize(
    ("inputs", "outputs", "cause"),
    [(["x"], ["row"], "closest names are .'rows'"), (["x"], [], "at least one output")],
)
def test_a_bad_cut_is_refused(inputs, outputs, cause):
    with pytest.raises(ir.TransformError, match=cause):
        ir.extract(converted(PYRAMID), inputs, outputs)


def test_parallel_branches_share_parts_and_weights_go_where_they_are_read():
    graph = converted("""g (float[N, 2] x) => (y) <float[2, 2] w = {1, 2, 3, 4}> {
        a = MatMul(x, w) b = Sin(a) c = Softmax(x) d = Sub(b, c) y = MatMul(d, w) }""")
    parts, x = ir.partition(graph, DEVICE), ramp(3, 2)
    ops = [{node.op.name for node in part.graph.nodes} - {"input"} for part in parts]
    assert ops == [{"constant", "matmul"}, {"sin", "softmax"}, {"constant", "mul", "add", "matmul"}]
    assert [part.supported for part in parts] == [True, False, True]
    w = np.float32([[1, 2], [3, 4]])
    expected = (np.sin(x @ w) - np.exp(x) / np.exp(x).sum(1, keepdims=True)) @ w
    assert_close(run_parts(parts, {"x": x})["y"], expected)


def test_a_check_and_an_output_that_is_an_input_survive():
    graph = converted("""g (float[N] x, int64[1] s) => (x, y, k) <float k = {3}> {
        e = Exp(x) r = Reshape(e, s) y = Relu(r) }""")
    parts = ir.partition(graph, DEVICE)
    feeds = {"x": ramp(4), "s": np.int64([-1])}
    values = run_parts(parts, feeds)
    assert {name for part in parts for name in part.graph.outputs} >= {"x", "y", "k"}
    assert_close([values["y"], values["k"]], [np.exp(ramp(4)), np.float32(3)])
    with pytest.raises(ir.EvaluationError):
        run_parts(parts, feeds | {"s": np.int64([3])})


@pytest.mark.parametrize("seed", range(30))
def test_no_order_has_fewer_parts(seed):
    chance, b = random.Random(seed), ir.Builder()
    values = [b.input("x", ir.TensorType(np.float32, (3,)))]
    for _ in range(6):
        values.append(chance.choice([b.add, b.max])(*chance.choices(values, k=2)))
    graph = b.finish({f"y{i}": value for i, value in enumerate(values[-3:])})
    nodes = graph.nodes[1:]
    orders = (
        order
        for order in itertools.permutations(nodes)
        if all(x.producer not in order[i:] for i, node in enumerate(order) for x in node.inputs)
    )
    fewest = min(len(list(itertools.groupby(n.op.name for n in order))) for order in orders)
    parts, feeds = ir.partition(graph, ir.Target({"add"})), {"x": ramp(3)}
    assert len(parts) == fewest
    values = run_parts(parts, feeds)
    assert_close({name: values[name] for name in graph.outputs}, ir.run(graph, feeds))
