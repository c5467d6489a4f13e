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
