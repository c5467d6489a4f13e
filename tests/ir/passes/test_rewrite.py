from pathlib import Path

import numpy as np
import pytest

import frontend
import ir
from examples.graph_structure import critical_path, cut_points
from examples.rewrite_division import multiply_instead
from tests.support import assert_close, from_text

CLASSIFIER = Path(__file__).parents[3] / "examples/classifier.onnxtxt"


def names(nodes):
    return [node.op.name for node in nodes]


def test_the_division_example():
    graph = frontend.convert(CLASSIFIER)
    rewritten = ir.rewrite(graph, multiply_instead)
    assert "div" in names(graph.nodes)
    assert "div" not in names(rewritten.nodes)
    feeds = {"image": np.arange(8, dtype=np.float32).reshape(2, 2, 2)}
    assert_close(ir.run(rewritten, feeds), ir.run(graph, feeds))


def test_the_networkx_example():
    model = from_text("g (float[2] x) => (y) { e = Exp(x) s = Sin(e) a = Add(e, s) y = Abs(a) }")
    graph = frontend.convert(model)
    assert names(critical_path(graph)) == ["input", "exp", "sin", "add", "abs"]
    assert names(cut_points(graph)) == ["exp", "add", "abs"]


def test_reading_a_shape_does_not_prevent_a_cut():
    text = "g (float[N, 2] x) => (y) { f = Flatten<axis = 0>(x) s = Shape(x) e = Exp(f) "
    graph = frontend.convert(from_text(text + "y = Reshape(e, s) }"))
    assert names(cut_points(graph)) == ["reshape", "exp", "reshape"]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (
            lambda b, _, xs: b.concat([*xs, *xs], 0),
            r"makes float\[2\], but the rule gives float\[4",
        ),
        (lambda b, _, xs: [*xs, *xs], r"the rule gives float\[2\], float\[2\]"),
        (lambda b, node, _: b.neg(node.inputs[0]), "belongs to another graph"),
        (lambda b, _, xs: b.cast(xs[0], np.int32), r"the rule gives int32\[2\]"),
        (lambda *_: np.ones(2), "the rule gives a ndarray, not an ir.Value"),
    ],
)
def test_a_wrong_rule_is_reported_with_its_node(rule, cause):
    graph = frontend.convert(from_text("g (float[2] x) => (y) { [e] y = Exp(x) }"))
    with pytest.raises(ir.TransformError, match=f"node 'e'.*{cause}"):
        ir.rewrite(graph, rule)


def _transposed_shape(b, node):
    return b.transpose(node.inputs[0], [1, 0])


def _other_dtype(b, node):
    return b.cast(node.inputs[0], np.float16)


def _later_value(b, node):
    (user,) = node.outputs[0].users
    return b.neg(user.outputs[0])


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (_transposed_shape, r"makes float\[N, M\], but the rule gives float\[M, N\]"),
        (_other_dtype, r"makes float\[N, M\], but the rule gives float16\[N, M\]"),
        (_later_value, r"<y: float\[N, M\]> is used before definition"),
        (lambda b, node: node.outputs[0], "is used before definition"),
    ],
)
def test_a_planted_fault_is_named(function, cause):
    graph = frontend.convert(from_text("g (float[N, M] x) => (y) { [e] e = Exp(x) y = Sin(e) }"))
    with pytest.raises(ir.TransformError, match=f"node 'e'.*{cause}"):
        ir.rewrite(graph, ir.rule(ir.ops.Exp)(function))


def test_sizes_are_compared_under_the_constraints():
    text = "g (float[N, M] x) => (y) { e = Exp(x) y = MatMul(e, e) }"
    graph = frontend.convert(from_text(text))
    assert "exp" not in names(ir.rewrite(graph, ir.rule(ir.ops.Exp)(_transposed_shape)).nodes)


def test_a_wrong_formula_is_found_inside_a_subgraph():
    text = """g (bool c, float[N] x) => (y) { y = If(c) <
        then_branch = a () => (r) { [e] r = Exp(x) },
        else_branch = b () => (r) { r = Sin(x) } > }"""

    @ir.rule(ir.ops.Exp)
    def even_part(b, node):
        (x,) = node.inputs
        return b.slice(x, 0, 0, x.shape[0] // 2 * 2)

    with pytest.raises(ir.TransformError, match=r"node 'e'.*makes float\[N\]"):
        ir.rewrite(frontend.convert(from_text(text)), even_part)


def test_a_rule_sees_users_outputs_and_inputs():
    text = "g (float[2] x, float[2] z) => (e, y) { e = Exp(x) s = Sin(e) y = Add(e, s) }"
    graph, seen = frontend.convert(from_text(text)), []

    @ir.rule(ir.ops.Sin)
    def look(b, node):
        (e,) = node.inputs
        seen.append((names(e.users), e.users[0] is node, e.is_output, node.outputs[0].is_output))
        return b.inputs["z"]

    def look_plainly(b, node, operands):
        if node.op.name == "sin":
            seen.append(graph.users(operands[0]) == graph.users(node.inputs[0]) != [])

    rewritten = ir.rewrite(graph, look)
    ir.rewrite(graph, look_plainly)
    assert seen == [(["sin", "add"], True, True, False), True]
    assert names(rewritten.outputs["e"].users) == ["add"]
    assert rewritten.outputs["y"].producer.inputs[1] is rewritten.inputs["z"]
