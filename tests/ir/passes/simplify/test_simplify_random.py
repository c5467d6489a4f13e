"""Seeded graphs made only of what the rules look for, at sizes that include 0 and 1."""

import math
import random

import numpy as np
import pytest

import ir
from tests.support.checking import assert_close, run_typed
from tests.support.simplifying import names

STEPS = []


def step(function):
    STEPS.append(function)
    return function


def weights(r, *shape):
    return np.random.default_rng(r.randrange(99)).uniform(-1, 1, shape).astype(np.float32)


def fixed_axes(x):
    return [axis for axis, size in enumerate(x.shape) if isinstance(size, int)]


@step
@step
def transposed(r, b, x, _):
    return b.transpose(x, r.sample(range(x.rank), x.rank))


@step
def moved_back(r, b, x, earlier):
    y = r.choice(earlier)
    if math.prod(y.shape) != math.prod(x.shape):
        return None
    if sorted(map(str, y.shape)) != sorted(map(str, x.shape)) or r.random() < 0.3:
        return b.reshape(x, y.shape)
    left = list(x.shape)
    order = []
    for size in y.shape:
        order.append(left.index(size))
        left[order[-1]] = None
    return b.transpose(x, order)


@step
@step
def reshaped(r, b, x, _):
    shape = list(x.shape)
    for _ in range(r.randint(1, 2)):
        axis, kind = r.randrange(len(shape)), r.randrange(3)
        if kind == 0 and len(shape) > 1:
            shape[axis : axis + 2] = [math.prod(shape[axis : axis + 2])]
        elif kind == 1 and len(shape) < 5:
            shape.insert(axis, 1)
        elif (part := r.choice([2, 3])) * (shape[axis] // part) == shape[axis] and len(shape) < 5:
            shape[axis : axis + 1] = r.sample([part, shape[axis] // part], 2)
    return b.reshape(x, shape)


@step
@step
def with_constant(r, b, x, _):
    shape = [1] * r.randint(0, x.rank)
    for axis in fixed_axes(x):
        if x.rank - axis <= len(shape) and r.random() < 0.4:
            shape[axis - x.rank] = x.shape[axis]
    array = r.choice([2 + weights(r, *shape)] * 3 + [np.ones(shape), np.zeros(shape)])
    constant = b.constant(array, np.float32)
    if array.all() and r.random() < 0.2:
        return b.div(x, constant)
    return r.choice([b.add, b.sub, b.mul])(*r.sample([x, constant], 2))


@step
def unary(r, b, x, _):
    return r.choice([b.neg, b.relu, b.tanh, b.abs, lambda x: b.min(x, 0.5)])(x)


@step
def binary(r, b, x, earlier):
    def fits(y):
        pairs = zip(reversed(x.shape), reversed(y.shape), strict=False)
        return y.rank <= x.rank and all(other in (1, size) for size, other in pairs)

    y = r.choice(list(filter(fits, earlier)))
    y = b.broadcast(y, x.shape) if r.random() < 0.3 else y
    return r.choice([b.add, b.sub, b.mul, b.max])(*r.sample([x, y], 2))


@step
def along_axis(r, b, x, _):
    axis = r.choice(fixed_axes(x) or [None])
    if axis is None:
        return None
    keeps = x.rank == 1 or r.random() < 0.5
    return r.choice(
        [
            lambda: b.softmax(x, axis),
            lambda: b.cumulate("sum", x, axis),
            lambda: b.mean(x, [axis], keeps),
            lambda: b.reduce("max", x, [axis], keeps),
        ]
    )()


@step
def sliced(r, b, x, _):
    axis = r.choice(fixed_axes(x) or [None])
    if axis is None:
        return None
    start, stride = r.randrange(x.shape[axis]), r.choice([1, 1, 2])
    most = len(range(start, x.shape[axis], stride))
    return b.slice(x, axis, start, r.randint(1, most), stride)


@step
def joined(r, b, x, earlier):
    axis = r.randrange(x.rank)
    if isinstance(length := x.shape[axis], int) and r.random() < 0.5:
        cut = r.randint(0, length)
        return b.concat(r.sample(b.split(x, axis, [cut, length - cut]), 2), axis)
    return b.concat([x, r.choice([y for y in earlier if y.shape == x.shape])], axis)


@step
def padded(r, b, x, _):
    sides = ([r.randint(0, 1) * (axis > 1) for axis in range(x.rank)] for _ in range(2))
    return b.pad(x, *sides, r.choice([0, 0, 1]))


@step
def product(r, b, x, _):
    if x.rank > 1 and isinstance(x.shape[-1], int):
        return b.matmul(x, b.constant(weights(r, x.shape[-1], r.choice([1, 3, 4])) / x.shape[-1]))
    return None


@step
@step
def windows(r, b, x, _):
    if x.rank not in (3, 4) or fixed_axes(x)[-x.rank + 1 :] != list(range(1, x.rank)):
        return None
    channels, sizes = x.shape[1], [min(2, size) for size in x.shape[2:]]
    groups = r.choice([n for n in (1, 2, 3) if channels % n == 0])
    before, bias = [r.randrange(size) for size in sizes], weights(r, 2 * groups)
    forth = weights(r, 2 * groups, channels // groups, *sizes) / channels
    back = weights(r, channels, 2, *sizes) / channels
    return r.choice(
        [
            lambda: b.conv(x, forth, bias, groups=groups, before=before),
            lambda: b.conv_transpose(x, back, bias, groups=groups),
            lambda: b.avg_pool(x, sizes=sizes, before=before, counts_padding=r.random() < 0.5),
            lambda: b.max_pool(x, sizes=sizes, before=before),
        ]
    )()


@step
def normed(r, b, x, _):
    if x.rank > 1 and isinstance(x.shape[1], int) and r.random() < 0.7:
        return b.batch_norm(x, *weights(r, 3, x.shape[1]), 2 + weights(r, x.shape[1]))
    if isinstance(x.shape[-1], int):
        return b.normalize(x, *weights(r, 2, x.shape[-1]), epsilon=0.5)
    return None


def random_graph(seed):
    r, b = random.Random(seed), ir.Builder()
    shape = [r.choice(["N", 1, 2]), *r.choices([1, 2, 3, 4, 6], k=r.randint(1, 3))]
    values = [b.input("x", ir.TensorType(np.float32, shape))]
    kinds = r.sample(STEPS, r.randint(3, 8))
    for _ in range(r.randint(3, 14)):
        x = values[-1] if r.random() < 0.85 else r.choice(values)
        values.append(r.choice(kinds)(r, b, x, values) or x)
    outputs = [values[-1], *r.sample(values, r.choice([0, 0, 1]))]
    return b.finish({f"y{i}": y for i, y in enumerate(outputs)}), shape


def check(seed):
    """The ops before and after."""
    graph, shape = random_graph(seed)
    result = ir.simplify(graph)
    ir.verify(result)
    for batch in (3, 1, 0) if "N" in shape else (1,):
        sizes = [batch if size == "N" else size for size in shape]
        feeds = {"x": np.random.default_rng(seed).normal(size=sizes).astype(np.float32)}
        expected = run_typed(graph, feeds)
        largest = max(np.abs(y).max(initial=1) for y in expected.values())
        assert_close(run_typed(result, feeds), expected, rtol=0, atol=1e-5 * float(largest))
    assert len(names(result)) <= len(names(graph)), seed
    return len(names(graph)), len(names(result))


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_values_stay_and_ops_go(first):
    before, after = np.sum([check(seed) for seed in range(first, first + 100)], 0)
    assert after < 0.9 * before
