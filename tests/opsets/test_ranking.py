"""The operators that order elements: ArgMax, ArgMin, TopK and Unique."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import frontend
import ir
from opsets.engine.schema import versions_of
from tests.support import (
    Fed,
    assert_close,
    check,
    every_version,
    node_model,
    onnxruntime_outputs,
    run,
)
from tests.support.samples import symbolic
from tests.support.windows import noise

f32 = np.float32
TIES = np.int32([[1, 5, 5, 1], [7, 7, 7, 7]])
EXTREMES = np.int64([2**63 - 2, -(2**63), 2**63 - 1, -(2**63) + 1])
SHAPES = st.lists(st.sampled_from([3, 2, 1, 5, 0]), min_size=1, max_size=3)


@pytest.mark.parametrize(("operator", "first", "last"), [("ArgMax", 1, 2), ("ArgMin", 0, 3)])
@pytest.mark.parametrize("version", versions_of("ArgMax"))
def test_arg_extremes_break_ties_by_position(operator, first, last, version):
    check(operator, version, [symbolic(TIES.T, "N", "M")], np.int64([[first, 0]]))
    check(operator, version, [TIES[:0]], np.int64([]), axis=-1, keepdims=0)
    if version >= 12:
        inputs = [symbolic(TIES, "M", "N")]
        check(operator, version, inputs, np.int64([[last], [3]]), axis=1, select_last_index=1)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
@pytest.mark.parametrize("operator", ["ArgMax", "ArgMin"])
def test_nan_is_the_extreme_either_way(operator, dtype):
    x = np.array([np.inf, np.nan, np.nan, -np.inf], dtype)
    check(operator, 13, [x], np.int64([1]))
    check(operator, 13, [x], np.int64([2]), select_last_index=1)


def test_large_integers_are_told_apart():
    check("ArgMax", 13, [EXTREMES], np.int64(2), keepdims=0)
    check("ArgMin", 13, [EXTREMES], np.int64(1), keepdims=0, select_last_index=1)
    order = np.int64([1, 3, 0, 2])
    check("TopK", 24, [EXTREMES, np.int64([4])], (EXTREMES[order[::-1]], order[::-1]))
    check("Unique", 11, [EXTREMES], (EXTREMES[order], order))


@pytest.mark.parametrize("axis", [0, -2, 2])
def test_unknown_ranks(axis):
    x = noise(2, 3, 4)
    check("ArgMax", 13, [Fed(x, None)], x.argmax(axis), axis=axis, keepdims=0)
    check("ArgMin", 13, [Fed(x, None)], x.argmin(axis, keepdims=True), axis=axis)
    check("TopK", 24, [Fed(x, None), Fed([2], ("K",))], best(x, 2, axis, True), axis=axis)


def test_an_empty_axis_has_no_extreme():
    with pytest.raises(frontend.InvalidModelError, match="empty"):
        run("ArgMax", 13, [TIES[:0]])


def best(x, k, axis, largest):
    def ranking(row):
        return sorted(range(len(row)), key=row.tolist().__getitem__, reverse=largest)[:k]

    rows = np.moveaxis(x, axis, -1)
    indices = np.int64([ranking(rows[at]) for at in np.ndindex(*rows.shape[:-1])])
    indices = np.moveaxis(indices.reshape(*rows.shape[:-1], k), -1, axis)
    return np.take_along_axis(x, indices, axis), indices


@every_version("TopK")
@settings(max_examples=12)
@given(SHAPES, st.booleans(), st.data())
def test_top_k(version, shape, long, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    shape[axis] += 70 * long
    k, largest = data.draw(st.integers(0, shape[axis])), version < 11 or data.draw(st.booleans())
    dtypes = [f32, np.float16, np.int64, np.uint8][: 2 if version < 11 else 4]
    x = noise(*shape, dtype=data.draw(st.sampled_from(dtypes)))
    rest, options = ([], {"k": k}) if version == 1 else ([np.int64([k])], {})
    options |= {"axis": axis, **({"largest": int(largest)} if version >= 11 else {})}
    expected = best(x, k, axis, largest)
    check("TopK", version, [symbolic(x, *"abc"), *rest], expected, **options)
    if version >= 10 and x.dtype == f32 and x.size:
        model, feeds = node_model("TopK", version, [x, *rest], outputs=2, **options)
        assert_close(onnxruntime_outputs(model, feeds), list(expected))


@pytest.mark.parametrize("dtype", [f32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("padding", [0, 70])
def test_top_k_ranks_nan_highest(dtype, padding):
    x = np.array([np.inf, np.nan, 0, -0.0, np.nan] + [1] * padding, dtype)
    for largest, order in [(1, [1, 4, 0]), (0, [2, 3])]:
        expected = x[order], np.int64(order)
        check("TopK", 24, [x, np.int64([len(order)])], expected, largest=largest, sorted=0)


@pytest.mark.parametrize(("k", "message"), [(-1, "negative"), (5, "exceed"), (2**63 - 1, "exceed")])
def test_k_out_of_range(k, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run("TopK", 24, [TIES, np.int64([k])], outputs=2, constant=[1])
    with pytest.raises(ir.EvaluationError, match=message):
        run("TopK", 24, [TIES, np.int64([k])], outputs=2)


def distinct(x, axis, ascending):
    source, axis = (x.ravel(), 0) if axis is None else (x, axis)
    keys = [tuple(np.ravel(item)) for item in np.moveaxis(source, axis, 0)]
    kinds = sorted(set(keys)) if ascending else list(dict.fromkeys(keys))
    firsts = np.int64([keys.index(kind) for kind in kinds])
    places, counts = [kinds.index(key) for key in keys], [keys.count(kind) for kind in kinds]
    return source.take(firsts, axis), firsts, np.int64(places), np.int64(counts)


@every_version("Unique")
@settings(max_examples=15)
@given(SHAPES, st.integers(0, 1), st.sampled_from([f32, np.int8, np.float16, bool]), st.data())
def test_unique(version, shape, ascending, dtype, data):
    axis = data.draw(st.none() | st.integers(-len(shape), len(shape) - 1))
    x = (noise(*shape) // 4).astype(dtype)
    options = {"sorted": ascending, **({} if axis is None else {"axis": axis})}
    expected = distinct(x, axis, ascending)
    declared = data.draw(st.sampled_from([x, symbolic(x, *"abc")]))
    check("Unique", version, [declared], expected, **options)
    if dtype is f32 and x.size:
        model, feeds = node_model("Unique", 11, [x], outputs=4, **options)
        assert_close(onnxruntime_outputs(model, feeds), list(expected))


@pytest.mark.parametrize(
    "x",
    [np.array([["b", "é"], ["", "b"], ["b", "é"]], object), f32(3), np.complex64([2, 1j, -1j, 2])],
)
def test_unique_of_other_kinds_and_unknown_rank(x):
    y, *rest = np.unique(x, return_index=True, return_inverse=True, return_counts=True)
    check("Unique", 28, [Fed(x, None)], (y, *map(np.ravel, rest)))


@pytest.mark.parametrize("dtype", [f32, ml_dtypes.bfloat16])
def test_unique_merges_nans_and_zeros(dtype):
    x = np.array([np.nan, 0, 1, -0.0, np.nan, -1], dtype)
    rest = [5, 1, 2, 0], [3, 1, 2, 1, 3, 0], [1, 2, 1, 2]
    check("Unique", 28, [x], (x[rest[0]], *map(np.int64, rest)))
