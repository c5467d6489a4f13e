"""A type rule's answers are kept, and never given to a node that they do not fit."""

import numpy as np
import pytest

import frontend
import ir
from tests.support import from_text


def fed(b, name, *shape):
    return b.input(name, ir.TensorType(np.float32, shape))


def test_operands_of_the_same_types_are_typed_once(monkeypatch):
    calls, rule = [], ir.ops.Neg.result_dtype
    monkeypatch.setattr(ir.ops.Neg, "result_dtype", lambda *a: calls.append(a) or rule(*a))
    b = ir.Builder()
    results = [b.neg(fed(b, name, "N", 3)) for name in "xyz"]
    assert len(calls) == 1
    assert [str(y.type) for y in results] == ["float[N, 3]"] * 3


def test_size_operands_of_one_type_are_told_apart():
    b = ir.Builder()
    x = fed(b, "x", 6)
    assert [b.reshape(x, sizes).shape for sizes in ([2, 3], [3, 2])] == [(2, 3), (3, 2)]
    with pytest.raises(ir.TypingError, match="as many elements"):
        b.reshape(x, [2, 2])


def test_a_later_requirement_reaches_a_type_that_was_kept():
    b = ir.Builder()
    x, y, z = (fed(b, name, "N") for name in "xyz")
    assert str(b.neg(x).type) == str(b.neg(y).type) == "float[N]"
    b.require(x.shape[0] == 4)
    assert b.neg(z).shape == (4,)


def test_a_rule_that_overrides_a_marked_one_may_read_constants():
    class Repeated(ir.ops.Add):
        def infer(self, b, x, times):
            return ir.TensorType(x.dtype, (int(times.constant), *x.shape))

    b = ir.Builder()
    x = fed(b, "x", 5)
    found = [b.emit(Repeated(), x, b.constant(np.float32(n))).shape for n in (2, 3)]
    assert found == [(2, 5), (3, 5)]


def test_a_repeated_node_is_held_to_its_schema_at_each_type():
    text = "g (float[2] x, uint8[2] u) => (b, c) { a = Neg(x)  b = Neg(a)  [last] c = Neg(u) }"
    with pytest.raises(frontend.InvalidModelError, match=r"'last'.*uint8"):
        frontend.convert(from_text(text, 21))
