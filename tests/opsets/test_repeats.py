"""Nodes that repeat an earlier one are looked up, where that changes nothing."""

import gc
from itertools import count

import numpy as np
import pytest

import frontend
import ir
import opsets
from tests.support import from_text


def convert(text, opset=21, **options):
    return frontend.convert(from_text(text, opset=opset), **options)


def test_a_size_is_worked_out_again_once_more_is_known(monkeypatch):
    monkeypatch.setattr("opsets.engine.model.apply_constraints", lambda graph: graph)
    graph = convert("""g (float[N] x, float[3, 1] w) => (before, y, after) {
        before = Size(x)
        y = MatMul(x, w)
        after = Size(x)
    }""")
    assert graph.outputs["before"].constant is None
    assert graph.outputs["after"].constant == 3


def test_equal_random_nodes_draw_apart():
    graph = convert(
        "g () => (a, b) { a = RandomUniform<shape = [8]>() b = RandomUniform<shape = [8]>() }"
    )
    a, b = ir.run(graph, {}).values()
    assert not np.array_equal(a, b)


def test_nodes_that_differ_in_an_attribute_or_an_output_are_not_confused():
    graph = convert("""g (float[2, 3] x) => (a, b, c, d, mean) {
        a = Constant<value = float {0}>()
        b = Constant<value = float {-0.0}>()
        scale = Constant<value = float[3] {1, 1, 1}>()
        c = LayerNormalization(x, scale)
        d, mean = LayerNormalization(x, scale)
    }""")
    a, b, _, _, mean = ir.run(graph, {"x": np.ones((2, 3), np.float32)}).values()
    assert (np.signbit(a), np.signbit(b), mean.tolist()) == (False, True, [[1], [1]])


def test_a_repeat_with_other_dtypes_is_checked_again():
    text = "g (float[2] x, int64[2] n) => (a, b) { a = Add(x, x) [second] b = Add(x, n) }"
    with pytest.raises(frontend.InvalidModelError, match=r"'second'.*input 'n' is int64"):
        convert(text)


def test_a_warning_names_every_repeat():
    text = "g () => (a, b) { a = Constant<value = int64 {1}>() b = Constant<value = int64 {1}>() }"
    with pytest.warns(UserWarning, match="node 'a'.*node 'b'"):
        convert(text, opset=8)


def test_the_callers_translator_sees_every_node():
    translators, serial = opsets.Translators(), count()
    translators.translates("Size", 21)(lambda b, node: node.inputs and b.scalar(next(serial)))
    graph = convert("g (float[2] x) => (a, b) { a = Size(x) b = Size(x) }", translators=translators)
    assert [value.constant for value in graph.outputs.values()] == [0, 1]


def test_the_collector_is_left_as_it_was():
    usual = gc.get_threshold()
    with pytest.raises(frontend.InvalidModelError):
        convert("g () => (y) { y = Neg(absent) }")
    assert gc.get_threshold() == usual
