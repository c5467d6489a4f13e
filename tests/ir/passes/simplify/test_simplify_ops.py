"""Ops that cancel or merge, and their near misses."""

import numpy as np
import pytest

import ir
from tests.support.exporting import traced
from tests.support.recognizing import normal
from tests.support.simplifying import names, simplified

IMAGE = normal(2, 4, 5, 6)
EDGES = np.float32([[0.0, -0.0, 1.5, -7.0], [np.inf, -np.inf, np.nan, 1e-40]])
FLOAT16, FLOAT32, FLOAT64, INT32 = map(np.dtype, ("f2", "f4", "f8", "i4"))
LAST, FIRST = (0, 2, 3, 1), (0, 3, 1, 2)

ELEMENTWISE = [
    (lambda b, x: b.div(b.mul(1, b.pow(x, 1)), 1), ""),
    (lambda b, x: b.tanh(b.add(x, 0)), "tanh"),
    (lambda b, x: b.div(1, b.tanh(b.add(x, 0))), "add tanh div"),
    (lambda b, x: b.atan2(b.add(0, x), -1), "add atan2"),
    (lambda b, x: b.sub(0, x), "sub"),
    (lambda b, x: b.mul(x, 0), "mul"),
    (lambda b, x: b.sub(x, x), "sub"),
    (lambda b, x: b.div(x, x), "div"),
    (lambda b, x: b.mul(x, b.constant(np.ones((3, 1, 1), np.float32))), "mul"),
    (lambda b, x: b.div(b.mul(x, 8), 64), "mul"),
    (lambda b, x: b.mul(b.mul(x, 1e38), 1e-38), "mul mul"),
    (lambda b, x: b.neg(b.neg(b.max(x, -np.inf))), ""),
    (lambda b, x: b.max(x, np.finfo(np.float32).min), "max"),
    (lambda b, x: b.min(b.relu(x), 6), "clip"),
    (lambda b, x: b.min(b.max(x, 2), 1), "max min"),
    (lambda b, x: b.mul(b.tanh(x), b.div(1, b.exp(x))), "tanh exp div"),
    (lambda b, x: b.add(b.tanh(x), b.neg(x)), "tanh sub"),
    (lambda b, x: b.cast(b.cast(x, FLOAT64), FLOAT32), ""),
    (lambda b, x: b.cast(b.cast(x, FLOAT16), FLOAT32), "cast cast"),
    (lambda b, x: b.cast(b.cast(b.lt(x, 1), INT32), FLOAT32), "lt cast"),
    (lambda b, x: b.select(b.not_(b.and_(b.lt(x, 1), True)), x, 2), "lt select"),
    (lambda b, x: b.add(x, b.broadcast(b.slice(x, 0, 0, 1), [2, 4])), "slice add"),
    (lambda b, x: b.add(b.broadcast(x, [3, 2, 4]), 1), "broadcast add"),
]


@pytest.mark.parametrize(("function", "left"), ELEMENTWISE)
def test_elementwise_ops_go_only_where_nan_infinity_and_shapes_stay(function, left):
    assert names(simplified(function, EDGES)) == left.split()


def padded(b, x, fill=0, channels=0):
    return b.pad(x, [0, channels, 1, 0], [0, 0, 1, 1], fill)


WINDOWS = [
    (lambda b, x: b.conv(padded(b, padded(b, x)), normal(3, 4, 3, 3), before=1), "conv"),
    (lambda b, x: b.conv(padded(b, x, 1), normal(3, 4, 3, 3)), "pad conv"),
    (lambda b, x: b.conv(padded(b, x, channels=1), normal(3, 5, 3, 3)), "pad conv"),
    (lambda b, x: b.avg_pool(padded(b, x), sizes=2), "avg_pool"),
    (lambda b, x: b.avg_pool(padded(b, x), sizes=3, before=1), "pad avg_pool"),
    (lambda b, x: b.max_pool(padded(b, x, -np.inf), sizes=2), "max_pool"),
    (lambda b, x: b.max_pool(padded(b, x), sizes=2), "pad max_pool"),
    (lambda b, x: b.max_pool(padded(b, b.relu(x)), sizes=2), "relu max_pool"),
    (lambda b, x: b.max_pool(padded(b, b.relu(x)), sizes=1, strides=2), "relu pad max_pool"),
    (lambda b, x: b.max_pool(x, sizes=1), ""),
]


def residual_blocks(b, x):
    """As from a framework that keeps its channels last."""
    x = b.transpose(x, LAST)
    for seed in range(3):
        y = b.transpose(b.conv(b.transpose(x, FIRST), normal(4, 4, 1, 1, seed=seed)), LAST)
        x = b.relu(b.add(x, b.mul(b.tanh(y), b.constant(normal(4)))))
    return b.transpose(b.concat([x, b.softmax(x, 3)], 3), FIRST)


def keys_for_a_product(b, x):
    heads = b.reshape(b.transpose(x, [0, 2, 1, 3]), [10, 4, 6])
    return b.reshape(b.transpose(heads, [0, 2, 1]), [2, 5, 6, 4])


def dense(b, x):
    y = b.add(b.matmul(b.reshape(x, [40, 6]), b.constant(normal(6, 3))), b.constant(normal(3)))
    return b.reshape(y, [2, 4, 5, 3])


MOVES = [
    (residual_blocks, "conv tanh mul add relu " * 3 + "softmax concat"),
    (keys_for_a_product, "transpose"),
    (dense, "matmul add"),
    (lambda b, x: b.tanh(b.transpose(x, LAST)), "transpose tanh"),
    (lambda b, x: b.reshape(b.tanh(b.mul(b.reshape(x, [240]), 2)), x.shape), "mul tanh"),
    (lambda b, x: b.transpose(b.reshape(x, [1, 240]), [1, 0]), "reshape"),
    (
        lambda b, x: b.transpose(b.reshape(b.transpose(x, LAST), [4, 60]), [1, 0]),
        "transpose reshape transpose",
    ),
    (lambda b, x: b.mean(b.transpose(x, LAST), [1, 2], False), "mean"),
    (lambda b, x: b.reshape(b.mean(x, [2, 3], True), [2, 4]), "mean"),
    (lambda b, x: b.slice(b.slice(b.slice(x, 3, 1, 3, 2), 3, 1, 2), 1, 1, 2), "slice"),
    (lambda b, x: b.squeeze(b.slice(x, 1, 2, 1), 1), "take"),
    (lambda b, x: b.concat(b.split(x, 2, [2, 0, 3]), 2), ""),
    (lambda b, x: b.concat(b.split(x, 2, [2, 3])[::-1], 2), "slice slice concat"),
    (lambda b, x: b.concat([b.concat([x, x], 1), x], 1), "concat"),
    (lambda b, x: b.slice(b.concat([x, b.tanh(x)], 1), 1, 4, 4), "tanh"),
    (lambda b, x: b.take(b.stack([x, b.tanh(x)], 1), -1, 1), "tanh"),
    (
        lambda b, x: b.reshape(b.broadcast(b.reshape(x, [8, 1, 1, 30]), [8, 3, 1, 30]), [8, 3, 30]),
        "reshape broadcast",
    ),
    (lambda b, x: b.take(x, b.constant([0, 1, 2, 3]), 1), ""),
    (lambda b, x: b.take(x, b.constant([0, 2, 1, 3]), 1), "take"),
]


@pytest.mark.parametrize(("function", "left"), WINDOWS + MOVES)
def test_pads_and_moves(function, left):
    assert names(simplified(function, IMAGE)) == left.split()


def test_a_loop_body_is_simplified():
    def function(b, x):
        def body(b, state, item):
            y = b.transpose(b.tanh(b.transpose(b.add(state, item), [2, 0, 1])), [1, 2, 0])
            return b.mul(y, 1)

        return b.scan(body, [b.take(x, 0, 0)], [x])

    assert names(simplified(function, IMAGE, symbolic=True)) == ["take", "scan", "add", "tanh"]


def spelled_norm(b, x):
    centred = b.sub(x, b.mean(x, [3], True))
    normed = b.div(centred, b.sqrt(b.add(b.mean(b.pow(centred, 2), [3], True), 1e-5)))
    ones, zeros = (b.constant(np.full(6, n, np.float32)) for n in (1, 0))
    return b.add(b.mul(normed, ones), zeros)


@pytest.mark.parametrize("target", [None, ir.Target({"gelu"}), ir.Target({"normalize"})])
def test_a_norm_is_raised_for_a_target_that_has_it_and_else_stays_whole(target):
    graph, _ = traced(spelled_norm, IMAGE)
    is_raised = target is not None and "normalize" in target.ops
    assert names(ir.simplify(graph, target)) == (["normalize"] if is_raised else names(graph))


def test_the_interface_and_the_constraints_stay():
    b = ir.Builder()
    x = b.input("x", ir.TensorType(np.float32, ("N", 2)))
    b.input("unread", ir.TensorType(np.int64, ()))
    b.require(x.shape[0] <= 8)
    graph = ir.simplify(
        b.finish({"same": b.mul(x, 1), "again": b.div(x, 1)}, {"doc_string": "Hi."})
    )
    assert (list(graph.inputs), list(graph.outputs)) == (["x", "unread"], ["same", "again"])
    assert list(map(str, graph.constraints)) == ["N <= 8"]
    assert graph.metadata == {"doc_string": "Hi."}
