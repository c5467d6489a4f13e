"""Subgraphs that are deep, or that are invalid where they do not run."""

import pickle

import numpy as np
import pytest
from onnx import AttributeProto, helper

import frontend
import ir
from tests.support import assert_close, check_model, from_text

f32 = np.float32
X = np.arange(6, dtype=f32).reshape(2, 3)


def choice(then, otherwise="a = Neg (x)"):
    return from_text(
        f"""g (bool c, float[2, 3] x, float[2] v) => (y) <int64[1] five = {{5}}> {{
          y = If (c) <then_branch = t () => (a) {{ {then} }},
                      else_branch = e () => (a) {{ {otherwise} }}> }}"""
    )


@pytest.mark.parametrize("side", [True, False])
@pytest.mark.parametrize(
    "nodes",
    [
        "a = Reshape (x, five)",
        "a = Add (x, v)",
        "a = Gather (x, five)",
        "a = Softmax <axis = 2> (x)",
        "a = Concat <axis = 0> (x, v)",
        "a = Gemm (x, v)",
    ],
)
def test_an_invalid_branch_fails_only_if_it_is_taken(side, nodes):
    model = choice(*[nodes, "a = Neg (x)"][:: 1 if side else -1])
    graph = check_model(model, {"c": not side, "x": X, "v": X[:, 0]}, [-X])
    for form in (graph, ir.decompose(graph)):
        assert "Gather" in nodes or form.outputs["y"].shape == (2, 3)
        with pytest.raises(ir.EvaluationError, match=nodes.split()[2]):
            ir.run(form, {"c": side, "x": X, "v": X[:, 0]})


@pytest.mark.parametrize(
    ("otherwise", "expected"),
    [("a = SequenceConstruct (x)", [X]), ("a = Optional (x)", X), ("a = Size (x)", np.int64(6))],
)
def test_an_invalid_branch_beside_any_kind_of_result(otherwise, expected):
    check_model(
        choice("a = Gemm (x, v)", otherwise), {"c": False, "x": X, "v": X[:, 0]}, [expected]
    )


def test_an_invalid_branch_is_refused_if_it_must_be_taken():
    with pytest.raises(frontend.InvalidModelError, match="Gemm"):
        frontend.convert(choice("a = Gemm (x, v)"), constants={"c": np.array(True)})
    with pytest.raises(frontend.InvalidModelError, match="Gemm"):
        frontend.convert(choice("a = Gemm (x, v)", "a = Softmax <axis = 2> (x)"))


@pytest.mark.parametrize("nodes", ["a = Neg (missing)", "a = Not (x)", "a = Neg <b = 1> (x)"])
def test_a_malformed_branch_is_always_refused(nodes):
    with pytest.raises(frontend.InvalidModelError, match="makes 'a'"):
        frontend.convert(choice(nodes))


def test_a_state_may_start_as_a_placeholder():
    """Scripts begin with ``h = None``, and only later trips take the branch that reads it."""
    model = from_text(
        """g (int64 n, float[2, 2] w) => (y) <float nothing = {0}, int64 zero = {0}> {
          y = Loop (n, "", nothing) <body = b (i, on, h) => (on, next) {
            first = Equal (i, zero)
            next = If (first) <then_branch = t () => (w) { },
                               else_branch = e () => (a) { a = Concat <axis = 0> (h, w) }> }> }"""
    )
    check_model(model, {"n": 3, "w": X[:, :2]}, [np.tile(X[:, :2], (3, 1))])


def subgraph(node, name, inputs, outputs):
    graph = node.attribute.add(name=name, type=AttributeProto.GRAPH).g
    graph.input.extend(map(helper.make_empty_tensor_value_info, inputs))
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    return graph


def in_if(graph, x, y, inner_x, inner_y):
    graph.node.add(op_type="Identity", input=[x], output=[inner_x])
    node = graph.node.add(op_type="If", input=["c"], output=[y])
    subgraph(node, "else_branch", [], [x])
    return subgraph(node, "then_branch", [], [inner_y])


def in_loop(graph, x, y, inner_x, inner_y):
    node = graph.node.add(op_type="Loop", input=["n", "c", x], output=[y])
    return subgraph(node, "body", [f"{x}.trip", f"{x}.on", inner_x], ["c", inner_y])


def in_map(graph, x, y, inner_x, inner_y):
    graph.node.add(op_type="SequenceConstruct", input=[x], output=[f"{x}.list"])
    node = graph.node.add(op_type="SequenceMap", input=[f"{x}.list"], output=[f"{y}.list"])
    graph.node.append(helper.make_node("ConcatFromSequence", [f"{y}.list"], [y], axis=0))
    return subgraph(node, "body", [inner_x], [inner_y])


def nested(wrap, depth, copies=1):
    """The innermost graph joins copies. With two, each loop around it must loosen its types."""
    model = from_text("g (float[N] x0, bool c, int64 n) => (y0) { }")
    graph = model.graph
    for level in range(depth):
        graph = wrap(graph, f"x{level}", f"y{level}", f"x{level + 1}", f"y{level + 1}")
    graph.node.append(helper.make_node("Concat", [f"x{depth}"] * copies, [f"y{depth}"], axis=0))
    return model


@pytest.mark.parametrize(
    ("wrap", "depth", "copies"),
    [(in_if, 64, 2), (in_loop, 64, 1), (in_loop, 20, 2), (in_map, 16, 2)],
)
def test_deep_nesting(wrap, depth, copies):
    graph = pickle.loads(pickle.dumps(ir.decompose(frontend.convert(nested(wrap, depth, copies)))))
    assert str(graph).count("return") > depth
    assert_close(ir.run(graph, {"x0": X[0], "c": True, "n": 1})["y0"], np.tile(X[0], copies))


@pytest.mark.parametrize("wrap", [in_loop, in_map])
def test_nesting_past_the_limit(wrap):
    with pytest.raises(frontend.LimitError, match="deeper than 64"):
        frontend.convert(nested(wrap, 65))


def test_twenty_thousand_trips():
    model = from_text(
        """g (int64 n) => (stacked, joined) {
          none = SequenceEmpty <dtype = 7> ()
          list, stacked = Loop (n, "", none) <body = b (i, on, s) => (on, t, i) {
            t = SequenceInsert (s, i) }>
          joined = ConcatFromSequence <axis = 0, new_axis = 1> (list) }"""
    )
    outputs = ir.run(frontend.convert(model), {"n": 20_000})
    assert_close(list(outputs.values()), [np.arange(20_000)] * 2)
