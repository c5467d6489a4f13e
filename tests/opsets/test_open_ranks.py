"""Whatever follows the If that PyTorch writes for ``squeeze(dim)``. onnxruntime is the oracle."""

import numpy as np
import onnxruntime
import pytest

import frontend
import ir
from tests.support import assert_close, check_model, from_text
from tests.support.checking import run_typed

CONSTANTS = """<int64[1] v0 = {0}, int64[1] v1 = {1}, int64[1] v2 = {2}, int64[1] v3 = {3},
    int64[1] all = {-1}, int64 c0 = {0}, int64 c1 = {1}, int64 c3 = {3}, float[3] row = {1, 2, 3},
    float[3, 3] w = {1, 0, 2, -1, 1, 0, 0.5, 2, 1}, float[1, 2, 2] taps = {1, 2, 3, 4}>"""


def squeeze(x, y, axis="v1"):
    return f"""
        {y}_s = Shape({x})  {y}_n = Gather({y}_s, {axis})  {y}_c = Equal({y}_n, v1)
        {y} = If({y}_c) <then_branch = a () => ({y}_a) {{ {y}_a = Squeeze({x}, {axis}) }},
                         else_branch = b () => ({y}_b) {{ {y}_b = Identity({x}) }}>"""


def model_of(body, inputs="float[N, T, 3] x"):
    """An output must have a rank to be written, so ``y`` is given as its elements and its shape."""
    ending = "elements = Reshape(y, all) sizes = Shape(y)"
    return from_text(f"g ({inputs}) => (elements, sizes) {CONSTANTS} {{ {body} {ending} }}")


def shape_of_y(graph):
    return str(list(graph.outputs["sizes"].producer.op.formulas))


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def check_on(model, *runs):
    graph = frontend.convert(model)
    source, exported = session_of(model), session_of(frontend.to_onnx(graph))
    forms = graph, ir.decompose(graph)
    for feeds in runs:
        expected = source.run(None, feeds)
        for form in forms:
            assert_close(list(run_typed(form, feeds).values()), expected, rtol=1e-4)
        assert_close(exported.run(None, feeds), expected, rtol=1e-4)
    return graph


def x_of(*shape):
    return {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}


RUNS = x_of(2, 1, 3), x_of(2, 4, 3), x_of(1, 1, 3)

OPEN = [
    "y = Transpose(s)",
    "p = Relu(s) q = MatMul(p, w) y = CumSum(q, c1)",
    "p = LayerNormalization(s, row) q = Add(p, s) r, y = TopK(q, v2)",
    "p = Shape(s) q = ConstantOfShape(p) r = Add(q, s) y = Trilu(r)",
    "p = Shape<end=-1>(s) q = Concat<axis=0>(p, v1, all) r = Reshape(s, q) y = Transpose(r)",
    "p = Shape(s) q = Expand(row, p) r = Tile(q, p) y = NonZero(r)",
    "p = ArgMax<axis=-1>(s) y = GatherElements<axis=-1>(s, p)",
    "p = Concat<axis=-1>(s, s, s) q, y = Split<axis=-1, num_outputs=2>(p)",
    "p = SplitToSequence<axis=-1>(s) q = SequenceAt(p, c1) y = Transpose(q)",
    "p = SequenceConstruct(s, s) q = ConcatFromSequence<axis=0>(p) y = Transpose(q)",
    "p = Squeeze(s) y = Transpose(p)",
    squeeze("s", "p", "v0") + "q = Add(p, s) y = Transpose(q)",
    """y = Scan<num_scan_inputs=1, body = b (e) => (float[3] f) {
           t = Transpose(e) u = Reshape(t, all) f = Slice(u, v0, v3) }>(s)""",
    """p = Loop(c3, "", s) <body = b (int64 i, bool c, h) => (c, k) { k = MatMul(h, w) }>
       y = Transpose(p)""",
]


@pytest.mark.parametrize("body", OPEN)
def test_both_branches_stay_right(body):
    assert not check_on(model_of(squeeze("x", "s") + body), *RUNS).constraints


@pytest.mark.parametrize(
    ("body", "length", "demand", "shape"),
    [
        ("p = Tanh(s) q = MatMul(p, w) y = Gemm(q, w)", 1, "T == 1", "[N, 3]"),
        ("p = Softmax(s) y = Transpose<perm=[1, 0]>(p)", 1, "T == 1", "[3, N]"),
        ("p = Softmax(s) y = Transpose<perm=[1, 0, 2]>(p)", 4, "T != 1", "[T, N, 3]"),
        ("p = ReduceMax(s, all) q = Sub(s, p) y = Gemm(q, w)", 1, "T == 1", "[N, 3]"),
        ("p = Sigmoid(s) y = Conv(p, taps)", 2, "T == 2", "[N, 1, 2]"),
        (
            "p = Shape(s) q = Reshape(x, p) y = Gemm<transB=1>(q, s)",
            1,
            "T == 1",
            "[N, N]",
        ),
    ],
)
def test_a_later_operator_settles_the_branch(body, length, demand, shape):
    graph = check_on(model_of(squeeze("x", "s") + body), x_of(2, length, 3))
    assert shape_of_y(graph) == shape
    assert demand in map(str, graph.constraints)
    assert "if" not in {node.op.name for node in graph.walk()}
    with pytest.raises(ir.InputError):
        ir.run(graph, x_of(2, 4 if length == 1 else 1, 3))


def test_sizes_are_exact_once_the_ranks_meet_again():
    graph = check_on(model_of(squeeze("x", "s") + "p = MatMul(s, w) y = Flatten(p)"), *RUNS)
    assert shape_of_y(graph) == "[N, 3*T]"


def test_an_operator_that_fits_neither_branch():
    with pytest.raises(frontend.InvalidModelError, match="Transpose"):
        frontend.convert(model_of(squeeze("x", "s") + "y = Transpose<perm=[0]>(s)"))


def test_a_branch_on_data():
    body = """s = If(c) <then_branch = a () => (u) { u = ReduceSum<keepdims=0>(x, v1) },
                         else_branch = b () => (v) { v = Neg(x) }>
              p = MatMul(s, w) q = Add(p, s) r = Shape(q) t = Expand(q, r) y = Transpose(t)"""
    runs = [x_of(2, 4, 3) | {"c": np.array(c)} for c in (True, False)]
    check_on(model_of(body, "float[N, T, 3] x, bool c"), *runs)


@pytest.mark.parametrize(
    "loop",
    [
        """p = Loop(c3, "", row) <body = b (int64 i, bool c, h) => (c, k) {
            @ m = MatMul(h, w) k = Add(m, s) }>""",
        'p = Loop(c3, "") <body = b (int64 i, bool c) => (c, k) { @ k = MatMul(s, w) }>',
        """e = SequenceEmpty()
           l = Loop(c3, "", e) <body = b (int64 i, bool c, h) => (c, k) {
               @ k = SequenceInsert(h, s) }>
           p = ConcatFromSequence<axis=1, new_axis=1>(l)""",
    ],
)
def test_a_squeeze_inside_a_loop(loop):
    check_on(model_of(loop.replace("@", squeeze("x", "s")) + "y = Transpose(p)"), *RUNS)


def test_a_stack_of_no_trips_has_the_rank_of_its_branch():
    loop = f"""p = Loop(n, "") <body = b (int64 i, bool c) => (c, s) {{ {squeeze("x", "s")} }}>
               y = Transpose(p)"""
    model = model_of(loop, "float[N, T, 3] x, int64 n")
    for length, shape in ((1, (3, 2, 0)), (4, (3, 4, 2, 0))):
        feeds = x_of(2, length, 3) | {"n": np.array(0)}
        check_model(model, feeds, [np.float32([]), np.int64(shape)])


def independent(count, combine):
    """Each input has a length of its own."""
    inputs = ", ".join(f"float[1, T{i}, 3] x{i}" for i in range(count))
    body = "".join(squeeze(f"x{i}", f"s{i}") for i in range(count))
    return model_of(body + combine(count) + " y = Transpose(z)", inputs)


def in_turn(count):
    steps = (f" h{i + 1} = Add(h{i}, s{i}) " for i in range(count))
    return f"h0 = Identity(row) {''.join(steps)} z = MatMul(h{count}, w)"


def at_once(operator):
    return lambda count: f"z = {operator}({', '.join(f's{i}' for i in range(count))})"


@pytest.mark.parametrize("combine", [in_turn, at_once("Sum"), at_once("Concat<axis=0>")])
def test_many_squeezes_cost_no_more_than_their_number(combine):
    few, many = independent(4, combine), independent(8, combine)
    runs = [{f"x{i}": x_of(1, length, 3)["x"] for i in range(8)} for length in (1, 2)]
    graph = check_on(many, *runs)
    assert len(list(graph.walk())) < 3 * len(list(frontend.convert(few).walk()))


def test_squeezes_of_one_tensor_in_a_row():
    body = squeeze("x", "p", "v2") + squeeze("p", "q", "v1") + squeeze("q", "r", "v0")
    model = model_of(body + "y = Transpose(r)", "float[A, B, C, 3] x")
    check_on(model, x_of(1, 2, 1, 3), x_of(2, 2, 4, 3), x_of(1, 1, 1, 3))
