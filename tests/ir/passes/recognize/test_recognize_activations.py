import math

import numpy as np
import pytest

import ir
from frontend import convert
from ir.core.combiner import MAX, SUM
from ir.ops import Clip, Gelu, HardSigmoid, HardSwish, LogSoftmax, Sigmoid, Softmax, Swish
from tests.support import from_text
from tests.support.recognizing import counts, graph_of, normal, raised

X = 3 * normal(4, 4)
ROOT = math.sqrt(2 / math.pi)


def sigmoid(b, x):
    return b.emit(Sigmoid(), x)


def erf_gate(b, x, root=2**0.5):
    return b.add(b.erf(b.div(x, root)), 1)


def tanh_gelu(b, x, inner):
    return b.mul(b.mul(0.5, x), b.add(1, b.tanh(inner)))


def cubic(b, x, c=0.044715):
    return b.mul(b.add(x, b.mul(b.pow(x, 3), c)), ROOT)


def relu6(b, x):
    return b.emit(Clip(), *b.alike(x, 0, 6))


def softmax(b, x, axis=1, keepdims=True):
    return b.div(terms := b.exp(x), b.reduce(SUM, terms, [axis], keepdims))


SPELLINGS = [
    (Gelu(), lambda b, x: b.mul(b.mul(x, erf_gate(b, x)), 0.5)),
    (Gelu(), lambda b, x: b.mul(x, b.add(b.mul(b.erf(b.mul(x, 0.707107)), 0.5), 0.5))),
    (Gelu(), lambda b, x: b.add(h := b.div(x, 2), b.mul(h, b.erf(b.div(x, 2**0.5))))),
    (Gelu(), lambda b, x: b.mul(b.div(x, 2), b.sub(1, b.erf(b.div(b.neg(x), 2**0.5))))),
    (Gelu(True), lambda b, x: tanh_gelu(b, x, cubic(b, x))),
    (
        Gelu(True),
        lambda b, x: tanh_gelu(
            b, x, b.mul(b.mul(x, 0.79788456), b.add(1, b.mul(b.mul(0.044715, x), x)))
        ),
    ),
    (Gelu(True), lambda b, x: b.mul(x, sigmoid(b, b.mul(cubic(b, x), 2)))),
    (Swish(), lambda b, x: b.mul(sigmoid(b, x), x)),
    (Swish(), lambda b, x: b.mul(x, b.div(1, b.add(1, b.exp(b.neg(x)))))),
    (Swish(), lambda b, x: tanh_gelu(b, x, b.div(x, 2))),
    (Swish(1.75), lambda b, x: b.mul(x, sigmoid(b, b.mul(1.75, x)))),
    (HardSwish(), lambda b, x: b.mul(x, b.emit(HardSigmoid(np.float32(1 / 6), 0.5), x))),
    (HardSwish(), lambda b, x: b.div(b.mul(relu6(b, b.add(3, x)), x), 6)),
    (HardSwish(), lambda b, x: b.mul(x, b.mul(b.clamp(b.add(x, 3), 0, 6), 0.16666667))),
    (Softmax(1), softmax),
    (Softmax(0), lambda b, x: softmax(b, x, 0, keepdims=False)),
    (Softmax(1), lambda b, x: softmax(b, b.sub(x, b.reduce(MAX, x, [1], True)))),
    (LogSoftmax(1), lambda b, x: b.sub(x, b.log(b.reduce(SUM, b.exp(x), [1], True)))),
]


def ops_of(graph):
    return [node.op for node in graph.nodes if node.inputs]


@pytest.mark.parametrize(("op", "function"), SPELLINGS)
def test_a_spelling_becomes_its_op(op, function):
    assert ops_of(raised(function, X)) == [op]


@pytest.mark.parametrize("op", [Gelu(), Gelu(True), Swish(), HardSwish(), Sigmoid(), Softmax(0)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_a_decomposition_is_undone_with_its_casts(op, dtype):
    graph = graph_of(lambda b, x: b.emit(op, x), X.astype(dtype))
    assert ops_of(ir.recognize(ir.decompose(graph))) == [op]


@pytest.mark.parametrize(
    "function",
    [
        lambda b, x: b.mul(b.mul(x, erf_gate(b, x, 1.414)), 0.5),
        lambda b, x: b.mul(b.mul(b.sin(x), erf_gate(b, x)), 0.5),
        lambda b, x: b.mul(b.mul(x, erf_gate(b, x)), b.constant([[[0.5]]], np.float32)),
        lambda b, x: tanh_gelu(b, x, cubic(b, x, 0.045)),
        lambda b, x: b.mul(x, b.emit(HardSigmoid(0.2, 0.5), x)),
        lambda b, x: b.div(b.mul(relu6(b, b.add(2, x)), x), 6),
        lambda b, x: (b.mul(x, gate := sigmoid(b, x)), gate),
        lambda b, x: b.mul(x, b.cast(b.cast(sigmoid(b, x), np.dtype("float16")), x.dtype)),
        lambda b, x: softmax(b, x, 1, keepdims=False),
        lambda b, x: b.div(b.exp(x), b.reduce(SUM, b.exp(b.neg(x)), [1], True)),
    ],
)
def test_a_near_miss_stays(function):
    assert counts(raised(function, X)) == counts(graph_of(function, X))


def test_a_shift_along_another_axis_is_part_of_the_logits():
    graph = raised(lambda b, x: softmax(b, b.sub(x, b.reduce(MAX, x, [0], True))), X)
    assert counts(graph) == {"reduce": 1, "sub": 1, "softmax": 1}


def test_a_target_gets_only_what_it_accepts():
    def both(b, x):
        return tanh_gelu(b, x, cubic(b, x)), b.mul(b.mul(x, erf_gate(b, x)), 0.5), softmax(b, x)

    found = counts(raised(both, X, target=ir.Target({"gelu": lambda node: node.op.approximate})))
    assert (found["gelu"], found["erf"], found["tanh"], found["softmax"]) == (1, 1, 0, 0)


def test_subgraphs_names_and_origins():
    model = from_text("""g (bool c, float[N] x) => (y) { y = If(c) <
        then_branch = t () => (a) { s = Sigmoid(x)  [product] a = Mul(x, s) },
        else_branch = e () => (z) { z = Neg(x) }> }""")
    (node,) = [node for node in ir.recognize(convert(model)).walk() if node.op == Swish()]
    assert (node.origin.name, node.outputs[0].name) == ("product", "a")
