import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import frontend
import ir
from ir.ops import pool as kernels
from tests.support import (
    Fed,
    assert_close,
    check,
    every_version,
    node_model,
    onnxruntime_outputs,
    run,
)
from tests.support.windows import noise, placements, symbolic, windows

BATCHES = st.sampled_from([1, 2, 2, 0])
ROW = np.float32([[[1, 2, 3, 4, 5]]])


def pooled(x, combine, attributes, dtype=None):
    """``combine`` gets one channel's elements in a window, by position, and the padded volume."""
    counts, found = windows(x.shape[2:], attributes["kernel_shape"], attributes)
    y = np.zeros((*x.shape[:2], *counts), dtype or x.dtype)
    for plane in np.ndindex(*x.shape[:2]):
        for window, (taps, volume) in found.items():
            elements = {(*plane, *place): float(x[plane][place]) for place in taps.values()}
            y[plane][window] = combine(elements, volume)
    return y


def maxima(x, attributes):
    def index(elements, _):
        if not elements:
            return -1
        place = max(elements, key=elements.get)
        order = "F" if attributes.get("storage_order") else "C"
        plane = np.ravel_multi_index(place[:2], x.shape[:2]) * math.prod(x.shape[2:])
        return plane + np.ravel_multi_index(place[2:], x.shape[2:], order=order)

    y = pooled(x, lambda elements, _: max(elements.values(), default=-np.inf), attributes)
    return y, pooled(x, index, attributes, np.int64)


def is_dilated(attributes):
    return max(attributes.get("dilations", [1])) > 1


def means(x, attributes):
    def mean(elements, volume):
        count = volume if attributes.get("count_include_pad") else len(elements)
        return sum(elements.values()) / count if count else np.nan

    return pooled(x, mean, attributes)


def check_everywhere(operator, version, x, expected, attributes):
    """With known and with symbolic sizes, and against onnxruntime."""
    for declared in (x, symbolic(x)):
        check(operator, version, [declared], expected, **attributes)
    if onnxruntime_follows_the_spec(operator, version, x, attributes):
        model, feeds = node_model(
            operator, max(version, 7), [x], outputs=len(expected), **attributes
        )
        assert_close(onnxruntime_outputs(model, feeds), list(expected))


def onnxruntime_follows_the_spec(operator, version, x, attributes):
    """Each exception has a test of its own below, or is a node that onnxruntime refuses."""
    sizes, mode, ceil_mode = (
        attributes["kernel_shape"],
        attributes["auto_pad"],
        attributes.get("ceil_mode"),
    )
    counts, found = windows(x.shape[2:], sizes, attributes)
    return not (
        (operator, version) == ("LpPool", 1)
        or not all((*x.shape[2:], *counts))
        or any(np.greater_equal(attributes.get("pads", 0), sizes * 2))
        or not all(taps for taps, _ in found.values())
        or (ceil_mode and mode == "VALID")
        or (
            "SAME" in mode
            and (is_dilated(attributes) or any(np.greater(attributes["strides"], sizes)))
        )
        or (ceil_mode and attributes.get("count_include_pad") and is_dilated(attributes))
    )


def draw_pool(data, dilated, ceil_mode):
    most_padding = data.draw(st.sampled_from([1, 1, 3]))
    lengths, sizes, attributes = data.draw(
        placements(dilated=dilated, ceil_mode=ceil_mode, most_padding=most_padding)
    )
    return noise(data.draw(BATCHES), 2, *lengths), {**attributes, "kernel_shape": sizes}


@every_version("MaxPool")
@settings(max_examples=10)
@given(st.data())
def test_max_pool(version, data):
    x, attributes = draw_pool(data, dilated=version >= 10, ceil_mode=version >= 10)
    if version >= 8:
        attributes["storage_order"] = data.draw(st.integers(0, 1))
    expected = maxima(x, attributes)[: 2 if version >= 8 else 1]
    check_everywhere("MaxPool", version, x, expected, attributes)


@every_version("AveragePool")
@settings(max_examples=15)
@given(st.data())
def test_average_pool(version, data):
    x, attributes = draw_pool(data, dilated=version >= 19, ceil_mode=version >= 10)
    if version >= 7:
        attributes["count_include_pad"] = data.draw(st.integers(0, 1))
    check_everywhere("AveragePool", version, x, (means(x, attributes),), attributes)


@every_version("LpPool")
@settings(max_examples=10)
@given(st.data())
def test_lp_pool(version, data):
    x, attributes = draw_pool(data, dilated=version >= 18, ceil_mode=version >= 18)
    p = attributes["p"] = data.draw(st.sampled_from([1.5, 2.0] if version == 1 else [1, 2, 3]))
    y = pooled(x, lambda found, _: sum(abs(e) ** p for e in found.values()) ** (1 / p), attributes)
    check_everywhere("LpPool", version, x, (y,), attributes)


def test_valid_has_one_length_whatever_the_ceil_mode():
    """onnxruntime adds a partial window."""
    attributes = {"kernel_shape": [2], "strides": [2], "auto_pad": "VALID", "ceil_mode": 1}
    check("MaxPool", 22, [ROW], np.float32([[[2, 4]]]), **attributes)


def test_same_padding_allows_for_dilation():
    """onnxruntime pads as if the window were not dilated, and gives a shorter result."""
    attributes = {"kernel_shape": [2], "dilations": [2], "auto_pad": "SAME_UPPER"}
    check("MaxPool", 22, [ROW], np.float32([[[2, 3, 4, 5, 4]]]), **attributes)


def test_same_padding_is_never_negative():
    """onnxruntime refuses such a pool, or crops the input."""
    attributes = {"kernel_shape": [1], "strides": [5], "auto_pad": "SAME_UPPER"}
    for declared in (ROW, symbolic(ROW)):
        check("LpPool", 22, [declared], ROW[..., :1], **attributes)


@every_version("MaxPool", since=10)
def test_no_window_starts_in_the_end_padding(version):
    attributes = {"kernel_shape": [2], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    check("MaxPool", version, [symbolic(ROW)], np.float32([[[1, 3, 5]]]), **attributes)


@pytest.mark.parametrize(("dilation", "expected"), [(1, [1.5, 3.5, 5]), (3, [2.5, 3])])
def test_an_overhang_is_not_counted_as_padding(dilation, expected):
    """As in onnxruntime."""
    attributes = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    check("AveragePool", 22, [ROW], np.float32([[expected]]), dilations=[dilation], **attributes)


def test_a_window_of_nothing_but_padding():
    x, attributes = np.float32([[[7]]]), {"kernel_shape": [1], "pads": [1, 0]}
    check("MaxPool", 22, [x], (np.float32([[[-np.inf, 7]]]), np.int64([[[-1, 0]]])), **attributes)
    check("AveragePool", 22, [x], np.float32([[[np.nan, 7]]]), **attributes)


@pytest.mark.parametrize(
    ("dtype", "least"), [(np.uint8, 0), (np.int8, -128), (np.float16, -np.inf)]
)
def test_padding_never_wins_a_tie(dtype, least):
    x = np.full((1, 1, 4), least, dtype)
    attributes = {"kernel_shape": [3], "strides": [2], "auto_pad": "SAME_LOWER"}
    for declared in (x, symbolic(x)):
        check("MaxPool", 22, [declared], (x[..., :2], np.int64([[[0, 1]]])), **attributes)


def test_nan_and_infinity_stay_in_their_windows():
    x = np.float32([[[1, np.nan, 2, np.inf, 4, 6]]])
    y = np.float32([[[np.nan, np.nan, np.inf, np.inf, 6]]])
    check("MaxPool", 22, [x], (y, np.int64([[[1, 1, 3, 3, 5]]])), kernel_shape=[2])
    check("AveragePool", 22, [x], np.where(y == 6, 5, y), kernel_shape=[2])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_long_windows_do_not_drift(dtype):
    x = np.full((1, 1, 5000, 2), 0.1, dtype)
    check("AveragePool", 22, [x], x[:, :, :1], kernel_shape=[5000, 1], rtol=1e-6)


def test_work_in_blocks(monkeypatch):
    monkeypatch.setattr(kernels, "_CACHED", 45)
    x, attributes = noise(2, 5, 4, 5), {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1]}
    assert_close(run("AveragePool", 22, [Fed(x, None)], **attributes), [means(x, attributes)])


@pytest.mark.parametrize(
    ("attributes", "length"),
    [
        ({"kernel_shape": [2]}, "H//2"),
        ({"kernel_shape": [2], "ceil_mode": 1}, "(H + 1)//2"),
        ({"kernel_shape": [3], "ceil_mode": 1, "pads": [1, 1]}, "H//2 + 1"),
        ({"kernel_shape": [5], "auto_pad": "SAME_UPPER"}, "(H + 1)//2"),
    ],
)
@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_lengths_are_plain_formulas(operator, attributes, length):
    graph = frontend.convert(
        node_model(operator, 22, [symbolic(ROW)], strides=[2], **attributes)[0]
    )
    assert str(graph.outputs["y0"].type) == f"float[N, C, {length}]"
    assert not graph.constraints


@pytest.mark.parametrize(
    ("operator", "attributes", "message"),
    [
        ("MaxPool", {"kernel_shape": [0]}, "'kernel_shape'"),
        ("MaxPool", {"kernel_shape": [2, 2]}, "rank 4"),
        ("AveragePool", {"kernel_shape": [7]}, "must fit"),
        ("LpPool", {"kernel_shape": [2], "p": 0}, "'p'"),
        ("LRN", {"size": 0}, "'size'"),
    ],
)
def test_bad_attributes(operator, attributes, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run(operator, 22, [ROW], **attributes)


def test_an_unknown_rank_is_checked_when_it_is_run():
    with pytest.raises(ir.EvaluationError, match="rank 4"):
        run("MaxPool", 22, [Fed(ROW, None)], kernel_shape=[1, 1])


@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 2, 3, 2, 2), (0, 2, 3, 3)])
class TestWholeChannels:
    @every_version("GlobalAveragePool")
    def test_average(self, version, shape):
        x, axes = noise(*shape), tuple(range(2, len(shape)))
        check("GlobalAveragePool", version, [symbolic(x)], x.mean(axes, keepdims=True))

    @every_version("GlobalMaxPool")
    def test_max(self, version, shape):
        x, axes = noise(*shape), tuple(range(2, len(shape)))
        check("GlobalMaxPool", version, [symbolic(x)], x.max(axes, keepdims=True))

    @every_version("GlobalLpPool")
    def test_lp(self, version, shape):
        x, axes, p = noise(*shape), tuple(range(2, len(shape))), 2.5 if version == 1 else 3
        expected = (abs(x) ** p).sum(axes, keepdims=True) ** (1 / p)
        check("GlobalLpPool", version, [symbolic(x)], expected, p=p)


@every_version("LRN")
@pytest.mark.parametrize("size", [1, 3, 4, 9])
@pytest.mark.parametrize("shape", [(2, 5), (2, 5, 2, 3), (1, 0, 2)])
def test_lrn(version, size, shape):
    x = noise(*shape)
    sums = np.zeros_like(x)
    for c in range(shape[1]):
        low, high = c - math.floor((size - 1) / 2), c + math.ceil((size - 1) / 2)
        sums[:, c] = (x[:, max(low, 0) : high + 1] ** 2).sum(1)
    expected = x / (2 + 0.5 / size * sums) ** 0.25
    check("LRN", version, [symbolic(x)], expected, size=size, alpha=0.5, beta=0.25, bias=2.0)
