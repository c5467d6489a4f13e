"""Slice and Pad."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import frontend
import ir
from tests.support import Fed, check, every_version, node_model, onnxruntime_outputs, run

X = np.arange(12, dtype=np.float32).reshape(3, 4)
LEAST, MOST = -(2**63), 2**63 - 1
i64 = np.int64


@every_version("Slice")
@pytest.mark.parametrize("declared", [X.shape, ("a", "b"), None])
def test_slice(version, declared):
    x = Fed(X, declared)
    if version == 1:
        check("Slice", 1, [x], X[1:, :-1], starts=[1, 0], ends=[1000, -1])
        check("Slice", 1, [x], X[:, -3:], starts=[-3], ends=[MOST], axes=[1])
        return
    operands = list(np.int32([[-1, 0], [-(2**31), 2**31 - 1], [1, 0], [-3, 2]]))
    for constant in [(1, 2, 3, 4), (3,)]:
        check("Slice", version, [x, *operands], X[::2, ::-3], constant=constant)


@pytest.mark.parametrize(("start", "end", "step"), [(4, LEAST, -2), (LEAST, 2, 1), (MOST, -9, -1)])
def test_far_bounds_do_not_overflow_in_an_export(start, end, step):
    operands = [X[0], *(i64([number]) for number in (start, end, 0, step))]
    model, feeds = node_model("Slice", 13, operands, constant=[2 if end == LEAST else 1, 3])
    (found,) = onnxruntime_outputs(frontend.to_onnx(frontend.convert(model)), feeds)
    assert found.tolist() == X[0, start:end:step].tolist()


def test_slice_with_lists_of_unknown_length():
    starts, ends = Fed(i64([1]), ("k",)), Fed(i64([3]), ("k",))
    check("Slice", 13, [X, starts, ends], X[1:3])


@pytest.mark.parametrize("constant", [(), (1, 2, 3, 4)])
@pytest.mark.parametrize(
    ("start", "end", "step", "rows"),
    [
        (0, MOST, MOST, [0]),
        (MOST, LEAST, LEAST, [2]),
        (-9, LEAST, -1, [0]),  # the start is clamped to 0, where NumPy would take nothing
        (-1, MOST, -1, []),  # onnxruntime reads this end as "to the front"
    ],
)
def test_slice_at_the_extremes(constant, start, end, step, rows):
    inputs = [Fed(X, ("n", 4)), *i64([[start], [end], [0], [step]])]
    check("Slice", 13, inputs, X[rows], constant=constant)


@st.composite
def tensors(draw, least=0):
    shape = draw(st.lists(st.integers(least, 4), min_size=1, max_size=3))
    array = np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)
    return Fed(array, tuple(draw(st.sampled_from([n, f"d{i}"])) for i, n in enumerate(shape)))


def some_axes(draw, rank):
    axes = draw(st.lists(st.integers(0, rank - 1), min_size=1, unique=True))
    return [axis - rank * draw(st.booleans()) for axis in axes]


def check_both(operator, version, inputs, expected, **attributes):
    """With the operands after the first fed, and with them constant."""
    check(operator, version, inputs, expected, **attributes)
    bare = [x.array if isinstance(x, Fed) else x for x in inputs[1:]]
    constant = range(1, len(inputs))
    check(operator, version, [inputs[0], *bare], expected, constant=constant, **attributes)


def agree(operator, version, inputs, constant, **attributes):
    (expected,) = onnxruntime_outputs(*node_model(operator, version, inputs, **attributes))
    check(operator, version, inputs, expected, constant=constant, **attributes)


CONSTANT = st.sampled_from([(1, 2, 3, 4), (1, 2, 3, 4), (3, 4), (1, 2), ()])


@settings(max_examples=60)
@given(st.data(), tensors(), st.sampled_from([10, 11, 13]), CONSTANT)
def test_slice_agrees_with_onnxruntime(data, x, version, constant):
    axes = some_axes(data.draw, x.array.ndim)
    bound = st.integers(-6, 6) | st.sampled_from([LEAST, MOST - 1])
    starts, ends, steps = (
        i64([data.draw(numbers) for _ in axes])
        for numbers in (bound, bound, st.sampled_from([1, 2, 3, -1, -2]))
    )
    agree("Slice", version, [x, starts, ends, i64(axes), steps], constant)


@settings(max_examples=15)
@given(st.data(), tensors())
def test_slice_1_agrees_with_onnxruntime(data, x):
    axes = sorted(axis % x.array.ndim for axis in some_axes(data.draw, x.array.ndim))
    starts, ends = ([data.draw(st.integers(-6, 6)) for _ in axes] for _ in "se")
    agree("Slice", 9, [x], (), starts=starts, ends=ends, axes=axes)


@every_version("Pad")
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_pad(version, mode):
    fill = {"constant_values": 9} if mode == "constant" else {}
    x, pads = Fed(X, ("a", "b")), [1, 0, 2, 3]
    expected = np.pad(X, [(1, 2), (0, 3)], mode, **fill)
    if version < 11:
        listed = {"paddings" if version == 1 else "pads": pads}
        graph = check("Pad", version, [x], expected, mode=mode, value=9.0, **listed)
    else:
        inputs = [x, i64(pads), np.float32(9)]
        check("Pad", version, inputs, expected, mode=mode)
        graph = check("Pad", version, inputs, expected, mode=mode, constant=[1])
    assert str(graph.outputs["y0"].type) == "float[a + 3, b + 3]"


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
@pytest.mark.parametrize("x", [X, X[:1]])
def test_margins_wider_than_the_tensor_go_round_again(mode, x):
    check(
        "Pad", 18, [Fed(x, None), i64([7, 0, 8, 9])], np.pad(x, [(7, 8), (0, 9)], mode), mode=mode
    )


def test_one_side_may_crop_what_the_other_adds():
    check("Pad", 19, [X, i64([-4, 0, 3, 0])], np.zeros((2, 4), np.float32))


@pytest.mark.parametrize(
    "padded",
    [np.array(["", "a"], object), np.array([False, True]), np.array([0, 1], ml_dtypes.int4)],
)
def test_the_default_fill(padded):
    check("Pad", 21, [padded[1:], i64([1, 0])], padded)


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
@pytest.mark.parametrize(
    ("shape", "margins"),
    [((2, 0), (-1, 1)), ((2, 3), (1, -4)), ((0, 3), (-3, 2)), ((0, 1), (3, -2))],
)
def test_an_empty_result_needs_nothing_to_pad_with(mode, shape, margins):
    x, pads = np.ones(shape, np.float32), i64([0, margins[0], 0, margins[1]])
    expected = np.ones((shape[0], shape[1] + sum(margins)), np.float32)
    for declared, constant in [(shape, [1]), (("a", "b"), [1]), (("a", "b"), [])]:
        check("Pad", 19, [Fed(x, declared), pads], expected, mode=mode, constant=constant)


@pytest.mark.parametrize("margins", [(-4, 2), (3, -5)])
def test_a_cropped_axis_has_no_edge(margins):
    with pytest.raises(ir.EvaluationError, match="nothing to pad with"):
        run("Pad", 19, [Fed(X, ("a", "b")), i64([0, margins[0], 0, margins[1]])], mode="edge")


def test_an_empty_axis_has_no_edge():
    with pytest.raises(ir.EvaluationError, match="'tested'"):
        run("Pad", 19, [Fed(X[:0], ("n", 4)), i64([1, 0, 0, 0])], mode="edge")


@settings(max_examples=60)
@given(st.data(), st.sampled_from([10, 11, 13, 18, 19, 21, 23, 24, 25]), CONSTANT)
def test_pad_agrees_with_onnxruntime(data, version, constant):
    mode = data.draw(st.sampled_from(["constant", "edge", "reflect", "wrap"][: 3 + (version > 13)]))
    least = int(mode != "constant")
    x = data.draw(tensors(least))
    axes = some_axes(data.draw, x.array.ndim) if version >= 18 else range(x.array.ndim)
    margins = []
    for axis in axes:
        size = x.array.shape[axis]
        front = data.draw(st.integers(0, size - least))
        back = data.draw(st.integers(0, size - least - front))
        widest = size - front - back - 1 if mode == "reflect" else 3  # onnxruntime's limit
        margins.append([-cut or data.draw(st.integers(0, widest)) for cut in (front, back)])
    pads = i64(margins).T.ravel()
    if version < 11:
        agree("Pad", version, [x], (), mode=mode, pads=pads.tolist(), value=-1.0)
    else:
        inputs = [x, pads, np.float32(-1), *[np.int32(axes)] * (version > 13)]
        agree("Pad", version, inputs, constant, mode=mode)
