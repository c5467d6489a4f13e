import pickle

import numpy as np
import pytest

import ir
from ir.core import dims
from ir.core.dtypes import BOOL, FLOAT32, INT64
from ir.core.errors import TypingError
from ir.ops.control import branch, scan, while_loop
from tests.support.checking import assert_close, run_typed

N, T = dims.symbol("N"), dims.symbol("T")


def floats(b, name, *shape):
    return b.input(name, ir.TensorType(FLOAT32, shape))


def flag(b):
    return b.input("c", ir.TensorType(BOOL, ()))


def ones(*shape):
    return np.ones(shape, np.float32)


def holds(b, results, feeds, expected):
    graph = b.finish({f"y{i}": value for i, value in enumerate(results)})
    for form in (graph, ir.decompose(graph), pickle.loads(pickle.dumps(graph))):
        assert_close(list(run_typed(form, feeds).values()), expected)
    return graph


def test_a_known_condition_traces_only_its_branch():
    b = ir.Builder()
    x = floats(b, "x", N)
    never = lambda inner: pytest.fail("traced")  # noqa: E731
    assert branch(b, b.le(0, b.scalar(N)), lambda inner: x, never) == [x]


@pytest.mark.parametrize(("n", "length"), [(2, 4), (5, 5)])
def test_a_condition_on_sizes_gives_formulas(n, length):
    b = ir.Builder()
    x = floats(b, "x", N)
    y, size = branch(
        b,
        b.lt(b.scalar(N), 3),
        lambda inner: [inner.concat([x, x], 0), inner.scalar(2 * N)],
        lambda inner: [x, inner.scalar(N)],
    )
    assert y.shape[0].symbols == {"N"}
    assert b.size(size) == y.shape[0]
    holds(b, [y, size], {"x": ones(n)}, [ones(length), np.int64(length)])


def test_sizes_that_a_branch_decides_share_a_symbol_only_if_they_are_equal():
    b = ir.Builder()
    two, three, four = (b.constant(ones(n)) for n in (2, 3, 4))
    results = branch(b, flag(b), lambda _: [two, two, two], lambda _: [three, three, four])
    assert results[0].shape == results[1].shape != results[2].shape
    holds(b, results, {"c": False}, [ones(3), ones(3), ones(4)])


def test_what_a_branch_demands_stays_inside_it():
    b = ir.Builder()
    x = floats(b, "x", N)
    (y,) = branch(b, flag(b), lambda inner: inner.reshape(x, [3]), lambda _: x)
    assert y.shape == (N,)
    graph = holds(b, [y], {"x": ones(5), "c": False}, [ones(5)])
    with pytest.raises(ir.EvaluationError, match="as many elements"):
        ir.run(graph, {"x": ones(5), "c": True})


def test_branches_must_agree_in_dtype():
    b = ir.Builder()
    with pytest.raises(TypingError, match="cannot be both int64 and float"):
        branch(b, flag(b), lambda inner: inner.scalar(1), lambda inner: inner.scalar(1, FLOAT32))


@pytest.mark.parametrize("trips", [0, 3])
def test_scan_has_exact_shapes_even_for_a_growing_state(trips):
    b = ir.Builder()
    xs, start = floats(b, "xs", T, N), floats(b, "start", 1)
    grown, doubled = scan(
        b, lambda inner, s, x: [inner.concat([s, x], 0), inner.add(x, x)], [start], [xs]
    )
    assert (grown.shape, doubled.shape) == ((N * T + 1,), (T, N))
    feeds = {"xs": ones(trips, 2), "start": ones(1)}
    holds(b, [grown, doubled], feeds, [ones(2 * trips + 1), 2 * ones(trips, 2)])


def test_an_item_size_is_not_negative_without_trips():
    b = ir.Builder()
    xs = floats(b, "xs", T, N)
    results = scan(b, lambda inner, x: inner.slice(x, 0, 2, N - 2), [], [xs])
    holds(b, results, {"xs": ones(0, 1)}, [ones(0, 0)])


def test_while_stops_on_its_condition_and_its_stacks_share_a_length():
    def double(inner, x, trip):
        return inner.add(x, x), x, trip, inner.lt(x, 4)

    b = ir.Builder()
    results = while_loop(b, double, [b.input("x", ir.TensorType(INT64, ()))], b.constant(True))
    assert results[1].shape == results[2].shape
    holds(b, results, {"x": 1}, [np.int64(8), np.array([1, 2, 4]), np.arange(3)])


def test_a_stacked_item_must_keep_its_shape():
    b = ir.Builder()
    (y,) = scan(b, lambda inner, i: inner.iota(i), [], [b.iota(3)])
    with pytest.raises(ir.EvaluationError, match=r"\[0\] became \[1\]"):
        ir.run(b.finish({"y": y}))


def test_nested_loops_are_not_traced_exponentially_often():
    depth, traces = 12, []

    def nest(b, level):
        def body(inner, state, _):
            traces.append(level)
            return inner.concat([state, nest(inner, level - 1)], 0)

        one = b.constant(ones(1))
        return scan(b, body, [one], [b.iota(1)])[0] if level else one

    b = ir.Builder()
    y = nest(b, depth)
    assert len(traces) <= depth * (depth + 3) // 2
    holds(b, [y], {}, [ones(depth + 1)])
