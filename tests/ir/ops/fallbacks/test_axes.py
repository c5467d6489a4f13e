"""Fallbacks of the ops that reduce, order, index and multiply along axes."""

import ml_dtypes
import numpy as np
import pytest

import ir
from ir.core.combiner import Combiner
from tests.support.lowering import (
    CORE,
    check_lowered,
    edge_values,
    graph_of,
    names,
    outcome,
    random_values,
)

DTYPES = ["bool", "uint8", "int32", "uint64", "float16", "float32", "float64", ml_dtypes.int4]
OPENNESS = pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])


def drawn(dtype, shape, seed=0):
    return np.random.default_rng(seed).choice(edge_values(dtype), shape)


def core_with(**tests):
    return ir.Target(dict.fromkeys(ir.ops.CORE, True) | tests)


def summable(combiner, dtype, shape):
    """Edge values, but floats are summed and multiplied only where order does not matter."""
    if combiner in ("max", "min") or np.dtype(dtype).kind != "f":
        return drawn(dtype, shape)
    choices = np.array([-2, -1, -0.5, 0, 0.5, 1, 2] * 5 + [np.inf, -np.inf, np.nan], dtype)
    return np.random.default_rng(0).choice(choices, shape)


@OPENNESS
@pytest.mark.parametrize("dtype", DTYPES)
def test_argsort_is_stable_with_nan_last(dtype, is_open):
    for shape, axis in [((2, 37), 1), ((8, 3), 0), ((0, 2), 0), ((1,), 0)]:
        check_lowered(lambda b, x: b.argsort(x, axis), drawn(dtype, shape), is_open=is_open)  # noqa: B023


def test_one_graph_sorts_every_length():
    low = check_lowered(lambda b, x: b.argsort(x, 0), drawn("float32", 2), is_open=True)
    for length in [*range(19), 1000]:
        x = drawn("float32", length, length)
        assert outcome(low, [x]).tolist() == np.argsort(x, kind="stable").tolist()


@OPENNESS
@pytest.mark.parametrize("combiner", Combiner)
def test_cumulate(combiner, is_open):
    for dtype in (dtype for dtype in DTYPES if np.dtype(dtype) in combiner.accepts):
        for shape in [(3, 13), (2, 0)]:
            x = summable(combiner, dtype, shape)
            check_lowered(
                lambda b, x: b.cumulate(combiner, x, 1), x, is_open=is_open, zero_signs=False
            )


def test_a_running_product_does_not_overflow_early():
    x = np.float32([1e-30, 1e-5, 1e30, 1e30])
    check_lowered(lambda b, x: b.cumulate(Combiner.PROD, x, 0), x)


@OPENNESS
@pytest.mark.parametrize("combiner", [Combiner.MAX, Combiner.MIN])
def test_arg_reduce(combiner, is_open):
    for dtype in DTYPES:
        check_lowered(
            lambda b, x: b.arg_reduce(combiner, x, 0), drawn(dtype, (6, 40)), is_open=is_open
        )


@OPENNESS
@pytest.mark.parametrize("mask", [[], [0], [1], [0, 0, 0], [1, 1], [0, 1, 1, 0, 1, 0, 0, 0, 1]])
def test_nonzero(mask, is_open):
    def build(b, x):
        found = b.nonzero(x)
        return b.add(b.reverse(found, 0), b.iota(found.shape[0]))

    check_lowered(build, np.array(mask, bool), is_open=is_open)


@OPENNESS
@pytest.mark.parametrize("shape", [(3, 4), (0, 2)])
def test_pad_reverse_and_slice(shape, is_open):
    x = drawn("float32", shape)
    check_lowered(lambda b, x: b.pad(x, [0, 2], [x.shape[1], 1], -0.0), x, is_open=is_open)
    check_lowered(lambda b, x: b.reverse(x, 0, 1), x, is_open=is_open)

    def odd(b, x):
        halves = b.vector([size // 2 for size in x.shape])
        return b.emit(ir.ops.Slice((0, 1), (2, 2)), x, b.vector([1, 1]), halves)

    one_axis = core_with(slice=lambda node: len(node.op.axes) == 1)
    assert names(check_lowered(odd, x, target=one_axis, is_open=is_open)) == {"slice"}
    check_lowered(odd, x, target=ir.Target(ir.ops.CORE - {"slice"}), is_open=is_open)


@pytest.mark.parametrize("combiner", Combiner)
def test_a_scatter_merges_where_the_target_only_overwrites(combiner):
    arrays = (
        random_values("int32", (3, 2)),
        random_values("int32", (5, 2)),
        np.array([0, -1, 2, 0, 0]),
    )
    target = core_with(scatter=lambda node: node.op.combiner is None)
    check_lowered(
        lambda b, x, y, at: b.scatter(x, [at], y, combiner), *arrays, target=target, is_open=True
    )


REDUCTIONS = {
    "last axis": lambda node: node.op.axes == (node.inputs[0].rank - 1,) and not node.op.keepdims,
    "keepdims": lambda node: node.op.keepdims and node.inputs[0].dtype != bool,
    "no min": lambda node: node.op.combiner in ("sum", "max"),
    "none": False,
}


@pytest.mark.parametrize("has", REDUCTIONS)
@pytest.mark.parametrize("combiner", Combiner)
def test_reduce(combiner, has):
    target = core_with(reduce=REDUCTIONS[has])
    for dtype in (d for d in ("bool", "int32", "float32") if np.dtype(d) in combiner.accepts):
        for shape, keeps in [((2, 5, 3), False), ((0, 2, 3), True)]:
            low = check_lowered(
                lambda b, x: b.reduce(combiner, x, [0, 2], keeps),  # noqa: B023
                summable(combiner, dtype, shape),
                target=target,
                is_open=keeps,
                zero_signs=False,
            )
            assert ("reduce" in names(low)) == (
                has != "none" and (has, combiner) != ("no min", "prod")
            )


@OPENNESS
@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize(
    "shapes", [[(2, 3, 4, 5), (5, 6)], [(2, 1, 4, 5), (3, 5, 6)], [(4, 5), (0, 5, 6)]]
)
def test_stacks_of_matrices_on_a_target_with_one_rank(shapes, rank, is_open):
    target = core_with(matmul=lambda node: {value.rank for value in node.inputs} == {rank})
    arrays = [random_values("int32", shape) for shape in shapes]
    check_lowered(lambda b, x, y: b.matmul(x, y), *arrays, target=target, is_open=is_open)


@OPENNESS
@pytest.mark.parametrize(
    "build",
    [
        lambda b, x: b.argsort(x),
        lambda b, x: b.cumulate("max", x),
        lambda b, x: b.arg_reduce("min", x),
        lambda b, x: b.nonzero(b.lt(b.take(x, 0, 0), 1)),
        lambda b, x: b.reverse(x, 1),
        lambda b, x: b.shr(b.shl(x, 3), x),
        lambda b, x: b.conv(b.unsqueeze(x, 1), np.ones((2, 1, 35), "int32")),
        lambda b, x: b.max_pool(b.unsqueeze(x, 1), 35),
    ],
)
def test_the_core_suffices_without_int64(build, is_open):
    x = drawn("int32", (3, 80))
    graph = graph_of(build, [x], is_open)
    low = ir.legalize(graph, ir.Target(ir.ops.CORE, {"int64": "int32"}, max_rank=4))
    np.testing.assert_array_equal(outcome(low, [x]), outcome(graph, [x]))


def test_strings_are_not_sorted():
    with pytest.raises(ir.MissingOpsError, match="argsort"):
        check_lowered(lambda b, x: b.argsort(x, 0), np.array(["b", "a"], object), target=CORE)
