import pickle

import numpy as np
import pytest

import frontend
import ir
from tests.support import assert_close, from_text

SUBTRACTION = "g (float[N] x, float[N] z) => (y) { [s] y = Sub(x, z) }"
FEEDS = {"x": np.float32([1, 5]), "z": np.float32([3, 2])}


def names(graph):
    return {node.op.name for node in graph.walk()} - {"input", "constant", "sizes"}


def converted(text):
    return frontend.convert(from_text(text))


@pytest.mark.parametrize("ops", [{"sub"}, {"add", "neg"}, {"add", "mul"}])
def test_a_spelling_is_chosen_that_ends_in_the_target(ops):
    low = ir.legalize(converted(SUBTRACTION), ir.Target(ops))
    assert names(low) == ops
    assert_close(ir.run(low, FEEDS), {"y": np.float32([-2, 3])})
    assert (low.outputs["y"].name, low.outputs["y"].producer.origin.name) == ("y", "s")


def test_an_op_without_a_way_is_missing_under_its_own_name():
    graph = converted("g (float[N] x, float[N] z) => (y) { [s] d = Sub(x, z) [r] y = Relu(d) }")
    with pytest.raises(ir.MissingOpsError, match=r"op max: node 'r'.*\n.*op sub: node 's'") as info:
        ir.legalize(graph, ir.Target({"add"}))
    assert info.value.ops == {"max", "sub"}
    assert str(pickle.loads(pickle.dumps(info.value))) == str(info.value)


def test_a_test_decides_for_each_node():
    graph = converted("g (float[2, 3] x) => (y, z) { y = Softmax<axis=0>(x) z = Softmax(x) }")
    ops = dict.fromkeys(["reduce", "sub", "exp", "div"], True)
    low = ir.legalize(graph, ir.Target({**ops, "softmax": lambda node: node.op.axis == 1}))
    assert [value.producer.op.name for value in low.outputs.values()] == ["div", "softmax"]


def test_an_op_that_the_target_has_in_float_serves_narrow_floats():
    graph = converted("g (float16[2] x) => (y) { y = Sigmoid(x) }")
    target = ir.Target({"cast": True, "sigmoid": lambda node: node.inputs[0].dtype == np.float32})
    assert names(ir.legalize(graph, target)) == {"cast", "sigmoid"}


def test_subgraphs_are_lowered():
    graph = converted("""g (bool c, float[N] x, float[N] z) => (y) { y = If(c) <
        then_branch = a () => (r) { r = Sub(x, z) },
        else_branch = b () => (r) { r = Neg(x) } > }""")
    assert names(ir.legalize(graph, ir.Target({"add", "mul"}))) == {"if", "add", "mul"}


def test_a_misspelled_op_is_refused():
    with pytest.raises(ir.TransformError, match="no op 'subb'"):
        ir.legalize(converted(SUBTRACTION), ir.Target({"subb"}))
