"""Sizes are written once, and in the forms that other tools know."""

from collections import Counter

import numpy as np
import pytest

import frontend
from tests.support import assert_close, from_text, onnxruntime_outputs
from tests.support.exporting import operators, written


def exported(text, opset, shapes, source_opset=None):
    """The export, which must give what onnxruntime gives for the source at each of the shapes."""
    source = from_text(text, source_opset or opset)
    model = written(frontend.convert(source), opset)
    for shape in shapes:
        feeds = {"x": np.random.default_rng(0).normal(size=shape).astype(np.float32)}
        assert_close(onnxruntime_outputs(model, feeds), onnxruntime_outputs(source, feeds))
    return model


SPANS = [(1, 2**62), (-1, 2**62), (-3, 2**62), (0, -1), (0, 3), (1, -1), (2, 5), (-3, -1)]


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [(*span, step) for span in SPANS for step in (1, 2)],
)
def test_a_slice_of_an_open_axis_keeps_constant_bounds(start, end, step):
    text = f"""g (float[n] x) => (y) <int64[1] s = {{{start}}}, int64[1] e = {{{end}}},
        int64[1] a = {{0}}, int64[1] t = {{{step}}}> {{ y = Slice(x, s, e, a, t) }}"""
    assert operators(exported(text, 11, [(n,) for n in range(8)])) == ["Slice"]


@pytest.mark.parametrize("opset", [11, 17])
def test_a_split_and_a_flatten_come_back_whole(opset):
    text = """g (float[n, 6, m] x) => (a, y) {
        a, b, c = Split<axis = 1>(x)
        d = Add(b, c)
        y = Flatten(d)
    }"""
    model = exported(text, opset, [(2, 6, 3), (0, 6, 3), (2, 6, 0)])
    assert operators(model) == ["Split", "Add", "Flatten"]


def test_without_allowzero_a_wildcard_stays_one():
    text = "g (float[n, 3, h, w] x) => (y) <int64[3] s = {0, 3, -1}> { y = Reshape(x, s) }"
    assert operators(exported(text, 11, [(2, 3, 4, 5), (2, 3, 4, 0)])) == ["Reshape"]
    assert "Expand" not in operators(exported(text, 14, [(2, 3, 4, 5), (2, 3, 4, 0)]))


SWAPPED = """g (float[n, m] x) => (y) <int64[2] order = {1, 0}> {
    shape = Shape(x)
    swapped = Gather(shape, order)
    y = Reshape(x, swapped)
}"""


@pytest.mark.parametrize("opset", [11, 21])
def test_a_computed_zero_copies_an_axis_as_in_the_source(opset):
    """The graph refuses (0, 3), where the target is [3, 0] and the source fails too."""
    model = exported(SWAPPED, opset, [(2, 3), (0, 0)])
    assert "Expand" not in operators(model)
    with pytest.raises(Exception, match="Reshape"):
        onnxruntime_outputs(model, {"x": np.ones((0, 3), np.float32)})


def test_a_size_is_read_from_a_tensor_that_has_it_and_a_scalar_is_not_reshaped():
    text = """g (float[1, 1, n] x) => (y, z) <int64 two = {2}, int64 zero = {0}, int64 one = {1}> {
        a = MaxPool<kernel_shape = [3], strides = [2], pads = [1, 1]>(x)
        y = Concat<axis = 0>(a, a)
        shape = Shape(a)
        length = Gather(shape, two)
        z = Range(zero, length, one)
    }"""
    model = exported(text, 17, [(1, 1, 5), (1, 1, 8)])
    assert Counter(operators(model)) == Counter(["MaxPool", "Concat", "Shape", "Gather", "Range"])


def test_a_padding_mask_and_positions_are_as_onnxruntimes_fusions_expect():
    source = from_text("""g (int64[n, m] ids) => (mask, positions)
    <int64[2] axes = {1, 2}, int64[1, 4] table = {0, 1, 2, 3}, int64[1] a = {0}, int64[1] b = {1}> {
        mask = Unsqueeze(ids, axes)
        length = Shape<start = 1>(ids)
        rows = Slice(table, a, length, b)
        positions = Add(rows, ids)
    }""")
    expected = ["Unsqueeze", "Unsqueeze", "Shape", "Gather", "Unsqueeze", "Slice", "Add"]
    assert operators(written(frontend.convert(source))) == expected


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_a_rounded_up_pool_gives_nothing_where_no_window_fits(operator):
    text = f"""g (float[1, 1, n] x) => (y) {{
        y = {operator}<kernel_shape = [5], strides = [2], ceil_mode = 1>(x)
    }}"""
    model = exported(text, 17, [(1, 1, n) for n in range(3, 9)])
    (y,) = onnxruntime_outputs(model, {"x": np.ones((1, 1, 3), np.float32)})
    assert y.shape == (1, 1, 0)  # ceil((3 - 5) / 2) + 1


def test_local_response_comes_back_whole():
    text = """g (float[n, c, h, w] x) => (y) {
        y = LRN<size = 3, alpha = 0.5, beta = 0.6, bias = 2.0>(x)
    }"""
    assert operators(exported(text, 13, [(2, 5, 2, 3), (1, 4, 0, 2)])) == ["LRN"]
