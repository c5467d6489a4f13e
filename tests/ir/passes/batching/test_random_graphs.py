"""The contract, on random graphs."""

import numpy as np
import pytest

import ir
from ir.core import dims
from ir.core.combiner import MAX, SUM
from ir.core.dtypes import FLOAT32
from ir.ops.control import branch, scan, while_loop
from ir.ops.normalization import Normalize
from ir.ops.pool import MaxPool
from ir.ops.rules import inserted
from ir.ops.softmax import Softmax
from tests.support import assert_close, run_typed
from tests.support.batching import check_contract, graph_of


class Grower:
    """Each step makes a new value from ``x`` and, it may be, from others made so far."""

    def __init__(self, rng, b, values, depth=0):
        self.rng, self.b, self.values, self.depth = rng, b, list(values), depth

    def grow(self, steps):
        for _ in range(steps):
            x = self.pick(self.values[-3:])
            x = x if x.rank else self.b.unsqueeze(x, 0)
            step = self.pick(self.steps() if self.depth < 2 else self.steps()[:-3])
            self.values.append(step(self, self.b, x, int(self.rng.integers(x.rank))))
        return self.values

    def steps(self):
        return STEPS

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def weights(self, *shape):
        return self.b.constant(self.rng.normal(size=shape), FLOAT32)

    def other(self, shape):
        """A value, batched or shared, that broadcasts to ``shape``."""
        fitting = [
            y
            for y in self.values
            if y.rank <= len(shape)
            and all(s in (1, t) for s, t in zip(y.shape[::-1], shape[::-1], strict=False))
        ]
        return self.pick([*fitting, self.b.reduce(MAX, self.pick(self.values), None)])

    def inside(self, b, x):
        """A random function of ``x`` and of outer values, with the shape of ``x``."""
        y = type(self)(self.rng, b, [*self.values, x], self.depth + 1).grow(2)[-1]
        return b.add(b.sin(x), b.mean(y, None))

    def reshape(self, b, x, axis):
        sizes = [size for size in x.shape if size != 1]
        if len(sizes) > 1 and self.rng.random() < 0.5:
            at = self.rng.integers(len(sizes) - 1)
            sizes[at : at + 2] = [sizes[at] * sizes[at + 1]]
        elif sizes and isinstance(sizes[0], int) and sizes[0] % 2 == 0:
            sizes[:1] = 2, sizes[0] // 2
        for _ in range(self.rng.integers(3)):
            sizes.insert(self.rng.integers(len(sizes) + 1), 1)
        return b.reshape(x, sizes)

    def transpose(self, b, x, axis):
        return b.transpose(x, self.rng.permutation(x.rank).tolist())

    def combine(self, b, x, axis):
        return b.sin(self.pick([b.add, b.mul, b.max])(self.other(x.shape), x))

    def reduce(self, b, x, axis):
        return b.mean(x, self.pick([None, [axis], range(axis + 1)]), self.pick([True, False]))

    def along(self, b, x, axis):
        return b.cumulate(SUM, b.reverse(b.emit(Softmax(axis), x), axis), axis)

    def concat(self, b, x, axis):
        return b.concat([b.broadcast(self.other(x.shape), x.shape), x], axis)

    def pad_and_slice(self, b, x, axis):
        margins = [int(i == axis) for i in range(x.rank)]
        return b.slice(b.pad(x, margins, margins, self.other(())), axis, 0, x.shape[axis])

    def take(self, b, x, axis):
        computed = b.arg_reduce(MAX, b.reshape(b.tanh(self.values[0]), [2, 3]), 0)
        indices = self.pick([b.scalar(-1), b.vector([0, -1]), b.neg(computed)])
        return b.take(x, indices, axis)

    def matmul(self, b, x, axis):
        x = x if x.rank > 1 else b.unsqueeze(x, 0)
        y = b.move_axis(x, -1, -2)
        return b.tanh(b.matmul(x, self.pick([y, b.broadcast(self.weights(2), [x.shape[-1], 2])])))

    def normalize(self, b, x, axis):
        return b.emit(Normalize(axis, 0.1), x, self.other(x.shape), self.weights())

    def pool(self, b, x, axis):
        x = b.reshape(x, [dims.product(x.shape[:axis]), 1, dims.product(x.shape[axis:])])
        return b.emit(MaxPool(sizes=(2,), strides=(1,), dilations=(1,), before=(1,), after=(0,)), x)

    def ragged(self, b, x, axis):
        flat = b.reshape(x, [dims.product(x.shape)])
        return b.add(x, b.sin(b.reduce(SUM, b.gather(flat, b.nonzero(b.gt(flat, 0.123))), None)))

    def branch(self, b, x, axis):
        return branch(b, b.gt(self.other(()), 0.321), lambda b: self.inside(b, x), lambda b: x)[0]

    def scan(self, b, x, axis):
        seed = self.rng.integers(1 << 30)

        def body(b, state, item):
            grower = type(self)(np.random.default_rng(seed), b, self.values, self.depth)
            return [grower.inside(b, b.add(state, item))] * 2

        start = b.full(x.shape[1:], self.other(()), FLOAT32)
        return self.pick(scan(b, body, [start], [x]))

    def loop(self, b, x, axis):
        bound = b.mul(b.sin(self.other(())), 2.5)

        def body(b, state, trip):
            return [b.cos(state), b.lt(b.cast(trip, FLOAT32), bound)]

        return while_loop(b, body, [x], b.constant(True))[0]


STEPS = [
    *[Grower.reshape, Grower.transpose, Grower.combine] * 3,
    *[Grower.reduce, Grower.along, Grower.concat, Grower.pad_and_slice, Grower.take],
    *[Grower.matmul, Grower.normalize, Grower.pool, Grower.ragged],
    *[Grower.branch, Grower.scan, Grower.loop],
]


@pytest.mark.parametrize("seed", range(80))
def test_the_new_graph_equals_the_old_on_each_sample(seed):
    rng = np.random.default_rng(seed)
    axes = {"x": int(rng.integers(3)), "z": int(rng.integers(2))}
    shapes = {"x": [2, 3], "z": [dims.symbol("S")], "w": [3]}
    for name, axis in axes.items():
        shapes[name].insert(axis, 1)

    def grow(b, x, z, w):
        b.require(dims.at_most(1, dims.symbol("S")), "a sequence is not empty")
        return Grower(rng, b, [x, z, w]).grow(10)[-4:]

    graph = graph_of(grow, **{name: tuple(shape) for name, shape in shapes.items()})
    numbers = {k: [dims.evaluate(size, {"S": 4}) for size in shape] for k, shape in shapes.items()}
    samples = [{k: np.float32(rng.normal(size=s)) for k, s in numbers.items()} for _ in range(3)]
    if seed % 3 == 0:
        del axes["z"]
    check_contract(ir.decompose(graph) if seed % 4 == 0 else graph, samples, axes)


class TracedGrower(Grower):
    """Knows nothing of the batch, and so mixes its rows as readily as not."""

    def take(self, b, x, axis):
        length = x.shape[axis]
        order = self.pick([np.arange(length), self.rng.integers(length, size=length)])
        return b.take(x, b.constant(order), axis)

    def other(self, shape):
        sizes = [self.pick([1, size]) for size in shape]
        drawn = self.weights(*(self.pick([1, size]) for size in sizes))
        repeating = self.b.constant(np.broadcast_to(drawn.constant, sizes))
        fitting = [y for y in self.values if y.shape == tuple(shape)]
        return self.pick([repeating, self.b.broadcast(drawn, sizes), *fitting])

    def regroup(self, b, x, axis):
        sizes, left = [], dims.product(x.shape)
        while left > 1 and len(sizes) < 3:
            sizes.append(self.pick([n for n in range(2, left + 1) if left % n == 0][:4]))
            left //= sizes[-1]
        return b.reshape(x, [*sizes, left])

    def cut(self, b, x, axis):
        half = -(-x.shape[axis] // 2)
        return b.slice(x, axis, self.pick([0, x.shape[axis] - half]), half)

    def steps(self):
        own = [TracedGrower.take, TracedGrower.regroup, TracedGrower.cut] * 2
        return [*own, *(step for step in STEPS if step is not Grower.take)]


def test_a_graph_at_a_larger_batch_is_refused_or_keeps_every_row():
    accepted = 0
    for seed in range(240):
        rng = np.random.default_rng(seed)
        rows, axis = int(rng.integers(2, 5)), int(rng.integers(3))
        shape = inserted([4, 6], axis, rows)
        graph = graph_of(lambda b, x, rng=rng: TracedGrower(rng, b, [x]).grow(4)[-1], x=shape)
        try:
            new = ir.set_dim(graph, axis)
        except ir.TransformError:
            continue
        accepted += 1
        x = np.float32(rng.normal(size=shape))
        expected, (y,) = ir.run(graph, {"x": x})["y0"], new.outputs.values()
        (along,) = (i for i, size in enumerate(y.shape) if not isinstance(size, int))
        order = [*range(rows)[::-1], 0, 0]
        parts = np.split(expected, rows, along)
        found = run_typed(new, {"x": x.take(order, axis)})["y0"]
        wanted = np.concatenate([parts[row] for row in order], along)
        assert_close(found, wanted, rtol=1e-4, atol=1e-4)
    assert 50 < accepted < 190
