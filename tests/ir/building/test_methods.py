"""The ops, as a new user would type them."""

import keyword
import math
import pickle
from enum import Enum

import numpy as np
import pytest
from scipy import signal, special

import ir
from tests.support import assert_close

X = np.random.default_rng(0).normal(size=(2, 2, 6, 6)).astype(np.float32)
W = np.random.default_rng(1).normal(size=(3, 2, 3, 3)).astype(np.float32)
BIAS = np.float32([1, 2, 3])
CORRELATED = np.array([[signal.correlate(x, w, "valid")[0] for w in W] for x in X])
PUBLIC = [c for name in ir.ops.__all__ if isinstance(c := getattr(ir.ops, name), type)]


def started():
    b = ir.Builder()
    return b, b.input("x", ir.TensorType(np.float32, ("N", 2, 6, 6)))


def heads(x):
    return special.softmax(x @ x.swapaxes(2, 3) / math.sqrt(6), -1) @ x


CALLS = {
    "conv": (lambda b, x: b.conv(x, b.constant(W)), CORRELATED),
    "strided": (
        lambda b, x: b.conv(x, W, BIAS, strides=[2, 2]),
        CORRELATED[..., ::2, ::2] + BIAS[:, None, None],
    ),
    "named": (
        lambda b, x: b.conv(x, W, bias=BIAS, strides=3),
        CORRELATED[..., ::3, ::3] + BIAS[:, None, None],
    ),
    "grouped transpose": (
        lambda b, x: b.conv_transpose(x, np.full((2, 1, 1, 1), 2, "float32"), groups=2),
        2 * X,
    ),
    "pool": (
        lambda b, x: b.max_pool(x, (2, 2), strides=2),
        X.reshape(2, 2, 3, 2, 3, 2).max((3, 5)),
    ),
    "window": (lambda b, x: b.reduce_window(x, 6, "sum"), X.sum((2, 3), keepdims=True)),
    "softmax": (lambda b, x: b.softmax(x, -1), special.softmax(X, -1)),
    "log_softmax": (lambda b, x: b.log_softmax(x, axis=1), special.log_softmax(X, 1)),
    "normalize": (
        lambda b, x: b.normalize(x, np.full(6, 2, "float32")),
        2 * (X - X.mean(-1, keepdims=True)) / np.sqrt(X.var(-1, keepdims=True) + 1e-5),
    ),
    "matmul": (lambda b, x: b.matmul(x, X[0, 0]), X @ X[0, 0]),
    "gelu": (lambda b, x: b.gelu(x), X * special.ndtr(X)),
    "leaky_relu": (lambda b, x: b.leaky_relu(x, 0.5), np.maximum(X, X / 2)),
    "clip": (lambda b, x: b.clip(x, 0, 0.5), X.clip(0, 0.5)),
    "reduce": (lambda b, x: b.reduce("sum", x, [1, -1]), X.sum((1, 3))),
    "reduce all": (lambda b, x: b.reduce("max", x), np.array(X.max())),
    "reduce one": (lambda b, x: b.reduce("min", x, -1), X.min(-1)),
    "arg_reduce": (lambda b, x: b.arg_reduce("max", x), X.argmax(-1)),
    "top_k": (lambda b, x: b.top_k(x, 2)[0], np.sort(X)[..., :3:-1]),
    "attention": (lambda b, x: b.attention(x, x, x), heads(X)),
    "einsum": (lambda b, x: b.einsum(x, x, ["abcd", "abcd"], "b"), (X * X).sum((0, 2, 3))),
    "pad_mode": (
        lambda b, x: b.pad_mode(x, [0, 0, 0, 1], [0, 0, 0, 0], "edge"),
        np.concatenate([X[..., :1], X], -1),
    ),
    "quantize": (
        lambda b, x: b.dequantize(b.quantize(x, 0.25, np.int8(0)), 0.25),
        np.rint(X * 4) / 4,
    ),
    "scan": (lambda b, x: b.scan(lambda b, row: b.relu(row), [], [x])[0], np.maximum(X, 0)),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_method_gives_what_its_name_says(name):
    (b, x), (call, expected) = started(), CALLS[name]
    found = ir.run(b.finish({"y": call(b, x)}), {"x": X})["y"]
    assert_close(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("op", [c for c in PUBLIC if issubclass(c, ir.Op)], ids=lambda c: c.name)
def test_each_op_has_a_method_and_a_description(op):
    assert callable(getattr(ir.Builder, op.name + "_" * keyword.iskeyword(op.name)))
    assert op.__doc__


def test_mistakes_are_named():
    b, x = started()
    with pytest.raises(ir.TypingError, match="'total' is not one of sum, prod, max, min"):
        b.reduce("total", x)
    with pytest.raises(TypeError, match=r"conv\(\) needs the operand 'w'"):
        b.conv(x)
    with pytest.raises(TypeError, match="stride"):
        b.conv(x, W, stride=2)
    with pytest.raises(TypeError, match="too many"):
        b.relu(x, 1)


@pytest.mark.parametrize("choice", [c for c in PUBLIC if issubclass(c, Enum)])
def test_a_choice_equals_its_word(choice):
    assert list(choice) == [member.value for member in choice]


def test_attributes_are_stored_one_way_and_can_be_matched():
    b, x = started()
    op = b.reduce("sum", x, [1]).producer.op
    assert op.combiner == "sum"
    assert {op, ir.ops.Reduce("sum", [1]), ir.ops.Reduce(ir.ops.Combiner.SUM, (1,))} == {op}
    assert ir.ops.RandomUniform("float").dtype is ir.ops.RandomUniform(np.float32).dtype
    match op:
        case ir.ops.Reduce(combiner="sum", axes=(axis,)):
            assert axis == 1
        case _:
            pytest.fail("no case matched")


@pytest.mark.parametrize(
    ("demand", "allowed"),
    [
        (lambda n: n == 2, [2]),
        (lambda n: n + 1 == 2 * n, [1]),
        (lambda n: n % 2 == 0, [0, 2]),
        (lambda n: n != 2, [0, 1, 3]),
        (lambda n: n <= 2, [0, 1, 2]),
        (lambda n: n < 2, [0, 1]),
        (lambda n: n >= 2, [2, 3]),
        (lambda n: n > 2, [3]),
        (lambda n: n == n + 0, [0, 1, 2, 3]),
    ],
)
def test_require_takes_a_comparison(demand, allowed):
    b, x = started()
    b.require(demand(x.shape[0]))
    graph = b.finish({"y": x})
    for n in range(4):
        feeds = {"x": np.zeros((n, 2, 6, 6), np.float32)}
        if n in allowed:
            assert len(ir.run(graph, feeds)["y"]) == n
        else:
            with pytest.raises(ir.InputError, match="is required"):
                ir.run(graph, feeds)


def test_a_false_requirement_is_refused_at_once():
    b, x = started()
    with pytest.raises(ir.TypingError, match="two channels"):
        b.require(x.shape[1] == 3, "two channels")
    with pytest.raises(TypeError, match="one comparison"):
        b.require((x.shape[0] != 1) & (x.shape[0] != 2))


def test_as_a_truth_value_equality_compares_formulas():
    n, m = ir.TensorType(np.float32, ("N", "M")).shape
    assert [bool(same) for same in (n == 8, n == m, n == "N", n + 1 == 1 + n)] == [0, 0, 0, 1]
    assert [bool(other) for other in (n != 8, n != m, n != "N", n + 1 != 1 + n)] == [1, 1, 1, 0]
    assert (sum(size == 1 for size in (n, 1)), repr(n == 8)) == (1, "False")
    assert {n: 1}[pickle.loads(pickle.dumps(n))] == 1
    with pytest.raises(TypeError, match="depends on the run"):
        max(n, 1)
