"""The Gather and Scatter families, and the operators that find positions."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import frontend
import ir
from tests.opsets.test_slicing import agree, check_both, tensors
from tests.support import Fed, check, every_version, run

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
SYMBOLIC = Fed(X, ("a", "b", "c"))
i64, f32 = np.int64, np.float32


@every_version("Gather")
@pytest.mark.parametrize("declared", [X.shape, None])
@pytest.mark.parametrize("indices", [i64(-1), np.int32([[2, 0], [-3, 1]]), i64([])])
def test_gather(version, declared, indices):
    check_both("Gather", version, [Fed(X, declared), indices], X[:, indices], axis=-2)


@every_version("GatherElements")
def test_gather_elements(version):
    indices = i64([[[2, -1], [0, 1]]])
    check_both("GatherElements", version, [SYMBOLIC, indices], f32([[[8, 9], [0, 5]]]), axis=1)


@every_version("GatherND")
def test_gather_nd(version):
    indices = i64([[1, -1], [0, 2]])
    check_both("GatherND", version, [SYMBOLIC, indices], X[[1, 0], [2, 2]])
    if version > 11:
        check_both("GatherND", version, [SYMBOLIC, indices], f32([7, 14]), batch_dims=1)


@every_version("Scatter")
def test_scatter(version):
    inputs = [f32([[1, 2, 3]]), i64([[-1, 0]]), f32([[8, 9]])]
    check_both("Scatter", version, inputs, f32([[9, 2, 8]]), axis=1)


REDUCTIONS = {"add": (16, 9), "mul": (16, 24), "max": (16, 4), "min": (16, 2), "mean": (29, 3)}


@every_version("ScatterElements")
@pytest.mark.parametrize(("operator", "shape"), [("ScatterElements", -1), ("ScatterND", (-1, 1))])
def test_scatter_with_each_reduction(version, operator, shape):
    x = Fed(f32([1, 3]), ("n",))
    check_both(operator, version, [x, i64([-1]).reshape(shape), f32([7])], f32([1, 7]))
    inputs = [x, i64([1, -1]).reshape(shape), f32([2, 4])]
    for reduction, (since, expected) in REDUCTIONS.items():
        if version >= since:
            check_both(operator, version, inputs, f32([1, expected]), reduction=reduction)
        else:
            with pytest.raises(frontend.InvalidModelError, match="reduction"):
                run(operator, version, inputs, reduction=reduction)


@pytest.mark.parametrize(
    ("terms", "mean"),
    [
        (np.int8([-128, -128, -127]), -128),
        (i64([5, -9, 0]), -2),
        (i64([2**63 - 1, 2**63 - 1, 2**63 - 2]), 2**63 - 2),
        (np.uint64([2**64 - 1] * 3), 2**64 - 1),
        (np.float16([60000] * 3), 60000),
        (f32([3e38, 3e38, -np.inf]), -np.inf),
        (f32([np.inf, 1, -np.inf]), np.nan),
    ],
)
def test_a_mean_rounds_down_and_does_not_overflow(terms, mean):
    inputs = [terms[:1], i64([0, 0]), terms[1:]]
    check("ScatterElements", 29, inputs, np.array([mean], terms.dtype), reduction="mean")


def test_adding_bools_is_or():
    inputs = [np.array([False, True]), i64([0, 1]), np.array([True, True])]
    check("ScatterElements", 18, inputs, np.array([True, True]), reduction="add")


def test_an_empty_index_tuple_names_the_whole_tensor():
    check("ScatterND", 29, [X[0], np.zeros((2, 0), i64), X], X[0] + X.sum(0), reduction="add")


@every_version("TensorScatter")
def test_tensor_scatter(version):
    cache, update = Fed(np.zeros((2, 3), f32), ("n", "room")), f32([[1, 2], [3, 4]])
    check_both("TensorScatter", version, [cache, update], f32([[1, 2, 0], [3, 4, 0]]), axis=1)
    inputs = [cache, update, i64([1, 5])]
    check_both(
        "TensorScatter", version, inputs, f32([[0, 1, 2], [4, 0, 3]]), axis=1, mode="circular"
    )


@every_version("Compress")
@pytest.mark.parametrize("declared", [("a", "b", "c"), None])
def test_compress(version, declared):
    x, condition = Fed(X, declared), np.array([False, True, True])
    check_both("Compress", version, [x, condition], f32([1, 2]))
    check_both("Compress", version, [x, condition], X[..., 1:3], axis=2)
    check_both("Compress", version, [x, condition], X[1:], axis=0)  # the excess is ignored


@every_version("NonZero")
@pytest.mark.parametrize(
    "x", [X % 5, X[:, :0], f32([0, np.nan, -0.0]), np.array(["", "a"], object), f32(1), f32(0)]
)
def test_non_zero(version, x):
    expected = np.argwhere(x.astype(bool)).T
    check("NonZero", version, [x], expected)
    check("NonZero", version, [Fed(x, None)], expected)


@every_version("ReverseSequence")
def test_reverse_sequence(version):
    expected = np.stack([X[0, [1, 0, 2]], X[1]])
    inputs = [SYMBOLIC, i64([2, 0])]
    check_both("ReverseSequence", version, inputs, expected, batch_axis=0, time_axis=1)
    check_both("ReverseSequence", version, [X.swapaxes(0, 1), inputs[1]], expected.swapaxes(0, 1))


@pytest.mark.parametrize("constant", [(), (0, 1, 2)])
@pytest.mark.parametrize(
    ("operator", "operands"),
    [
        ("Gather", [i64([2])]),
        ("Gather", [i64(-3)]),
        ("GatherElements", [i64([[[2]]])]),
        ("GatherND", [i64([0, 3])]),
        ("ScatterElements", [i64([[[-3]]]), f32([[[0]]])]),
        ("ScatterND", [i64([0, 0, 4]), f32(0)]),
        ("TensorScatter", [X[:, :2], i64([0, 2])]),
        ("TensorScatter", [X[:, :2], i64([0, -1])]),
        ("ReverseSequence", [i64([0, 0, 3])]),
    ],
)
def test_an_index_out_of_range(operator, operands, constant):
    known_now = constant and operator in ("TensorScatter", "ReverseSequence")
    errors = (ir.EvaluationError, frontend.InvalidModelError) if known_now else ir.EvaluationError
    with pytest.raises(errors, match="'tested'"):
        run(operator, 24, [X, *operands], constant=constant)


def indices_into(draw, size, shape):
    if size == 0:
        assume(0 in shape)
        return np.zeros(shape, i64)
    return draw(arrays(i64, shape, elements=st.integers(-size, size - 1), fill=st.nothing()))


SHAPES = array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)
CONSTANT = st.sampled_from([(), (1,)])
SCATTERS = st.sampled_from(
    [(11, None), (13, None), (16, "add"), (16, "mul"), (18, "max"), (18, "min"), (18, "none")]
)


def updates_for(shape, reduction):
    """Without a reduction they are all alike, since the order of writes is not specified."""
    varied = np.arange(np.prod(shape), dtype=f32).reshape(shape) % 5
    return np.full(shape, -1, f32) if reduction in (None, "none") else varied


@settings(max_examples=25)
@given(st.data(), tensors(), SHAPES, st.sampled_from([1, 11, 13]), CONSTANT)
def test_gather_agrees_with_onnxruntime(data, x, shape, version, constant):
    axis = data.draw(st.integers(-x.array.ndim, x.array.ndim - 1))
    indices = indices_into(data.draw, x.array.shape[axis], shape)
    agree("Gather", version, [x, indices], constant, axis=axis)


@settings(max_examples=30)
@given(st.data(), tensors(), SCATTERS, CONSTANT)
def test_elements_agree_with_onnxruntime(data, x, scatter, constant):
    (version, reduction), sizes = scatter, x.array.shape
    axis = data.draw(st.integers(-len(sizes), len(sizes) - 1))
    shape = [data.draw(st.integers(min(size, 1), size)) for size in sizes]
    shape[axis] = data.draw(st.integers(0, 5))
    indices = indices_into(data.draw, sizes[axis], shape)
    agree("GatherElements", version, [x, indices], constant, axis=axis)
    inputs = [x, indices, updates_for(shape, reduction)]
    agree("ScatterElements", version, inputs, constant, axis=axis, reduction=reduction)
    if reduction is None:
        agree("Scatter", 9, inputs, constant, axis=axis % len(sizes))


@settings(max_examples=30)
@given(st.data(), tensors(), SHAPES, SCATTERS, CONSTANT)
def test_nd_agrees_with_onnxruntime(data, x, shape, scatter, constant):
    (version, reduction), sizes = scatter, x.array.shape
    last = data.draw(st.integers(1, len(sizes)))
    shared = data.draw(st.integers(0, last - 1)) if version > 11 else 0

    def tuples(first):
        columns = [indices_into(data.draw, n, sizes[:first] + shape) for n in sizes[first:last]]
        return np.stack(columns, -1)

    agree("GatherND", version, [x, tuples(shared)], constant, batch_dims=shared or None)
    inputs = [x, tuples(0), updates_for(shape + sizes[last:], reduction)]
    agree("ScatterND", version, inputs, constant, reduction=reduction)
