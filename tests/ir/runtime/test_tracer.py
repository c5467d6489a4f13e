"""``Executor.apply`` under a small tracer: a run is recorded once, and replayed on other feeds."""

import functools
import operator

import numpy as np
import pytest

import frontend
import ir
from tests.support import from_text

F = np.float32


class Lazy:
    """A function of the feeds. Like a real tracer's values, it has no truth and no number."""

    def __init__(self, compute, shape=()):
        self.compute, self.shape = compute, tuple(shape)

    def __bool__(self):
        raise TypeError("it is traced")

    __index__ = __bool__
    __add__ = __radd__ = lambda self, other: lazy(operator.add, self, other)
    __mul__ = __rmul__ = lambda self, other: lazy(operator.mul, self, other)
    __sub__ = lambda self, other: lazy(operator.sub, self, other)  # noqa: E731


def force(x, feeds):
    if isinstance(x, list | tuple):
        return type(x)(force(item, feeds) for item in x)
    return x.compute(feeds) if isinstance(x, Lazy) else x


def lazy(function, *operands, shape=()):
    return Lazy(lambda feeds: function(*force(operands, feeds)), shape)


def elementwise(function):
    return lambda *xs: lazy(function, *xs, shape=max((x.shape for x in xs), key=len))


KERNELS = {
    "add": elementwise(np.add),
    "mul": elementwise(np.multiply),
    "neg": elementwise(np.negative),
    "min": elementwise(np.minimum),
    "lt": elementwise(np.less),
    "reshape": lambda x, sizes: lazy(np.reshape, x, sizes, shape=sizes),
    "slice": lambda x, starts, sizes, axes, steps: lazy(
        lambda x, start, size: x[start : start + size], x, *starts, *sizes, shape=sizes
    ),
    "random_uniform": lambda shape, dtype, seed: lazy(
        lambda seed: np.random.default_rng(seed).random(shape, dtype), seed, shape=shape
    ),
    "gather": None,
    "concat": None,
}


class Recorder(ir.Tracer):
    def __init__(self):
        self.checks = []

    def is_traced(self, tensor):
        return isinstance(tensor, Lazy)

    def sizes(self, tensor):
        count = np.prod(tensor.shape, dtype=int)
        return [lazy(lambda x, i: int(np.ravel(x)[i]), tensor, i) for i in range(count)]

    def tensor(self, sizes, shape, dtype):
        return lazy(lambda sizes: np.array(sizes, dtype).reshape(shape), sizes, shape=shape)

    def compute(self, function, *sizes):
        return lazy(functools.partial(super().compute, function), *sizes)

    def check(self, holds, message):
        self.checks.append((holds, message))

    def branch(self, node, condition, then, otherwise):
        pairs = zip(then(), otherwise(), strict=True)
        return [lazy(np.where, condition, x, y, shape=x.shape) for x, y in pairs]

    def scan(self, node, body, state, scanned):
        ((start,), (rows,)) = state, scanned
        row = Lazy(lambda feeds: force(rows, feeds)[feeds["trip"]], rows.shape[1:])
        (after,), (item,) = body(fed("trip"), [fed("state", *start.shape)], [row])

        def loop(feeds):
            held, items = force(start, feeds), []
            for trip in range(len(force(rows, feeds))):
                held, made = force((after, item), feeds | {"trip": trip, "state": held})
                items.append(made)
            return held, np.stack(items)

        last = Lazy(lambda feeds: loop(feeds)[0], start.shape)
        return [last], [Lazy(lambda feeds: loop(feeds)[1], (rows.shape[0], *item.shape))]

    def while_loop(self, node, body, state, condition, limit):
        (after,), _, again = body(fed("trip"), [fed("state")])

        def loop(feeds):
            trip, (held, going, most) = 0, force((*state, condition, limit), feeds)
            while going and trip < most:
                held, going = force((after, again), feeds | {"trip": trip, "state": held})
                trip += 1
            return held

        return [Lazy(loop)], []

    def seed(self, seed, key, site, trips):
        return [key if seed is None else seed, site, *trips]


def fed(name, *shape):
    """An input. None stands for an open size."""
    sizes = [
        Lazy(lambda feeds, axis=axis: np.shape(feeds[name])[axis]) if size is None else size
        for axis, size in enumerate(shape)
    ]
    return Lazy(lambda feeds: feeds[name], sizes)


def refuse(tensor):
    raise AssertionError("a traced tensor was downloaded")


def executor(text, tracer):
    graph = frontend.convert(from_text(text))
    return ir.Executor(graph, KERNELS, upload=np.array, download=refuse, tracer=tracer)


def traced(text, weights=(), **shapes):
    tracer = Recorder()
    inputs = {name: fed(name, *shape) for name, shape in shapes.items()}
    outputs = executor(text, tracer).apply(
        {name: fed(name, *shape) for name, shape in dict(weights).items()}, inputs, fed("key")
    )

    def replay(**feeds):
        for holds, message in tracer.checks:
            if not np.all(force(holds, feeds)):
                raise ValueError(message)
        return [np.asarray(force(x, feeds)).tolist() for x in outputs.values()]

    return replay


def test_one_trace_serves_every_size():
    replay = traced(
        """g (float[N, 2] x) => (head, n) <int64[1] flat = {-1}, int64[1] a = {0}, int64[1] b = {3}> {
            line = Reshape(x, flat)  head = Slice(line, a, b)  n = Shape(head)
        }""",  # noqa: E501
        x=[None, 2],
    )
    assert replay(x=F([[1, 2]])) == [[1, 2], [2]]
    assert replay(x=F([[1, 2], [3, 4]])) == [[1, 2, 3], [3]]


BRANCH = """g (bool c, float[2] x) => (y) <float[2] w = {1, 2}> { y = If (c) <
    then_branch = t () => (a) { a = Mul(x, w) }, else_branch = e () => (b) { b = Add(x, w) }>
}"""


def test_a_weight_is_an_argument_in_branches_too():
    assert list(executor(BRANCH, Recorder()).weights) == ["w"]
    replay = traced(BRANCH, {"w": [2]}, c=[], x=[2])
    assert replay(c=True, x=F([3, 3]), w=F([5, 6])) == [[15, 18]]
    assert replay(c=False, x=F([3, 3]), w=F([7, 8])) == [[10, 11]]
    assert traced(BRANCH, c=[], x=[2])(c=True, x=F([3, 3])) == [[3, 6]]


def test_a_scan_of_open_length():
    replay = traced(
        """g (float s, float[N] x) => (last, sums) { last, sums = Scan (s, x) <num_scan_inputs = 1,
            body = b (a, item) => (c, d) { c = Add(a, item)  d = Neg(c) }>
        }""",
        s=[],
        x=[None],
    )
    assert replay(s=10, x=F([1, 2, 3])) == [16, [-11, -13, -16]]


@pytest.mark.parametrize(("limit", "go", "expected"), [(9, 1, 12), (1, 1, 6), (9, 0, 3)])
def test_a_while_that_data_ends(limit, go, expected):
    text = """g (int64 limit, bool go, float x) => (last) {
        last = Loop (limit, go, x) <body = b (i, c, a) => (again, twice) {
            twice = Add(a, a)  ten = Constant <value = float {10}> ()  again = Less(twice, ten)
        }>
    }"""
    assert traced(text, limit=[], go=[], x=[])(limit=limit, go=go, x=3) == [expected]


def test_draws_follow_from_the_key_and_differ_by_node_and_trip():
    replay = traced(
        """g (float[1] s, float[3] x) => (last, items) { last, items = Scan (s, x) <
            num_scan_inputs = 1, body = b (a, v) => (c, d) {
                c = RandomUniform <shape = [1]> ()  d = RandomUniform <shape = [1]> ()
            }>
        }""",
        s=[1],
        x=[3],
    )
    first, again, other = (replay(s=F([0]), x=F([0, 0, 0]), key=key) for key in (1, 1, 2))
    assert first == again != other
    assert len({*first[0], *np.ravel(first[1])}) == 4


SUM = "g (float[N] x, float[M] y) => (z) { [sum] z = Add(x, y) }"


def test_the_tracer_is_handed_what_cannot_be_checked_yet():
    replay = traced(SUM, x=[None], y=[None])
    assert replay(x=F([1]), y=F([1, 2])) == [[2, 3]]
    with pytest.raises(ValueError, match=r"'sum'.* requires"):
        replay(x=F([1, 2, 3]), y=F([1, 2]))


def test_by_default_a_check_is_not_dropped():
    class Careless(Recorder):
        check = ir.Tracer.check

    with pytest.raises(ir.EvaluationError, match="a traced run cannot check this"):
        executor(SUM, Careless()).apply({}, {"x": fed("x", None), "y": fed("y", None)})


@pytest.mark.parametrize(
    ("weights", "inputs", "message"),
    [
        ({"v": fed("v", 2)}, {}, "no weight 'v'"),
        ({"w": fed("w", 3)}, {}, r"weight 'w' must be float\[2\], but it has the shape \[3\]"),
        ({}, {"x": fed("x", 4, 2)}, "'y' .* is missing"),
        ({}, {"z": fed("z")}, "no input 'z'"),
        ({}, {"x": fed("x", 4), "y": fed("y", 4, 2)}, r"'x' has shape \[4\]"),
        ({}, {"x": fed("x", 4, 2), "y": fed("y", 5, 2)}, r"'y'.* N.* 4"),
    ],
)
def test_arguments_are_checked(weights, inputs, message):
    text = """g (float[N, 2] x, float[N, 2] y) => (z) <float[2] w = {1, 2}> {
        s = Add(x, y)  z = Mul(s, w)
    }"""
    with pytest.raises(ir.InputError, match=message):
        executor(text, Recorder()).apply(weights, inputs)


def test_a_size_that_a_kernel_cannot_trace_names_its_node():
    graph = frontend.convert(from_text("g (int64 n) => (y) <int64 a = {0}, int64 d = {1}> { [count] y = Range(a, n, d) }"))  # fmt: skip # noqa: E501
    run = ir.Executor(graph, {"iota": range}, upload=np.array, download=refuse, tracer=Recorder())
    with pytest.raises(ir.EvaluationError, match=r"'count'.*it is traced"):
        run.apply({}, {"n": fed("n")})
