import itertools
import math

import numpy as np
import pytest

import ir
from ir.passes.patterns import Any, Erf, Exp, Max, Number, Softmax, Sqrt, product

X = Any()
GELU = product(X, 0.5, 1 + Erf(X / math.sqrt(2)))


def last_node(function, count=1, dtype=np.float32):
    b = ir.Builder()
    inputs = [b.input(f"x{i}", ir.TensorType(dtype, (2, 3))) for i in range(count)]
    results = function(b, *inputs)
    results = results if isinstance(results, tuple) else (results,)
    b.finish({f"y{i}": value for i, value in enumerate(results)})
    return results[0].producer, *inputs


def gate(b, x, root=2**0.5):
    return b.add(b.erf(b.div(x, root)), 1)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_factors_match_in_any_order_and_within_rounding(order, dtype):
    def gelu(b, x):
        first, second, third = ([x, 0.5, gate(b, x)][i] for i in order)
        return b.mul(third, b.mul(first, second))

    node, x = last_node(gelu, dtype=dtype)
    assert ir.match(node, GELU, exclusive=True)[X] is x


def test_constants_are_merged_through_divisions_and_negations():
    def gelu(b, x):
        gate = b.sub(1, b.neg(b.erf(b.mul(math.sqrt(0.5), x))))
        return b.div(b.mul(b.neg(x), gate), -2)

    assert ir.match(last_node(gelu)[0], GELU)


def test_a_variable_may_itself_be_a_product():
    node, x, y = last_node(lambda b, x, y: b.mul(b.mul(z := b.mul(x, y), 0.5), gate(b, z)), 2)
    assert ir.match(node, GELU)[X].producer.inputs == (x, y)


@pytest.mark.parametrize(
    "function",
    [
        lambda b, x, y: b.mul(b.mul(x, 0.5), gate(b, x, 1.414)),
        lambda b, x, y: b.mul(b.mul(x, 0.5), gate(b, y)),
        lambda b, x, y: b.div(b.mul(x, 0.5), gate(b, x)),
        lambda b, x, y: b.mul(x, gate(b, x)),
        lambda b, x, y: b.mul(b.mul(x, b.constant([[[0.5]]], np.float32)), gate(b, x)),
    ],
)
def test_a_near_miss_does_not_match(function):
    assert ir.match(last_node(function, 2)[0], GELU) is None


def test_an_integer_division_is_no_product():
    node, _ = last_node(lambda b, x: b.mul(b.div(x, 2), 2), dtype=np.int32)
    assert ir.match(node, product(X, 1), where=lambda found: found[X].name) is None


def test_exclusive_knows_of_other_readers_and_of_outputs():
    for other in (lambda b, inner: inner, lambda b, inner: b.sin(inner)):
        node, _ = last_node(lambda b, x, f=other: (b.sqrt(e := b.exp(x)), f(b, e)))
        assert ir.match(node, Sqrt(Exp(X)))
        assert ir.match(node, Sqrt(Exp(X)), exclusive=True) is None
        assert ir.match(node, Sqrt(X), exclusive=True)


def test_a_number_takes_all_the_constants_of_a_product():
    scale = Number()
    node, _ = last_node(lambda b, x: b.div(b.exp(b.mul(b.div(x, 4), 3)), 5))
    assert ir.match(node, scale * Exp(X)).number(scale) == 0.2
    assert ir.match(node, Exp(X * scale) / 5).number(scale) == 0.75
    assert ir.match(last_node(lambda b, x: b.exp(x))[0], Exp(X * scale)).number(scale) == 1


def test_commutative_operands_attributes_and_alternatives():
    assert ir.match(last_node(lambda b, x: b.max(0, x))[0], Max(X, 0))
    node, _ = last_node(lambda b, x: b.emit(ir.ops.Softmax(1), b.sqrt(x)))
    assert ir.match(node, Softmax(Exp(X) | Sqrt(X), axis=1))
    assert ir.match(node, Softmax(X, axis=0)) is None
    assert ir.match(node, Softmax(X, axis=lambda axis: axis > 0))


def test_matching_through_casts():
    node, x = last_node(lambda b, x: b.mul(b.cast(b.exp(b.widen(x)), x.dtype), x), 1, np.float16)
    assert ir.match(node, X * Exp(X)) is None
    assert ir.match(node, X * Exp(X), through=lambda node: node.op.name == "cast")[X] is x
